#include "environment/host_state.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.h"
#include "base/error.h"
#include "base/path.h"

namespace mlbuild {
namespace {

using Kind = ObservedInput::Kind;

Digest digest_of_names(const Strings& names) {
  return names.empty() ? Digest() : Digest::of(encode(names));
}

/// Programs such as find take an entry's type from the listing, and never ask about the entry itself.
Digest digest_of_listing(const std::vector<FolderEntry>& entries) {
  Strings typed;
  for (const FolderEntry& entry : entries) {
    typed.push_back(fmt::format("{}/{}", entry.name, static_cast<int>(entry.type)));
  }
  return digest_of_names(typed);
}

/// Stored results may have this form of a listing's state. It equals the other only for an empty folder.
Digest digest_without_types(const std::vector<FolderEntry>& entries) {
  Strings names;
  std::ranges::transform(entries, std::back_inserter(names), &FolderEntry::name);
  return digest_of_names(names);
}

std::vector<FolderEntry> without_compiled_python(std::vector<FolderEntry> entries) {
  std::erase_if(entries, [](const FolderEntry& entry) { return entry.name == "__pycache__"; });
  return entries;
}

std::string_view verb(const Digest& before, const Digest& now) {
  if (!before) {
    return "appeared";
  }
  return now ? "changed" : "is gone";
}

}  // namespace

Digest digest_of_file(const std::string& path, FileDigests& digests) {
  try {
    FileStatus status = status_of(path);
    return status.is_file() ? digests.of(path, status).digest : Digest();
  } catch (const Error&) {
    return {};
  }
}

Digest digest_of_folder(const std::string& path) {
  try {
    return Digest::of(encode(digest_of_listing(without_compiled_python(list_folder(path)))));
  } catch (const Error&) {
    return {};
  }
}

bool HostState::can_reach(const std::string& path) const {
  return view_.shows(normal_path(path)) && view_.shows(real_path(path));
}

Digest HostState::file_state(const std::string& path) {
  FileStatus status = status_of(path);
  if (!status.exists() || !can_reach(path)) {
    return {};
  }
  if (!status.is_file()) {
    return Digest::of(status.is_folder() ? "folder" : "special");
  }
  try {
    return Digest::of(encode(digests_.of(path, status)));
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Interrupted) {
      throw;
    }
    return Digest::of(encode(status));
  }
}

std::vector<FolderEntry> HostState::listing(const std::string& folder) const {
  const Descriptor opened = can_reach(folder) ? try_open(folder, O_RDONLY | O_DIRECTORY) : Descriptor();
  if (!opened) {
    return {};
  }
  return without_compiled_python(list_folder(opened, folder));
}

Strings HostState::module_entries(const std::string& folder, const std::string& name) {
  auto known = python_folders_.find(folder);
  if (known == python_folders_.end()) {
    known = python_folders_.try_emplace(folder, folder, listing(folder)).first;
  }
  return known->second.entries_for(name);
}

HostState::Resolution HostState::resolve(const std::string& program) {
  Resolution resolution;
  for (const std::string& folder : view_.search_path()) {
    ++resolution.folders_tried;
    const std::string path = join_path(folder, program);
    const Digest state = file_state(path);
    if (!state) {
      continue;
    }
    resolution.state = resolution.state ? Digest::of(encode(std::vector{resolution.state, state})) : state;
    if (status_of(path).is_executable()) {
      resolution.path = path;
      break;
    }
  }
  return resolution;
}

Digest HostState::state_of(const ObservedInput& input) {
  switch (input.kind) {
    case Kind::File:
      return file_state(view_.local(input.name));
    case Kind::Listing:
      return digest_of_listing(listing(view_.local(input.name)));
    case Kind::Module:
      return digest_of_names(module_entries(view_.local(input.name), input.detail));
    case Kind::Program:
      return resolve(input.name).state;
    case Kind::Anchor: {
      const std::string path = contains(input.name, "/") ? view_.local(input.name) : resolve(input.name).path;
      const Strings homes{view_.portable(real_path(std::string(parent_path(path)))),
                          view_.portable(std::string(parent_path(real_path(path))))};
      return Digest::of(encode(homes));
    }
    case Kind::Variable:
      return Digest::of(view_.pyenv_version());
    case Kind::Tree:
      break;
  }
  return Digest::of("a kind from a later version");
}

std::string HostState::difference(const ObservedInput& input) {
  const Digest now = state_of(input);
  const std::string name = printable(input.name);
  if (now == input.state) {
    // The step may have run the program by its full path, which PATH no longer leads to.
    const std::string former = view_.local(input.detail);
    const bool moved = input.kind == Kind::Program && !former.empty() && resolve(input.name).path != former;
    const Digest left_behind = moved ? file_state(former) : Digest();
    return left_behind && left_behind != now ? fmt::format("host file {} changed", printable(input.detail))
                                             : "";
  }
  switch (input.kind) {
    case Kind::Listing:
      return digest_without_types(listing(view_.local(input.name))) == input.state
                 ? ""
                 : fmt::format("host folder {} has other entries", name);
    case Kind::Module: {
      if (input.detail.starts_with('*') || input.detail.starts_with('[')) {
        return fmt::format("the {} in {} changed",
                           input.detail == "*.pth" ? ".pth files" : "Python packages that it listed", name);
      }
      const Strings entries = module_entries(view_.local(input.name), input.detail);
      return fmt::format("Python module {} {}",
                         printable(join_path(input.name, entries.empty() ? input.detail : entries[0])),
                         verb(input.state, now));
    }
    case Kind::Program:
    case Kind::Anchor: {
      const std::string path =
          contains(input.name, "/") ? input.name : view_.portable(resolve(input.name).path);
      if (input.kind == Kind::Anchor && path == input.detail) {
        return fmt::format("program {} now leads to {}", printable(path),
                           printable(real_path(view_.local(path))));
      }
      if (path.empty() || input.detail.empty() || path == input.detail) {
        return fmt::format("program {} {}", printable(path.empty() ? input.name : path),
                           verb(input.state, now));
      }
      return fmt::format("program {}: {} -> {}", name, printable(input.detail), printable(path));
    }
    case Kind::Variable:
      return fmt::format("{}: {} -> {}", name, quote(input.detail), quote(view_.pyenv_version()));
    default:
      return fmt::format("host file {} {}", name, verb(input.state, now));
  }
}

}  // namespace mlbuild
