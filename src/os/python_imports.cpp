#include "os/python_imports.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/path.h"

namespace mlbuild {
namespace {

/// The lines of the code, with each import that spans several joined into one.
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

Strings PythonImports::of_module(const std::string& name, const std::string& from) const {
  Strings files;
  std::string path = from;
  const auto take = [&](const std::string& file) {
    if (exists(file)) {
      files.push_back(normal_path(file));
    }
  };
  for (const std::string_view part : split(name, '.')) {
    path = join_path(path, part);
    const bool is_package = exists(path);
    if (is_package) {
      take(path + "/__init__.py");
    }
    take(path + ".py");
    if (!is_package) {
      return files;
    }
  }
  take(join_path(path, "__main__.py"));
  return files;
}

Strings PythonImports::of_files(const Strings& files, Strings roots) const {
  std::set<std::string> seen(files.begin(), files.end());
  for (const std::string& file : files) {
    roots.emplace_back(parent_path(file));
  }
  sort_unique(roots);
  Strings queue = files;
  for (size_t next = 0; next < queue.size(); ++next) {
    const std::string file = queue[next];
    const std::string code = read(file);
    for (const std::string& line : statements_of(code)) {
      for (const std::string& name : imported_names(line)) {
        std::string near = file;
        for (size_t dot = 0; dot < name.size() && name[dot] == '.'; ++dot) {
          near = normal_path(join_path(near, ".."));
        }
        for (const std::string& root : name.starts_with('.') ? Strings{near} : roots) {
          for (const std::string& found : of_module(name, root)) {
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

}  // namespace mlbuild
