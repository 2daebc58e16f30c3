#include "environment/declared/project_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/path.h"
#include "os/fs/files.h"
#include "os/net/http.h"

namespace mlbuild {
namespace {

Setting setting_of(TomlView value, std::string_view key) {
  return {*value.node(), "the environment", key};
}

}  // namespace

ProjectFile ProjectFile::beside(const std::string& name) const {
  return {join_path(parent_path(path), name), join_path(parent_path(shown), name)};
}

bool ProjectFile::exists() const {
  return status_of(path).is_file();
}

std::string ProjectFile::place(const std::string& text) const {
  if (contains(text, "://") && !text.starts_with("file:")) {
    return text;
  }
  const std::string local = text.starts_with("file:") ? text.substr(text.find(':') + 1) : text;
  return normal_path(local.starts_with('/') ? local : beside(local).path);
}

std::string string_in(TomlView value, std::string_view key) {
  return value ? setting_of(value, key).string() : "";
}

Strings strings_in(TomlView value, std::string_view key) {
  return value ? setting_of(value, key).strings() : Strings();
}

const toml::table& table_in(TomlView value, std::string_view key) {
  static const toml::table empty;
  return value ? setting_of(value, key).table() : empty;
}

const toml::array& array_in(TomlView value, std::string_view key) {
  static const toml::array empty;
  return value ? setting_of(value, key).array() : empty;
}

Requirement Requirement::parse(const toml::node& node) {
  const std::string whole = string_in(TomlView(node), "a dependency");
  std::string_view text = trim(whole);
  Requirement requirement;
  requirement.location = location_of(node);
  if (text.empty() || std::isalnum(static_cast<unsigned char>(text[0])) == 0 || contains(text, "\n")) {
    throw declaration_error(requirement.location, quote(whole) + " is not a requirement",
                            "one looks like \"numpy>=2\"");
  }
  // A URL may hold a semicolon, so there a space comes before the marker's.
  const size_t marker = contains(text, "://") ? std::min(text.find(" ;"), text.find("; ")) : text.find(';');
  if (marker != std::string_view::npos) {
    requirement.marker = trim(text.substr(text.find(';', marker) + 1));
    text = text.substr(0, marker);
  }
  const size_t end = std::min(text.find_first_of(" \t=<>!~[@("), text.size());
  requirement.name = package_name(text.substr(0, end));
  text = trim(text.substr(end));
  if (text.starts_with('[') && contains(text, "]")) {
    for (const std::string_view extra : split(text.substr(1, text.find(']') - 1), ',')) {
      requirement.extras.push_back(package_name(trim(extra)));
    }
    text = trim(text.substr(text.find(']') + 1));
  }
  if (text.starts_with('@')) {
    requirement.url = trim(text.substr(1));
  } else {
    requirement.range = text;
    std::erase_if(requirement.range, [](char letter) { return contains(" \t()", {&letter, 1}); });
  }
  return requirement;
}

std::string Requirement::text() const {
  if (!url.empty() && (!contains(url, "://") || contains(url, "file:"))) {
    throw local_package_error(name, location);
  }
  return fmt::format("{}{}{}{}", name, extras.empty() ? "" : "[" + join(extras, ",") + "]",
                     url.empty() ? range : " @ " + url, marker.empty() ? "" : " ; " + marker);
}

std::string source_url(const toml::table& source) {
  std::string url = string_in(source["url"], "url");
  if (const std::string git = string_in(source["git"], "git"); !git.empty()) {
    url = git.starts_with("git+") ? git : "git+" + git;
    for (const char* key : {"rev", "tag", "branch"}) {
      url += source.contains(key) ? "@" + string_in(source[key], key) : "";
    }
  }
  const std::string folder = string_in(source["subdirectory"], "subdirectory");
  return url.empty() || folder.empty() ? url : url + "#subdirectory=" + folder;
}

std::string locked_git_url(const std::string& source) {
  const size_t commit = std::min(source.rfind('#'), source.size());
  const size_t query = std::min(source.find('?'), commit);
  std::string url = source.substr(0, query) + replace_all(source.substr(commit), "#", "@");
  const std::string options = replace_all(source.substr(query, commit - query), "?", "");
  for (const std::string_view option : split(options, '&')) {
    url += option.starts_with("subdirectory=") ? "#" + url_unescaped(option) : "";
  }
  return url;
}

Error local_package_error(const std::string& name, const Location& location) {
  return declaration_error(
      location, quote(name) + " is editable or a local path, so its content cannot be pinned",
      "put your own code in srcs or may_read; for wheels of your own, use find-links and their names");
}

Error stale_lock_error(const ProjectFile& lock, const std::string& problem, const Location& location,
                       std::string_view command) {
  return declaration_error(location, fmt::format("{} is out of date: {}", lock.shown, printable(problem)),
                           fmt::format("run `{}`", command));
}

}  // namespace mlbuild
