#include "import/project.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/path.h"
#include "base/units.h"

namespace mlbuild::import {
namespace {

constexpr uint64_t kLargestFile = 16 * kMiB;

/// Its lines, with each import that spans several joined into one.
Strings statements_of(std::string_view code) {
  Strings statements;
  bool goes_on = false;
  for (const std::string_view raw : split(code, '\n')) {
    const std::string line(trim(raw.substr(0, raw.find('#'))));
    std::string& statement = goes_on ? statements.back() : statements.emplace_back();
    statement += replace_all(line, "\\", "") + " ";
    const bool imports = statement.starts_with("from ") || statement.starts_with("import ");
    goes_on =
        imports && (line.ends_with('\\') || (contains(statement, "import (") && !contains(statement, ")")));
  }
  return statements;
}

/// The modules that a line of Python may import. What follows `from x import` may be modules too.
Strings imported_names(std::string_view line) {
  std::string text(line);
  std::ranges::replace_if(text, [](char letter) { return contains(",();\t\r", {&letter, 1}); }, ' ');
  const std::vector<std::string_view> words = split(text, ' ');
  if (words.size() > 1 && words[0] == "import") {
    return {words.begin() + 1, words.end()};
  }
  Strings names;
  if (words.size() > 2 && words[0] == "from" && words[2] == "import") {
    names.emplace_back(words[1]);
    for (size_t i = 3; i < words.size(); ++i) {
      names.push_back(fmt::format("{}{}{}", words[1], words[1].ends_with('.') ? "" : ".", words[i]));
    }
  }
  return names;
}

}  // namespace

std::string Project::on_disk(const std::string& path) const {
  return path_from(folder, path);
}

FileStatus Project::status(const std::string& path) const {
  return status_of(on_disk(path));
}

Yaml Project::load(const std::string& path, const Location& cause) const {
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

Strings Project::python_module(const std::string& name, const std::string& from) const {
  Strings files;
  std::string path = from;
  const auto take = [&](const std::string& file) {
    if (status(file).is_file()) {
      files.push_back(normal_path(file));
    }
  };
  for (const std::string_view part : split(name, '.')) {
    path = join_path(path, part);
    take(path + "/__init__.py");
    take(path + ".py");
  }
  take(join_path(path, "__main__.py"));
  return files;
}

Strings Project::python_imports(const Strings& files, const std::string& from) const {
  std::set<std::string> seen(files.begin(), files.end());
  Strings roots{from};
  for (const std::string& file : files) {
    roots.emplace_back(parent_path(file));
  }
  sort_unique(roots);
  Strings queue = files;
  for (size_t next = 0; next < queue.size(); ++next) {
    const std::string file = queue[next];
    const std::string code = try_read_file(on_disk(file)).value_or("");
    for (const std::string& line : statements_of(code)) {
      for (const std::string& name : imported_names(line)) {
        std::string near = file;
        for (size_t dot = 0; dot < name.size() && name[dot] == '.'; ++dot) {
          near = normal_path(join_path(near, ".."));
        }
        for (const std::string& root : name.starts_with('.') ? Strings{near} : roots) {
          for (const std::string& found : python_module(name, root)) {
            if (seen.insert(found).second) {
              queue.push_back(found);
            }
          }
        }
      }
    }
  }
  return {queue.begin() + std::ssize(files), queue.end()};
}

bool is_url(std::string_view text) {
  return contains(text, "://");
}

std::string path_from(std::string_view folder, std::string_view path) {
  return normal_path(path.starts_with('/') ? std::string(path) : join_path(folder, path));
}

}  // namespace mlbuild::import
