#include "import/project.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"

namespace mlbuild::import {

std::string Project::on_disk(const std::string& path) const {
  return path_from(folder, path);
}

FileStatus Project::status(const std::string& path) const {
  return status_of(on_disk(path));
}

std::string Project::text_of(const std::string& path) const {
  return try_read_file(on_disk(path)).value_or("");
}

Yaml Project::load(const std::string& path, const Location& cause) const {
  constexpr uint64_t kLargestFile = 16 * kMiB;
  const std::string name = relative_path(on_disk(path), top);
  const FileStatus file = status(path);
  if (!file.exists()) {
    throw declaration_error(cause, system_failure("read", name).what());
  }
  if (!file.is_file() || file.size > kLargestFile) {
    throw declaration_error(
        cause, fmt::format("{} is not a file of up to {}", quote(name), size_text(kLargestFile)));
  }
  return parse_yaml(read_file(on_disk(path)), name);
}

PythonImports Project::python() const {
  return {[this](const std::string& path) { return status(path).exists(); },
          [this](const std::string& path) { return text_of(path); }};
}

bool is_url(std::string_view text) {
  return contains(text, "://");
}

}  // namespace mlbuild::import
