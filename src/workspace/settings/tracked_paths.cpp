#include "workspace/settings/tracked_paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/saved_text.h"
#include "os/fs/draft.h"
#include "os/fs/files.h"
#include "os/libraries/sha256.h"
#include "workspace/toml_file.h"

namespace mlbuild {
namespace {

constexpr int kFormat = 1;
constexpr std::string_view kEnding = ".toml";
constexpr std::array<std::string_view, 4> kKinds{"", "file", "executable", "folder"};

TrackedPath read_one(const std::string& top, const std::string& path) {
  const std::string name = tracking_file(path);
  const std::string text = plain_text(read_file(join_path(top, name)), name);
  if (contains(text, "\n<<<<<<< ") || text.starts_with("<<<<<<< ")) {
    throw usage_error(printable(name) + " has a merge conflict",
                      "keep one side of that file first; `mlbuild data pull` then brings that version");
  }
  const toml::table table = parse_toml(text, name);
  const auto setting = [&](std::string_view key) {
    if (!table.contains(key)) {
      throw usage_error(fmt::format("{} has no {}", printable(name), key), "restore it from git");
    }
    return Setting(*table.get(key), name, key);
  };
  const auto count = [&](std::string_view key) {
    const int64_t value = setting(key).node().value_or(int64_t{-1});
    if (value < 0) {
      throw setting(key).error("must be a count", "restore it from git");
    }
    return static_cast<uint64_t>(value);
  };
  if (count("format") != kFormat) {
    throw setting("format").error("is one that this version cannot read", "use a newer mlbuild");
  }
  const auto kind = std::ranges::find(kKinds, setting("kind").string()) - kKinds.begin();
  const std::optional<Digest> digest = Digest::parse(setting("digest").string());
  const std::string version = setting("version").string();
  for (const auto& [key, is_sound] : {std::pair("version", is_sha256(version)),
                                      {"digest", digest.has_value()},
                                      {"kind", kind > 0 && kind < std::ssize(kKinds)}}) {
    if (!is_sound) {
      throw setting(key).error("is not as `mlbuild data add` writes it", "restore it from git");
    }
  }
  return {path, version, {static_cast<Content::Kind>(kind), *digest, count("size")}, count("files")};
}

void read_folder(const std::string& top, const std::string& folder, std::vector<TrackedPath>& paths) {
  for (const FolderEntry& entry : list_folder(join_path(join_path(top, kTrackingFolder), folder))) {
    const std::string path = join_path(folder, entry.name);
    if (entry.type == FolderEntry::Type::Folder) {
      read_folder(top, path, paths);
    } else if (entry.type == FolderEntry::Type::File && entry.name.ends_with(kEnding)) {
      const std::string tracked = path.substr(0, path.size() - kEnding.size());
      if (!tracked.empty() && normal_path(tracked) == tracked && !leaves_folder(tracked)) {
        paths.push_back(read_one(top, tracked));
      }
    }
  }
}

}  // namespace

std::string TrackedPath::text() const {
  constexpr size_t kShortVersion = 12;
  return printable(path) + "@" + version.substr(0, kShortVersion);
}

std::string tracking_file(std::string_view path) {
  return join_path(kTrackingFolder, path).append(kEnding);
}

std::vector<TrackedPath> read_tracked_paths(const std::string& top) {
  std::vector<TrackedPath> paths;
  read_folder(top, "", paths);
  std::ranges::sort(paths, {}, &TrackedPath::path);
  for (const TrackedPath& inner : paths) {
    for (std::string_view above = parent_path(inner.path); !above.empty(); above = parent_path(above)) {
      if (std::ranges::binary_search(paths, above, {}, &TrackedPath::path)) {
        throw usage_error(fmt::format("the tracked paths {} and {} overlap", quote(above), quote(inner.path)),
                          fmt::format("remove {} or {}", printable(tracking_file(above)),
                                      printable(tracking_file(inner.path))));
      }
    }
  }
  return paths;
}

void write_tracked_path(const std::string& top, const TrackedPath& tracked) {
  const std::string file = join_path(top, tracking_file(tracked.path));
  make_folders(std::string(parent_path(file)));
  replace_locked_file(
      file,
      fmt::format("# Written by `mlbuild data add`. `mlbuild data pull` fetches what it names.\n"
                  "format = {}\nversion = \"{}\"\nkind = \"{}\"\ndigest = \"{}\"\nsize = {}\nfiles = {}\n",
                  kFormat, tracked.version, kKinds.at(static_cast<size_t>(tracked.content.kind)),
                  tracked.content.digest.hex(), tracked.content.size, tracked.files));
}

}  // namespace mlbuild
