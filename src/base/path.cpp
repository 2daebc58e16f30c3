#include "base/path.h"

#include "base/text.h"

namespace mlbuild {

std::string join_path(std::string_view folder, std::string_view name) {
  std::string path;
  path.reserve(folder.size() + name.size() + 1);
  path.append(folder);
  if (!folder.empty() && !name.empty() && !folder.ends_with('/')) {
    path += '/';
  }
  path.append(name);
  return path;
}

std::string normal_path(std::string_view path) {
  // A part that is `.` or `..` ends with a dot.
  if (!path.ends_with('.') && !path.ends_with('/') && !contains(path, "./") && !contains(path, "//")) {
    return std::string(path);
  }
  const bool absolute = path.starts_with('/');
  std::string normal = absolute ? "/" : "";
  for (const std::string_view part : split(path, '/')) {
    if (part == ".." && !normal.empty() && file_name(normal) != "..") {
      normal.resize(parent_path(normal).size());
    } else if (part != ".") {
      normal.append(normal.empty() || normal == "/" ? "" : "/").append(part);
    }
  }
  return normal;
}

std::string path_from(std::string_view folder, std::string_view path) {
  return normal_path(path.starts_with('/') ? std::string(path) : join_path(folder, path));
}

std::string_view parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) {
    return {};
  }
  return path.substr(0, slash == 0 ? 1 : slash);
}

std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

bool is_within(std::string_view path, std::string_view folder) {
  if (!path.starts_with(folder)) {
    return false;
  }
  return folder.empty() || folder == "/" || path.size() == folder.size() || path[folder.size()] == '/';
}

std::string_view path_below(std::string_view path, std::string_view folder) {
  path.remove_prefix(folder.size());
  return path.starts_with('/') ? path.substr(1) : path;
}

std::string relative_path(std::string_view path, std::string_view folder) {
  std::string up;
  while (!is_within(path, folder)) {
    folder = parent_path(folder);
    up = join_path(up, "..");
  }
  return join_path(up, path_below(path, folder));
}

bool leaves_folder(std::string_view path) {
  return path.starts_with('/') || is_within(path, "..");
}

}  // namespace mlbuild
