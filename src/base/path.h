#pragma once

#include <string>
#include <string_view>

// Paths as text. Nothing here looks at the disk, and the empty path means "this folder".
namespace mlbuild {

std::string join_path(std::string_view folder, std::string_view name);

/// Without `.`, doubled or trailing slashes, and with `..` only at the start of a relative path.
std::string normal_path(std::string_view path);

/// The normal form of `path`, which starts at `folder` unless it is absolute.
std::string path_from(std::string_view folder, std::string_view path);

std::string_view parent_path(std::string_view path);
std::string_view file_name(std::string_view path);

/// Whether `path` is `folder` or lies below it. Both must be normal.
bool is_within(std::string_view path, std::string_view folder);

/// What is left of `path`, which is within `folder`, after it.
std::string_view path_below(std::string_view path, std::string_view folder);

/// The way from `folder` to `path`. Both are normal and start at the same place.
std::string relative_path(std::string_view path, std::string_view folder);

/// Whether a normal path is absolute or starts by going up.
bool leaves_folder(std::string_view path);

inline bool is_bucket_url(std::string_view text) {
  return text.starts_with("s3://") || text.starts_with("gs://") || text.starts_with("az://");
}

}  // namespace mlbuild
