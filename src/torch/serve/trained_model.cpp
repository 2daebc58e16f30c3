#include <boost/beast/core/detail/base64.hpp>

#include <algorithm>

#include "image/decode.h"
#include "model/scores.h"
#include "serve/model_kinds.h"
#include "table/encoding.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

constexpr const char* kRequest = "the request";

/// An array's image, with 1 or 3 channels before or after its rows and columns.
Image image_from_pixels(const Array& images, int64_t index, const std::string& name) {
  Shape shape = images.row_shape();
  if (shape.size() == 2) {
    shape.push_back(1);
  }
  const auto is_channels = [](int64_t size) { return size == 1 || size == Image::kChannels; };
  if (shape.size() != 3 || !(is_channels(shape[0]) || is_channels(shape[2])) || element_count(shape) == 0) {
    throw Error(
        "input \"{}\" has shape {}, and must be images: by sample, row and column, with any 3 channels first "
        "or last",
        name, describe(images.shape));
  }
  const bool is_last = is_channels(shape[2]);
  const int64_t channels = shape[is_last ? 2 : 0];
  Image image(shape[is_last ? 1 : 2], shape[is_last ? 0 : 1]);
  const uint8_t* bytes = images.data<uint8_t>() + index * element_count(shape);
  const int64_t pixels = image.width * image.height;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t channel = 0; channel < Image::kChannels; ++channel) {
      image.pixels[pixel * Image::kChannels + channel] =
          bytes[is_last ? pixel * channels + channel % channels : channel % channels * pixels + pixel];
    }
  }
  return image;
}

std::string from_base64(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '\n' || letter == '\r'; });
  std::string bytes(text.size(), '\0');
  bytes.resize(boost::beast::detail::base64::decode(bytes.data(), text.data(), text.size()).first);
  return bytes;
}

Image image_from_file(const std::string& text, int64_t wanted_size, const Tensor& tensor, int64_t index) {
  try {
    return decode_image(is_jpeg(text) || is_png(text) ? text : from_base64(text), wanted_size);
  } catch (const Error& error) {
    throw Error("input \"{}\", image {}: {}; send a JPEG or PNG file's bytes, or those in base64",
                tensor.name, index + 1, error.what());
  }
}

class TrainedModel : public ServedModel {
 public:
  TrainedModel(const Model& model, const Compute& compute)
      : preprocessing_(model.schema.preprocessing), predictor_(model, compute) {
    target = model.schema.target;
    takes_table = preprocessing_.kind == Preprocessing::Kind::kTable;
    Shape shape = preprocessing_.shape;
    shape.insert(shape.begin(), -1);
    for (const Column& column : preprocessing_.columns) {
      inputs.push_back({column.name,
                        column.type == ColumnType::kNumber ? std::optional(ElementType::kF64) : std::nullopt,
                        {-1}});
    }
    if (!takes_table) {
      inputs = {{"image", ElementType::kU8, shape}};
    }
    outputs = {
        {"prediction", target->is_regression() ? std::optional(ElementType::kF64) : std::nullopt, {-1}}};
    if (!target->is_regression()) {
      outputs.push_back({"probabilities", ElementType::kF32, {-1, target->outputs()}});
    }
    shape[0] = 1;
    const ElementType type = takes_table ? ElementType::kF32 : ElementType::kU8;
    predictor_.outputs(Array::of(type, shape, std::vector<char>(element_count(shape) * element_size(type))));
  }

  std::vector<Array> prepare(const RawSamples& samples, int64_t most_samples) const override {
    if (!takes_table) {
      return {prepare_images(samples, most_samples)};
    }
    const Dialect dialect = prediction_dialect(samples.params, preprocessing_);
    const Table table = samples.csv
                            ? parse_table(*samples.csv, kRequest, dialect, preprocessing_.columns.at(0).name)
                            : table_of(samples.tensors, dialect, most_samples);
    require_sample_count(std::ssize(table.rows), most_samples);
    return {encode_rows(table, all_rows(std::ssize(table.rows)), preprocessing_)};
  }

  std::vector<Array> run(const std::vector<Array>& prepared) override {
    return {predictor_.outputs(prepared[0])};
  }

