#include "ui/run_files.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/saved_text.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "formats/csv.h"
#include "formats/mapped_file.h"
#include "os/fs/files.h"
#include "report/json_text.h"
#include "store/privacy.h"

namespace mlbuild::ui {
namespace {

using Json = nlohmann::json;

// docs/reference/ui.md states these.
constexpr size_t kMostListedFiles = 500;
constexpr size_t kLongestPreview = 256 * kKiB;
constexpr size_t kMostPreviewRows = 200;
constexpr size_t kMostPreviewColumns = 100;
constexpr size_t kLargestImage = 32 * kMiB;
constexpr size_t kMostSeries = 50;

/// Empty for a file that is no image.
std::string image_type(const std::string& path) {
  const std::string ending = lowercase(path.substr(path.rfind('.') + 1));
  if (ending == "svg" || ending == "jpg") {
    return ending == "svg" ? "image/svg+xml" : "image/jpeg";
  }
  return contains(Strings{"png", "jpeg", "gif", "webp", "bmp"}, ending) ? "image/" + ending : "";
}

Json table_rows(std::string_view text) {
  const std::string_view header = text.substr(0, text.find('\n'));
  const char delimiter = std::ranges::max(std::string_view(",\t;"), {},
                                          [&](char mark) { return std::ranges::count(header, mark); });
  formats::CsvReader reader(text, delimiter);
  Json rows = Json::array();
  for (Strings cells; rows.size() <= kMostPreviewRows && !reader.unread().empty() && reader.read_row(cells);
       cells.clear()) {
    cells.resize(std::min(cells.size(), kMostPreviewColumns));
    rows.push_back(cells);
  }
  return rows;
}

/// `samples/epoch_#.png` and 12, for `samples/epoch_12.png`. The step is 0 without a number.
std::pair<std::string, int64_t> series_of(const std::string& path) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t last = path.find_last_of(kDigits);
  if (last == std::string::npos) {
    return {path, 0};
  }
  const size_t first = path.find_last_not_of(kDigits, last) + 1;
  return {
      path.substr(0, first) + "#" + path.substr(last + 1),
      static_cast<int64_t>(std::min(1e15, parse_number(path.substr(first, last + 1 - first)).value_or(0)))};
}

}  // namespace

Secrets secrets_to_mask(const RunRecord& record, const Variables& variables) {
  Secrets secrets = credential_variables(variables.all());
  for (const std::string& name : record.action ? record.action->secrets : Strings()) {
    if (const std::string value = variables.find(name).value_or(""); !value.empty()) {
      secrets.push_back({name, value, {}});
    }
  }
  return secrets;
}

RunFiles::RunFiles(Lineage& lineage, RunNumber run, const Workspace& workspace, FileFetcher fetch)
    : run_(run), store_(workspace.store_folder()), fetch_(std::move(fetch)) {
  const StoredRun stored = lineage.run(run);
  secrets_ = secrets_to_mask(stored.record, workspace.variables);
  const auto add = [&](const std::string& path, const Content& content, bool is_source) {
    if (content.is_file()) {
      files_.push_back({path, content, is_source});
    }
    for (const TreeEntry& entry :
         content.is_folder() ? lineage.tree(content.digest).value_or(Tree()) : Tree()) {
      if (entry.content.is_file()) {
        files_.push_back({join_path(path, entry.path), entry.content, is_source});
      }
    }
  };
  for (const auto* outputs : {&stored.record.result.outputs, &stored.unnamed_outputs}) {
    for (const MadeOutput& output : *outputs) {
      add(output.path, output.content, false);
    }
  }
  for (const UsedInput& input : stored.record.inputs) {
    if (input.is_source()) {
      add(input.origin, input.content, true);
    }
  }
  for (File& file : files_) {
    file.order = natural_order(file.path);
  }
  std::ranges::stable_sort(files_, {}, &File::order);
}

const RunFiles::File& RunFiles::at(size_t file) const {
  return file < files_.size() ? files_[file] : throw failure(fmt::format("run {} has no such file", run_));
}

