#include "environment/host/host_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/encoding.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "environment/host/access.h"
#include "environment/host/installed_file.h"

namespace mlbuild {
namespace {

using Kind = ObservedInput::Kind;

Digest digest_of_names(const Strings& names) {
  return names.empty() ? Digest() : Digest::of(encode(names));
}

/// Programs such as find take an entry's type from the listing, and never ask about the entry itself.
Digest digest_of_listing(const std::vector<FolderEntry>& entries) {
  return digest_of_names(transformed(entries, [](const FolderEntry& entry) {
    return fmt::format("{}/{}", entry.name, static_cast<int>(entry.type));
  }));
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

void HostState::for_each(size_t count, const std::function<void(HostState&, size_t)>& work) const {
  constexpr size_t kBatch = 256;
  parallel_for((count + kBatch - 1) / kBatch, 1, [&](size_t batch) {
    HostState own = *this;
    for (size_t i = batch * kBatch; i < std::min(count, (batch + 1) * kBatch); ++i) {
      work(own, i);
    }
  });
}

bool HostState::can_reach(const std::string& path, const FileStatus* own) const {
  return looks_outside_ || (view_.shows(normal_path(path)) && view_.shows(reached_by(path, own)));
}

/// The same as `real_path`. A step reads thousands of files in a few deep folders, each of which is followed
/// once.
std::string HostState::reached_by(const std::string& path, const FileStatus* own) const {
  if (const auto known = real_folders_.find(path); known != real_folders_.end()) {
    return known->second;
  }
  const FileStatus status = own != nullptr ? *own : link_status_of(path);
  const std::string_view name = file_name(path);
  if (!status.exists()) {
    return {};
  }
  if (status.is_link() || parent_path(path).empty() || name.empty() || name == "." || name == "..") {
    return real_path(path);
  }
  const std::string parent(parent_path(path));
  const std::string folder = real_folders_.try_emplace(parent, reached_by(parent)).first->second;
  return folder.empty() ? "" : join_path(folder, name);
}

std::string HostState::name_of(const std::string& path) const {
  const std::string name = exact_ ? path : installations_.name(path);
  const std::string& top = view_.workspace_top();
  return is_within(name, top) ? "//" + std::string(path_below(name, top)) : name;
}

std::string HostState::local(const std::string& name) const {
  if (name.starts_with(kOutside)) {
    return outside_path(name, view_.workspace_top(), view_.home());
  }
  if (name.starts_with("//")) {
    return join_path(view_.workspace_top(), name.substr(2));
  }
  return role_of(name).empty() ? name : installations_.path(name);
}

Digest HostState::portable_digest(const std::string& name, const Digest& of_bytes) {
  Strings asked{name, of_bytes.hex()};
  for (const Installation& installation : installations_.spellings()) {
    asked.push_back(installation.role + installation.top);
  }
  const Digest key = Digest::of(encode(asked));
  const auto known = portable_digests_ != nullptr ? portable_digests_->find(key) : std::nullopt;
  if (const std::optional<Digest> digest = known ? decode<Digest>(*known) : std::nullopt) {
    return *digest;
  }
  const std::string bytes = read_file(local(name));
  const Digest digest = Digest::of(portable_form(name, bytes, installations_));
  if (portable_digests_ != nullptr && Digest::of(bytes) == of_bytes) {
    portable_digests_->put(key, encode(digest));
  }
  return digest;
}

Digest HostState::file_state(const std::string& path, bool exact) {
  const FileStatus own = link_status_of(path);
  FileStatus status = own.is_link() ? status_of(path) : own;
  if (!status.exists() || !can_reach(path, &own)) {
    return {};
  }
  if (!status.is_file()) {
    return Digest::of(status.is_folder() ? "folder" : "special");
  }
  const auto digest_content = [&] {
    Content content = digests_.of(path, status);
    if (const std::string name = exact ? "" : installations_.name(path);
        may_be_rewritten(name, installations_)) {
      if (const Digest portable = portable_digest(name, content.digest); portable != content.digest) {
        content = {content.kind, portable, 0};
      }
    }
    return Digest::of(encode(content));
  };
  const std::optional<Digest> state = unless_failed(digest_content);
  return state ? *state : Digest::of(encode(status));
}

std::vector<FolderEntry> HostState::listing(const std::string& folder) const {
  const Descriptor opened = can_reach(folder) ? try_open(folder, O_RDONLY | O_DIRECTORY) : Descriptor();
  return opened ? without_compiled_python(list_folder(opened, folder)) : std::vector<FolderEntry>();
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
    const Digest state = file_state(path, exact_);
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

std::string HostState::variable(const std::string& name) const {
  return name == "UV_PROJECT_ENVIRONMENT" ? name_of(view_.uv_venv()) : view_.pyenv_version();
}

std::string HostState::top_of(std::string_view role) const {
  return role == kWorkspaceRole ? view_.workspace_top() : view_.installations().top_of(role);
}

Digest HostState::state_of(const ObservedInput& input) {
  look_outside(input.name.starts_with(kOutside));
  switch (input.kind) {
    case Kind::File:
      return file_state(local(input.name), exact_ || looks_outside_);
    case Kind::Listing:
      return digest_of_listing(listing(local(input.name)));
    case Kind::Module:
      return digest_of_names(module_entries(local(input.name), input.detail));
    case Kind::Program:
      return resolve(input.name).state;
    case Kind::Anchor: {
      if (input.name == role_of(input.name)) {
        return Digest::of(top_of(input.name));
      }
      const std::string path = contains(input.name, "/") ? local(input.name) : resolve(input.name).path;
      const Strings homes{name_of(real_path(std::string(parent_path(path)))),
                          name_of(std::string(parent_path(real_path(path))))};
      return Digest::of(encode(homes));
    }
    case Kind::Variable:
      return role_of(input.name).empty() && input.name != kUvStart ? Digest::of(variable(input.name))
                                                                   : Digest();
    case Kind::Presence: {
      const std::string text = read_link(local(input.name));
      return text.empty() ? Digest() : Digest::of(text);
    }
    case Kind::Tree:
    case Kind::Code:
      break;
  }
  return Digest::of("a kind from a later version");
}

bool HostState::lacks_installation(const ObservedInput& input) const {
  const std::string_view role = role_of(input.name);
  return input.kind != Kind::Variable && !role.empty() && role != kWorkspaceRole &&
         installations_.top_of(role).empty();
}

std::string HostState::difference(const ObservedInput& input) {
  const std::string_view role = role_of(input.name);
  if (lacks_installation(input)) {
    return fmt::format("it used {}, and PATH now has none", role.ends_with("venv>")
                                                                ? "a virtual environment"
                                                                : "a Python other than the system's");
  }
  // Most files hold no path, and some inputs are by exact paths, so that form comes first.
  const bool was_exact = std::exchange(exact_, true);
  const bool is_exact = state_of(input) == input.state;
  exact_ = was_exact;
  const Digest now = is_exact ? input.state : state_of(input);
  if (now == input.state) {
    // The step may have run the program by its full path, which PATH no longer leads to.
    const std::string former = local(input.detail);
    const bool moved = input.kind == Kind::Program && !former.empty() && resolve(input.name).path != former;
    const Digest left_behind = moved ? file_state(former, is_exact) : Digest();
    return left_behind && left_behind != now ? fmt::format("host file {} changed", printable(input.detail))
                                             : "";
  }
  const std::string name = printable(input.name.substr(looks_outside_ ? kOutside.size() : 0));
  switch (input.kind) {
    case Kind::Listing:
      // Stored results may have a listing's state by its names alone. It equals the other only for an empty
      // folder.
      return digest_of_names(names_of(listing(local(input.name)))) == input.state
                 ? ""
                 : fmt::format("host folder {} has other entries", name);
    case Kind::Module: {
      if (input.detail.starts_with('[')) {
        return fmt::format("the Python packages with entry points {} in {} changed", printable(input.detail),
                           name);
      }
      if (input.detail.starts_with('*') || input.detail.starts_with('{')) {
        return fmt::format(
            "the {} in {} changed",
            input.detail.starts_with("*.pth") ? ".pth and .start files" : "Python packages that it listed",
            name);
      }
      const Strings entries = module_entries(local(input.name), input.detail);
      return fmt::format("Python module {} {}",
                         printable(join_path(input.name, entries.empty() ? input.detail : entries[0])),
                         verb(input.state, now));
    }
    case Kind::Program:
    case Kind::Anchor: {
      if (input.name == role) {
        return fmt::format("{}its outputs hold the path {}, which is {} here",
                           role == kWorkspaceRole ? "it used or " : "", printable(input.detail),
                           printable(top_of(role)));
      }
      const std::string path = contains(input.name, "/") ? input.name : name_of(resolve(input.name).path);
      if (input.kind == Kind::Anchor && path == input.detail) {
        return fmt::format("program {} now leads to {}", printable(path), printable(real_path(local(path))));
      }
      if (path.empty() || input.detail.empty() || path == input.detail) {
        return fmt::format("program {} {}", printable(path.empty() ? input.name : path),
                           verb(input.state, now));
      }
      return fmt::format("program {}: {} -> {}", name, printable(input.detail), printable(path));
    }
    case Kind::Variable:
      return fmt::format("{}: {} -> {}", name, quote(input.detail), quote(variable(input.name)));
    case Kind::Presence:
      return fmt::format("host link {} {}", name, verb(input.state, now));
    default:
      return fmt::format("host file {} {}", name, verb(input.state, now));
  }
}

}  // namespace mlbuild
