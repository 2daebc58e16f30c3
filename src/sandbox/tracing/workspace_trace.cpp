#include "sandbox/tracing/workspace_trace.h"

#include "base/path.h"
#include "base/text.h"
#include "sandbox/tracing/path_lookup.h"

namespace mlbuild {

std::string WorkspaceTrace::resolve(const std::string& path, int links) {
  constexpr int kMostLinks = 8;
  // `a/../b` works only if `a` exists, so `a` is used too.
  if (const size_t back = path.rfind("/.."); back != std::string::npos && back > 0) {
    note(resolve(path.substr(0, back), links), Access::Kind::Lookup);
  }
  if (std::string linked = mirrors_.linked_path(path); !linked.empty()) {
    return linked;
  }
  if (PathLookup found = look_up_path(path); found.exists || !found.reached.empty()) {
    return std::move(found.reached);
  }
  const std::string above = path.substr(0, std::max<size_t>(path.rfind('/'), 1));
  if (const std::string link = read_link(path); !link.empty() && links < kMostLinks) {
    return resolve(link.starts_with('/') ? link : above + "/" + link, links + 1);
  }
  // So that a long path with many of them costs no more than a short one, `..` is looked at once.
  const std::string folder = contains(above, "/..") ? real_path(above) : "";
  return above == path ? path
                       : normal_path((folder.empty() ? resolve(normal_path(above), links) : folder) +
                                     path.substr(path.rfind('/')));
}

void WorkspaceTrace::note(const std::string& reached, Access::Kind kind, uint32_t program,
                          const std::string& detail) {
  if (is_within(reached, root_) && !overwritten_.contains(reached) && !contains(reached, "/__pycache__")) {
    write_({.kind = kind,
            .path = std::string(path_below(reached, root_)),
            .detail = detail,
            .process = program,
            .in_workspace = true});
  }
}

void WorkspaceTrace::use(const std::string& path, Access::Kind kind, uint32_t program,
                         const std::string& detail) {
  const std::string reached = resolve(path, 0);
  const bool takes_entries = kind == Access::Kind::Listing || kind == Access::Kind::Tree;
  if (takes_entries) {
    note(reached, Access::Kind::Lookup, 0, detail);
  }
  if (!takes_entries || (is_within(reached, root_) && status_of(reached).is_folder())) {
    note(reached, kind, program, takes_entries ? "" : detail);
  }
}

void WorkspaceTrace::overlook(const std::string& path, uint32_t thread, bool begins) {
  Strings& paths = overlooked_[thread];
  if (const std::string reached = resolve(path, 0); begins) {
    paths.push_back(reached);
  } else if (const auto found = std::ranges::find(paths, reached); found != paths.end()) {
    paths.erase(found);
  } else {
    paths.clear();  // It has moved meanwhile.
  }
  if (paths.empty()) {
    forget(thread);
  }
}

bool WorkspaceTrace::overlooks(const std::string& path, uint32_t thread) {
  const auto found = overlooked_.find(thread);
  return found != overlooked_.end() && contains(found->second, resolve(path, 0)) &&
         !status_of(path).is_folder();
}

void WorkspaceTrace::change(const std::string& path, Access::Kind kind) {
  note(std::string(parent_path(resolve(path, 0))), Access::Kind::Lookup);
  use(path, kind);
}

void WorkspaceTrace::overwrite(const std::string& path) {
  const std::string reached = resolve(path, 0);
  if (!is_within(reached, root_)) {
    return;
  }
  note(std::string(parent_path(reached)), Access::Kind::Lookup);
  if (status_of(reached).is_folder()) {
    note(reached, Access::Kind::Lookup);
  } else {
    overwritten_.insert(reached);
  }
}

}  // namespace mlbuild