  std::vector<Tensor> answer(std::vector<Array> results) const override {
    const Array& logits = results[0];
    std::vector<std::string> names;
    std::vector<double> numbers;
    std::vector<float> probabilities;
    for (int64_t row = 0; row < logits.rows(); ++row) {
      const Prediction prediction =
          prediction_from(output_row(logits, row), target.value(), std::to_string(row + 1));
      names.push_back(prediction.name == nullptr ? "" : *prediction.name);
      numbers.push_back(prediction.number);
      probabilities.insert(probabilities.end(), prediction.probabilities.begin(),
                           prediction.probabilities.end());
    }
    const Array column = Array::of(ElementType::kF64, {logits.rows()}, std::move(numbers));
    if (outputs.size() == 1) {
      return {{outputs[0].name, column}};
    }
    return {{outputs[0].name, column, std::move(names)},
            {outputs[1].name, Array::of(ElementType::kF32, logits.shape, std::move(probabilities))}};
  }

 private:
  /// A number that came as one must not be read as 1.234 is in a German file.
  std::string cell_of(const Tensor& tensor, int64_t row) const {
    if (tensor.texts) {
      return std::string(trim((*tensor.texts)[row]));
    }
    std::string text = text_at(tensor.array, row);
    if (text.size() > 4 && text[text.size() - 4] == '.') {
      const auto is_its_column = [&](const Column& column) {
        return column.type == ColumnType::kCategory && find_name({column.name}, tensor.name);
      };
      text += std::ranges::any_of(preprocessing_.columns, is_its_column) ? "" : "0";
    }
    return text;
  }

  Table table_of(const std::vector<Tensor>& tensors, const Dialect& dialect, int64_t most_samples) const {
    Table table{kRequest, dialect, {}, {}};
    table.dialect.delimiter = ',';
    const int64_t count = tensors.empty() ? 0 : element_count(tensors[0].array.shape);
    for (const Tensor& tensor : tensors) {
      const Shape& shape = tensor.array.shape;
      if (tensor.name.empty()) {
        throw Error("the model takes a table, so each column needs its name, such as \"{}\"", inputs[0].name);
      }
      if (element_count(shape) != count || (!shape.empty() && shape[0] != count)) {
        throw Error("input \"{}\" has shape {}, and must be a column of the table: one value for each row",
                    tensor.name, describe(shape));
      }
      table.columns.push_back(tensor.name);
    }
    require_sample_count(count, most_samples);
    for (int64_t row = 0; row < count; ++row) {
      Record& record = table.rows.emplace_back(Record{row + 1, {}});
      for (const Tensor& tensor : tensors) {
        record.cells.push_back(cell_of(tensor, row));
      }
    }
    return table;
  }

  Array prepare_images(const RawSamples& samples, int64_t most_samples) const {
    if (samples.tensors.size() != 1) {
      throw Error("the model takes one input, \"image\", and the request has {}", samples.tensors.size());
    }
    const Tensor& tensor = samples.tensors[0];
    const Shape& given = tensor.array.shape;
    const int64_t count = tensor.texts || given.empty() ? element_count(given) : given[0];
    require_sample_count(count, most_samples);
    Shape shape = preprocessing_.shape;
    Array pixels = tensor.texts || given.empty() ? Array() : converted(tensor, ElementType::kU8);
    if (!tensor.texts && given.empty()) {
      throw Error("input \"{}\" is one number, and must be images", tensor.name);
    }
    if (!tensor.texts && given.size() == 3 &&
        (given[2] == 1 || given[2] == Image::kChannels ||
         (given[0] == Image::kChannels && shape[0] == Image::kChannels))) {
      throw Error(
          "input \"{}\" has shape {}, which may be one image or several grey ones; give it four axes, with "
          "the images first",
          tensor.name, describe(given));
    }
    if (!tensor.texts && pixels.row_shape() == shape) {
      return pixels;
    }
    std::vector<uint8_t> bytes;
    for (int64_t index = 0; index < count; ++index) {
      const Image image =
          tensor.texts ? image_from_file((*tensor.texts)[index], std::max(shape[1], shape[2]), tensor, index)
                       : image_from_pixels(pixels, index, tensor.name);
      std::ranges::copy(crop_and_resize(image, shape), std::back_inserter(bytes));
    }
    shape.insert(shape.begin(), count);
    return Array::of(ElementType::kU8, std::move(shape), std::move(bytes));
  }

  Preprocessing preprocessing_;
  Predictor predictor_;
};

}  // namespace

std::unique_ptr<ServedModel> serve_trained_model(const Model& model, const Compute& compute) {
  return std::make_unique<TrainedModel>(model, compute);
}

}  // namespace mlbuild::trainer
