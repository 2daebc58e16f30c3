#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "metrics/binary_records.h"
#include "metrics/logger_formats.h"
#include "metrics/tensorboard_images.h"

namespace mlbuild {
namespace {

using Fields = std::vector<ProtobufField>;
using Tags = decltype(LoggerCursor::scalar_tags);

// Field numbers, from TensorBoard's event.proto, summary.proto and tensor.proto.
constexpr uint64_t kEventStep = 2;
constexpr uint64_t kEventSummary = 5;
constexpr uint64_t kSummaryValue = 1;
constexpr uint64_t kValueTag = 1;
constexpr uint64_t kValueSimple = 2;
constexpr uint64_t kValueImage = 4;
constexpr uint64_t kImageBytes = 4;
constexpr uint64_t kValueTensor = 8;
constexpr uint64_t kValueMetadata = 9;
constexpr uint64_t kMetadataPlugin = 1;
constexpr uint64_t kPluginName = 1;
constexpr uint64_t kTensorType = 1;
constexpr uint64_t kTensorContent = 4;
constexpr uint64_t kTensorFloats = 5;
constexpr uint64_t kTensorDoubles = 6;
constexpr uint64_t kTensorInts = 7;
constexpr uint64_t kTensorStrings = 8;
constexpr uint64_t kTensorLongs = 10;

// Values of its DataType.
constexpr uint64_t kFloat = 1;
constexpr uint64_t kDouble = 2;
constexpr uint64_t kInt32 = 3;
constexpr uint64_t kInt64 = 9;

/// The shortest decimal that the float stands for, so that a logged 0.9 passes the gate ">= 0.9".
std::optional<double> float_in(std::string_view bytes) {
  if (bytes.size() != sizeof(float)) {
    return std::nullopt;
  }
  return parse_number(fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(little_endian(bytes)))));
}

std::optional<double> integer_in(const Fields& tensor, uint64_t list, size_t width) {
  if (const std::string_view content = last_field(tensor, kTensorContent).bytes; content.size() == width) {
    const uint64_t bits = little_endian(content);
    return width == sizeof(int32_t) ? static_cast<double>(static_cast<int32_t>(bits))
                                    : static_cast<double>(static_cast<int64_t>(bits));
  }
  std::string_view packed = last_field(tensor, list).bytes;
  if (packed.empty()) {
    return std::nullopt;
  }
  return static_cast<double>(static_cast<int64_t>(take_varint(packed)));
}

std::optional<double> scalar_in(const Fields& tensor) {
  const std::string_view content = last_field(tensor, kTensorContent).bytes;
  switch (last_field(tensor, kTensorType).integer) {
    case kFloat:
      return float_in(content.empty() ? last_field(tensor, kTensorFloats).bytes : content);
    case kDouble: {
      const std::string_view bytes = content.empty() ? last_field(tensor, kTensorDoubles).bytes : content;
      return bytes.size() == sizeof(double) ? std::optional(std::bit_cast<double>(little_endian(bytes)))
                                            : std::nullopt;
    }
    case kInt32:
      return integer_in(tensor, kTensorInts, sizeof(int32_t));
    case kInt64:
      return integer_in(tensor, kTensorLongs, sizeof(int64_t));
    default:
      return std::nullopt;
  }
}

bool has_checksum(std::string_view bytes, std::string_view stored) {
  constexpr uint32_t kMask = 0xa282ead8;
  return std::rotr(crc32_castagnoli(bytes), 15) + kMask == little_endian(stored);
}

/// A writer may name the plugin only with a tag's first value, so `tags` remembers those.
bool has_plugin(std::string_view name, std::string_view tag, const Fields& value, Tags& tags) {
  const Fields metadata = protobuf_fields(last_field(value, kValueMetadata).bytes);
  if (last_field(protobuf_fields(last_field(metadata, kMetadataPlugin).bytes), kPluginName).bytes == name) {
    tags.emplace(tag);
  }
  return tags.contains(tag);
}

std::optional<double> number_in(std::string_view tag, const Fields& value, Tags& scalar_tags) {
  if (const ProtobufField simple = last_field(value, kValueSimple); simple.number != 0) {
    return float_in(simple.bytes);
  }
  return has_plugin("scalars", tag, value, scalar_tags)
             ? scalar_in(protobuf_fields(last_field(value, kValueTensor).bytes))
             : std::nullopt;
}

