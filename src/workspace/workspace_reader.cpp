#include "workspace/workspace_reader.h"

#include <set>

#include "base/encoding.h"
#include "base/path.h"
#include "workspace/glob.h"
#include "workspace/toml_file.h"

namespace mlbuild {

using Kind = RecordedRead::Kind;

FileStatus frozen_status(const Workspace& workspace, const std::string& full) {
  return recall(workspace.frozen, FrozenReads::Kind::Status, full, [&] { return status_of(full); });
}

std::vector<FolderEntry> frozen_listing(const Workspace& workspace, const std::string& full) {
  return frozen_listing(workspace, FrozenReads::Kind::Listing, full, [&] { return workspace.list(full); });
}

std::vector<FolderEntry> frozen_listing(const Workspace& workspace, FrozenReads::Kind kind,
                                        const std::string& full,
                                        const std::function<std::vector<FolderEntry>()>& list) {
  using Saved = Named<FolderEntry::Type>;
  if (!workspace.frozen) {
    return list();
  }
  const std::vector<Saved> saved = recall(workspace.frozen, kind, full, [&] {
    return transformed(list(), [](const FolderEntry& entry) { return Saved{entry.name, entry.type, {}}; });
  });
  return transformed(saved, [](const Saved& entry) { return FolderEntry{entry.name, entry.value}; });
}

std::optional<std::string> WorkspaceReader::text(const std::string& path) {
  const std::string full = workspace_.on_disk(path);
  Descriptor file;
  const auto is_readable = [&] {
    file = try_open(full, O_RDONLY | O_NONBLOCK);
    return file && status_of(file).is_file();
  };
  if (recall(workspace_.frozen, FrozenReads::Kind::IsReadable, full, is_readable)) {
    return text(path, [&] { return file ? std::move(file) : open_file(full, O_RDONLY | O_NONBLOCK); });
  }
  status(full);
  return std::nullopt;
}

std::string WorkspaceReader::text(const std::string& path, const std::function<Descriptor()>& open) {
  const std::string full = workspace_.on_disk(path);
  std::string bytes =
      recall(workspace_.frozen, FrozenReads::Kind::Text, full, [&] { return read_all(open(), full); });
  reads_.push_back({Kind::Text, path, Digest::of(bytes)});
  return bytes;
}

std::string WorkspaceReader::toml_text(const std::string& path, const std::string& name) {
  const std::string full = workspace_.on_disk(path);
  std::string bytes =
      recall(workspace_.frozen, FrozenReads::Kind::Text, full, [&] { return read_toml_text(full, name); });
  reads_.push_back({Kind::Text, path, Digest::of(bytes)});
  return bytes;
}

FileStatus WorkspaceReader::status(const std::string& path) {
  const FileStatus found = frozen_status(workspace_, path);
  reads_.push_back({Kind::Status, path, {found.exists() ? 1U : 0U, found.is_file() ? 1U : 0U}});
  return found;
}

std::vector<Named<std::string>> WorkspaceReader::variables(const std::string& patterns) {
  std::vector<Named<std::string>> matches;
  std::set<std::string_view> hashed;
  for (const std::string_view pattern : split(patterns, ' ')) {
    if (pattern.starts_with('#')) {
      hashed.insert(pattern);
    } else if (contains(pattern, "*")) {
      for (const auto& [name, value] : workspace_.variables.all()) {
        if (name_matches(pattern, name)) {
          matches.push_back({name, value, {}});
        }
      }
    } else if (const std::optional<std::string> value = workspace_.variables.find(pattern)) {
      matches.push_back({std::string(pattern), *value, {}});
    }
  }
  for (const auto& [name, value] : workspace_.variables.all()) {
    if (!hashed.empty() && hashed.contains(hashed_name(name))) {
      matches.push_back({name, value, {}});
    }
  }
  reads_.push_back({Kind::Variables, patterns, Digest::of(encode(matches))});
  return matches;
}

Strings WorkspaceReader::glob(const std::string& pattern) {
  const std::string module(module_of(pattern));
  Strings matches = recall(workspace_.frozen, FrozenReads::Kind::Glob, pattern, [&] {
    return expand_glob(workspace_.on_disk(module), path_below(pattern, module),
                       [&](const std::string& full) { return workspace_.list(full); });
  });
  for (std::string& path : matches) {
    path = join_path(module, path);
  }
  reads_.push_back({Kind::Glob, pattern, Digest::of(encode(matches))});
  return matches;
}

std::vector<FolderEntry> WorkspaceReader::list(const std::string& folder) {
  std::vector<FolderEntry> entries = frozen_listing(workspace_, workspace_.on_disk(folder));
  std::string names;
  for (const FolderEntry& entry : entries) {
    names += entry.name + (entry.type == FolderEntry::Type::Other  ? "//"
                           : entry.type == FolderEntry::Type::Link ? "///"
                                                                   : "/");
  }
  reads_.push_back({Kind::Listing, folder, Digest::of(names)});
  return entries;
}

std::string WorkspaceReader::link(const std::string& path) {
  std::string text = recall(workspace_.frozen, FrozenReads::Kind::Link, path,
                            [&] { return read_link(workspace_.on_disk(path)); });
  reads_.push_back({Kind::Link, path, Digest::of(text)});
  return text;
}

Digest answer_for(const Content& content) {
  Digest answer = content.digest;
  return answer += {0, static_cast<uint64_t>(content.kind)};
}

}  // namespace mlbuild
