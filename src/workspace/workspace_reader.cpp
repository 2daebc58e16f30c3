#include "workspace/workspace_reader.h"

#include "base/encoding.h"
#include "base/path.h"
#include "workspace/glob.h"
#include "workspace/toml_file.h"

namespace mlbuild {

using Kind = RecordedRead::Kind;

std::optional<std::string> WorkspaceReader::text(const std::string& path) {
  const Descriptor file = try_open(workspace_.on_disk(path), O_RDONLY | O_NONBLOCK);
  if (file && status_of(file).is_file()) {
    return text(path, file);
  }
  status(workspace_.on_disk(path));
  return std::nullopt;
}

std::string WorkspaceReader::text(const std::string& path, const Descriptor& opened) {
  std::string bytes = read_all(opened, workspace_.on_disk(path));
  reads_.push_back({Kind::Text, path, Digest::of(bytes)});
  return bytes;
}

std::string WorkspaceReader::toml_text(const std::string& path, const std::string& name) {
  std::string bytes = read_toml_text(workspace_.on_disk(path), name);
  reads_.push_back({Kind::Text, path, Digest::of(bytes)});
  return bytes;
}

FileStatus WorkspaceReader::status(const std::string& path) {
  const FileStatus found = status_of(path);
  reads_.push_back({Kind::Status, path, {found.exists() ? 1U : 0U, found.is_file() ? 1U : 0U}});
  return found;
}

std::vector<Named<std::string>> WorkspaceReader::variables(const std::string& patterns) {
  std::vector<Named<std::string>> matches;
  for (const std::string_view pattern : split(patterns, ' ')) {
    if (contains(pattern, "*")) {
      for (const auto& [name, value] : workspace_.variables.all()) {
        if (name_matches(pattern, name)) {
          matches.push_back({name, value, {}});
        }
      }
    } else if (const std::optional<std::string> value = workspace_.variables.find(pattern)) {
      matches.push_back({std::string(pattern), *value, {}});
    }
  }
  reads_.push_back({Kind::Variables, patterns, Digest::of(encode(matches))});
  return matches;
}

Strings WorkspaceReader::glob(const std::string& pattern) {
  const std::string module(module_of(pattern));
  Strings matches = expand_glob(workspace_.on_disk(module), path_below(pattern, module));
  for (std::string& path : matches) {
    path = join_path(module, path);
  }
  reads_.push_back({Kind::Glob, pattern, Digest::of(encode(matches))});
  return matches;
}

std::vector<FolderEntry> WorkspaceReader::list(const std::string& folder) {
  std::vector<FolderEntry> entries = list_folder(workspace_.on_disk(folder));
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
  std::string text = read_link(workspace_.on_disk(path));
  reads_.push_back({Kind::Link, path, Digest::of(text)});
  return text;
}

Digest answer_for(const Content& content) {
  Digest answer = content.digest;
  return answer += {0, static_cast<uint64_t>(content.kind)};
}

}  // namespace mlbuild