/// A tensor has the width, the height, and then any number of images.
std::vector<std::string_view> images_in(std::string_view tag, const Fields& value, Tags& image_tags) {
  if (const ProtobufField image = last_field(value, kValueImage); image.number != 0) {
    return {last_field(protobuf_fields(image.bytes), kImageBytes).bytes};
  }
  Fields strings = has_plugin("images", tag, value, image_tags)
                       ? protobuf_fields(last_field(value, kValueTensor).bytes)
                       : Fields();
  std::erase_if(strings, [](const ProtobufField& field) { return field.number != kTensorStrings; });
  strings.erase(strings.begin(), strings.begin() + std::min<ptrdiff_t>(2, std::ssize(strings)));
  return transformed(strings, &ProtobufField::bytes);
}

/// Calls `visit` with the step, and the tag and fields of each value.
void visit_values(std::string_view bytes, const auto& visit) {
  const Fields event = protobuf_fields(bytes);
  for (const ProtobufField& entry : protobuf_fields(last_field(event, kEventSummary).bytes)) {
    if (entry.number == kSummaryValue) {
      const Fields value = protobuf_fields(entry.bytes);
      visit(static_cast<int64_t>(last_field(event, kEventStep).integer), last_field(value, kValueTag).bytes,
            value);
    }
  }
}

struct EventRecord {
  std::string_view event;
  std::string_view checksum;
  size_t size = 0;
};

/// The record at the front: its length, that length's checksum, an event, and the event's checksum.
EventRecord first_record(std::string_view bytes) {
  constexpr size_t kLength = 8;
  constexpr size_t kChecksum = 4;
  constexpr size_t kFrame = kLength + 2 * kChecksum;
  if (bytes.size() >= kFrame && !has_checksum(bytes.substr(0, kLength), bytes.substr(kLength, kChecksum))) {
    throw failure("a record is damaged");
  }
  const uint64_t size = little_endian(bytes.substr(0, kLength));
  if (bytes.size() < kFrame || size > bytes.size() - kFrame) {
    throw failure("a record is cut short");
  }
  return {bytes.substr(kLength + kChecksum, size), bytes.substr(kLength + kChecksum + size, kChecksum),
          kFrame + size};
}

Metrics take_record(std::string_view& bytes, Tags& scalar_tags) {
  const EventRecord record = first_record(bytes);
  Metrics scalars;
  visit_values(record.event, [&](int64_t step, std::string_view tag, const Fields& value) {
    if (const std::optional<double> number = number_in(tag, value, scalar_tags)) {
      scalars.push_back({std::string(tag), *number, step < 0 ? Metric::kNoStep : step});
    }
  });
  // Images and histograms are most of a large file, and are not read here.
  if (!scalars.empty() && !has_checksum(record.event, record.checksum)) {
    throw failure("a record is damaged");
  }
  bytes.remove_prefix(record.size);
  return scalars;
}

}  // namespace

std::vector<LoggedImage> tensorboard_images(std::string_view bytes) {
  std::vector<LoggedImage> images;
  Tags image_tags;
  const auto add = [&](int64_t step, std::string_view tag, const Fields& value) {
    const std::vector<std::string_view> found = images_in(tag, value, image_tags);
    for (size_t i = 0; i < found.size() && !found[i].empty(); ++i) {
      images.push_back({i == 0 ? std::string(tag) : fmt::format("{}/{}", tag, i), step,
                        static_cast<size_t>(found[i].data() - bytes.data()), found[i].size()});
    }
  };
  try {
    for (std::string_view rest = bytes; !rest.empty();) {
      const EventRecord record = first_record(rest);
      visit_values(record.event, add);
      rest.remove_prefix(record.size);
    }
  } catch (const Error&) {
    return images;
  }
  return images;
}

LoggerFile parse_tensorboard_events(std::string_view bytes) {
  LoggerCursor start;
  return resume_tensorboard_events(bytes, start);
}

LoggerFile resume_tensorboard_events(std::string_view bytes, LoggerCursor& cursor) {
  LoggerFile file;
  std::string_view rest = bytes;
  try {
    while (!rest.empty()) {
      std::ranges::move(take_record(rest, cursor.scalar_tags), std::back_inserter(file.points));
    }
  } catch (const Error& error) {
    file.stop_at(fmt::format("{} at byte {}", error.what(), bytes.size() - rest.size()));
  }
  cursor.offset += bytes.size() - rest.size();
  return file;
}

}  // namespace mlbuild