std::string RunFiles::stored_path(const File& file) const {
  if (names_credentials_file(file.path) || is_known_to_hold_secret(file.content.digest, store_)) {
    throw failure(printable(file.path) + " is not shown, as it may hold a secret");
  }
  if (file.content.size <= kLargestImage) {
    fetch_(run_, file.content.digest);
  }
  for (const std::string& path : {store_.blob(file.content.digest), store_.source(file.content.digest)}) {
    if (status_of(path).is_file()) {
      return path;
    }
  }
  throw failure("this store does not have " + printable(file.path),
                file.is_source ? "it keeps sources of up to 1 MiB"
                               : fmt::format("`mlbuild get {}` looks in the shared cache", run_));
}

std::string RunFiles::list_json(bool of_sources, const std::string& text) const {
  Json listed = Json::array();
  size_t total = 0;
  for (size_t i = 0; i < files_.size(); ++i) {
    const File& file = files_[i];
    if (file.is_source == of_sources && contains(file.path, text) && ++total <= kMostListedFiles) {
      listed.push_back({{"file", i},
                        {"path", file.path},
                        {"size", file.content.size},
                        {"isImage", !image_type(file.path).empty()}});
    }
  }
  return compact_text({{"files", listed}, {"total", total}});
}

std::string RunFiles::preview_json(size_t file) const {
  const File& shown = at(file);
  const formats::MappedFile mapped(stored_path(shown));
  const bool is_whole = mapped.bytes().size() <= kLongestPreview;
  const std::string start(mapped.bytes().substr(0, kLongestPreview));
  std::string text = unless_failed([&] { return plain_text(start, shown.path); }).value_or(start);
  if (text.find('\0') != std::string::npos) {
    throw failure(printable(shown.path) + " is neither text nor an image");
  }
  // The cut may have gone through a secret.
  text = masked_file(
      shown.path, is_whole ? text : text.substr(0, text.find_last_of(contains(text, "\n") ? "\n" : " ,") + 1),
      secrets_);
  if (const std::string name = lowercase(shown.path); name.ends_with(".csv") || name.ends_with(".tsv")) {
    const Json rows = table_rows(text);
    return compact_text({{"rows", rows}, {"isWhole", is_whole && rows.size() <= kMostPreviewRows}});
  }
  return compact_text({{"text", text}, {"isWhole", is_whole}});
}

std::map<size_t, std::vector<LoggedImage>> RunFiles::find_logged_images() const {
  std::map<size_t, std::vector<LoggedImage>> logged;
  for (size_t i = 0; i < files_.size(); ++i) {
    const auto path = !files_[i].is_source && contains(file_name(files_[i].path), "tfevents")
                          ? unless_failed([&] { return stored_path(files_[i]); })
                          : std::nullopt;
    if (path) {
      logged[i] = tensorboard_images(formats::MappedFile(*path).bytes());
    }
  }
  return logged;
}

std::string RunFiles::images_json() const {
  std::map<std::string, std::map<int64_t, Json>> series;
  const auto add = [&](const std::string& name, int64_t step, const Json& frame) {
    if (series.size() < kMostSeries || series.contains(name)) {
      series[name][step] = frame;
    }
  };
  for (const auto& [file, images] : logged_.get()) {
    for (size_t i = 0; i < images.size(); ++i) {
      add(images[i].tag, images[i].step, {{"step", images[i].step}, {"file", file}, {"logged", i}});
    }
  }
  for (size_t i = 0; i < files_.size(); ++i) {
    if (!files_[i].is_source && !image_type(files_[i].path).empty()) {
      const auto [name, step] = series_of(files_[i].path);
      add(name, step, {{"step", step}, {"file", i}});
    }
  }
  return compact_text(transformed(series, [](const auto& entry) {
    return Json{{"name", entry.first},
                {"frames", transformed(entry.second, [](const auto& frame) { return frame.second; })}};
  }));
}

HttpResponse RunFiles::image(size_t file, std::optional<size_t> logged) const {
  const File& shown = at(file);
  const formats::MappedFile mapped(stored_path(shown));
  std::string_view bytes = mapped.bytes();
  if (logged) {
    const LoggedImage& place = logged_->at(file).at(*logged);
    bytes = bytes.substr(place.offset, place.size);
  }
  const std::string type = logged ? "image/png" : image_type(shown.path);
  if (type.empty() || bytes.size() > kLargestImage) {
    throw failure(
        fmt::format("{} is not an image of up to {}", printable(shown.path), size_text(kLargestImage)));
  }
  return {.type = type,
          .body = type.ends_with("xml") ? masked_file(shown.path, std::string(bytes), secrets_)
                                        : std::string(bytes)};
}

}  // namespace mlbuild::ui
