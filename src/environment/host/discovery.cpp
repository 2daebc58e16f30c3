#include "environment/host/discovery.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "base/parallel.h"
#include "base/path.h"
#include "environment/host/installed_file.h"
#include "graph/command.h"

namespace mlbuild {
namespace {

using Kind = ObservedInput::Kind;

/// Files that differ between equal machines, or change by themselves, and do not decide results.
bool is_volatile(std::string_view path) {
  constexpr std::array<std::string_view, 14> kFiles{
      "/etc/ld.so.cache", "/etc/hostname",  "/etc/hosts",    "/etc/resolv.conf", "/etc/machine-id",
      "/etc/localtime",   "/etc/timezone",  "/etc/passwd",   "/etc/group",       "/etc/nsswitch.conf",
      "/etc/mtab",        "/etc/host.conf", "/etc/gai.conf", "/etc/ssl/certs"};
  // Compiled Python is checked against its source, which the step looks at too.
  return std::ranges::any_of(kFiles, [path](std::string_view file) { return is_within(path, file); }) ||
         contains(path, "/__pycache__") || path.ends_with("/gconv-modules.cache");
}

/// Whether an access says something about the host. A folder that leads to a shown one does not.
bool concerns_host(const Access& access, const HostView& view) {
  const bool about_path = access.kind == Access::Kind::Lookup || access.kind == Access::Kind::Listing ||
                          access.kind == Access::Kind::Module;
  if (!about_path || access.in_workspace) {
    return false;
  }
  const std::string path = normal_path(access.path);
  return !is_volatile(path) && (!access.status.exists() || !access.name.empty() || view.shows(path));
}

/// Whether Python looked for a module that setuptools' shim acts on.
bool uses_distutils(const Trace& trace) {
  const Strings modules{"distutils", "setuptools", "pip"};
  return std::ranges::any_of(trace, [&](const Access& access) {
    return access.kind == Access::Kind::Module && contains(modules, access.detail);
  });
}

/// The accesses that concern the host, without the listings that Python made to find its modules.
std::vector<const Access*> host_accesses(const Trace& trace, const HostView& view) {
  std::vector<const Access*> kept;
  std::set<std::pair<uint32_t, std::string_view>> started_later;
  for (const Access& access : std::views::reverse(trace)) {
    if (access.kind == Access::Kind::PythonStarted) {
      started_later.emplace(access.process, access.path);
    } else if (concerns_host(access, view) && (access.kind != Access::Kind::Listing ||
                                               !started_later.contains({access.process, access.path}))) {
      kept.push_back(&access);
    }
  }
  std::ranges::reverse(kept);
  return kept;
}

/// A new hard link, or a change of owner, mode or attributes, moves ctime and is no edit.
bool is_unedited(const Access& access, const FileStatus& now, Sameness sameness, FileDigests& digests) {
  const auto marks = [](const FileStatus& status) {
    return std::tuple(status.device, status.inode, status.size, status.modified_ns);
  };
  const bool may_be_a_copy = sameness == Sameness::Content && access.content;
  if (!now.exists() || now.is_executable() != access.status.is_executable() ||
      (!may_be_a_copy && marks(now) != marks(access.status))) {
    return false;
  }
  // An edit that puts mtime back looks the same, so the bytes decide where the trace has them.
  return !access.content ||
         access.content == (access.kind == Access::Kind::Listing ? digest_of_folder(access.path)
                                                                 : digest_of_file(access.path, digests));
}

/// Whether Python's search of a folder would now meet other entries.
bool search_changed(const Access& access, int64_t started_ms, HostState& state) {
  const Strings entries = state.module_entries(access.path, access.detail);
  if (access.content) {
    return access.content != Digest::of(encode(entries));
  }
  // A trace may lack the digest. File times come from a clock that may lag by a tick.
  constexpr int64_t kTickMs = 10;
  return std::ranges::any_of(entries, [&](const std::string& entry) {
    return link_status_of(join_path(access.path, entry)).changed_ns / 1'000'000 >= started_ms - kTickMs;
  });
}

/// Whether the step's PATH is other than the caller's.
bool has_own_path(const Action& action) {
  return action.environment || find_named(action.env, "PATH") != nullptr;
}

class Discovery {
 public:
  Discovery(const Trace& trace, const HostView& view, FileDigests& digests, Journal* portable_digests)
      : trace_(trace),
        view_(view),
        state_(view, digests, portable_digests),
        uses_distutils_(uses_distutils(trace)) {}

  ObservedInputs run(const Action& action, bool complete) {
    if (needs_exact_paths(action, view_)) {
      state_.use_exact_paths();
    }
    // With a PATH of its own, the step's searches say nothing about the caller's.
    own_path_ = has_own_path(action);
    for (const std::string& tool : action.tools) {
      add_tool(tool);
    }
    for (const Access* access : host_accesses(trace_, view_)) {
      add_access(*access);
    }
    if (std::ranges::count(trace_, Access::Kind::WorkspacePath, &Access::kind) > 0) {
      inputs_.push_back(Installations::pin({std::string(kWorkspaceRole), view_.workspace_top()}));
    }
    if (!complete) {
      // The trace of a killed step is read later, by where the installations were when it started.
      for (const Installation& installation : view_.installations().spellings()) {
        roles_.insert(installation.role);
      }
      if (!action.environment) {
        add_programs_in(action);
      }
    }
    return finish();
  }

 private:
  void add_tool(const std::string& word) {
    if (contains(word, "/")) {
      add(Kind::File, state_.name_of(word));
    } else {
      programs_.try_emplace(word, state_.resolve(word));
    }
  }

  void add_programs_in(const Action& action) {
    std::string text =
        text_with_params(action.command, action.params) + (action.command.is_script ? " bash" : "");
    std::ranges::replace_if(
        text, [](char letter) { return contains("\t\n;&|()<>`'\"=", {&letter, 1}); }, ' ');
    for (const std::string_view piece : split(text, ' ')) {
      const std::string word(piece);
      if (word.starts_with('/') ? status_of(word).is_executable()
                                : !contains(word, "/") && !state_.resolve(word).path.empty()) {
        add_tool(word);
      }
    }
  }

  void add_access(const Access& access) {
    const Kind kind = access.kind == Access::Kind::Lookup    ? Kind::File
                      : access.kind == Access::Kind::Listing ? Kind::Listing
                                                             : Kind::Module;
    if (!access.name.empty()) {
      add(kind == Kind::File && access.detail == kAsLink ? Kind::Presence : kind, access.name, access.detail);
      return;
    }
    if (!own_path_ && file_name(access.path) == "uv" && access.status.is_executable()) {
      add(Kind::Variable, "UV_PROJECT_ENVIRONMENT", state_.name_of(view_.uv_venv()));
    }
    if (is_incidental(access) || (access.kind == Access::Kind::Lookup && add_as_search(access))) {
      return;
    }
    used_.insert(normal_path(access.path));
    const std::string name = state_.name_of(access.path);
    const bool skips_shims = kind == Kind::Module && access.detail == "*.pth";
    add(kind, name, skips_shims ? std::string(kPathFiles) : access.detail);
    if (skips_shims && uses_distutils_) {
      add(kind, name, "distutils");  // This finds distutils-precedence.pth.
    }
    if (kind == Kind::Module && access.path.ends_with("/site-packages") &&
        access.detail.find_first_of("*[{") != 0) {
      add_versions(access);
    }
    if (kind == Kind::File &&
        (name.ends_with(".pth") || name.ends_with("/direct_url.json") || contains(name, "editable"))) {
      note_workspace_path(access.path);
    }
    if (kind == Kind::File && access.status.is_executable()) {
      called_by_path_.insert(access.path);
    }
  }

  ObservedInputs finish() {
    for (const auto& [name, resolution] : programs_) {
      const std::string path = state_.name_of(resolution.path);
      inputs_.push_back({Kind::Program, name, path, resolution.state});
      roles_.emplace(role_of(path));
      if (!resolution.path.empty() &&
          (read_beside(resolution.path) || read_beside(real_path(resolution.path)))) {
        add(Kind::Anchor, name, path);
      }
      if (contains(resolution.path, "pyenv/shims/")) {
        add(Kind::Variable, "PYENV_VERSION", view_.pyenv_version());
      }
    }
    for (const std::string& program : called_by_path_) {
      // Through a link, the same path and bytes may come to stand in another installation.
      const std::string real = real_path(program);
      const std::string folder(parent_path(normal_path(program)));
      if (!real.empty() && parent_path(real) != folder && parent_path(real) != "/usr" + folder &&
          read_beside(real)) {
        add(Kind::Anchor, state_.name_of(program), state_.name_of(program));
      }
    }
    for (const std::string& role : roles_) {
      if (const std::string top = view_.installations().top_of(role); !top.empty()) {
        inputs_.push_back(Installations::record({role, top}));
      }
    }
    sort_unique(unread_);
    state_.for_each(unread_.size(),
                    [&](HostState& own, size_t i) { unread_[i].state = own.state_of(unread_[i]); });
    std::ranges::move(unread_, std::back_inserter(inputs_));
    sort_unique(inputs_);
    return std::move(inputs_);
  }

  void add(Kind kind, std::string name, std::string detail = {}) {
    roles_.emplace(role_of(name));
    unread_.push_back({kind, std::move(name), std::move(detail), {}});
  }

  /// Whether it follows from where an installation lies or from which tool made it, and decides nothing.
  bool is_incidental(const Access& access) const {
    if (access.kind == Access::Kind::Lookup && access.status.is_folder()) {
      const auto lies_below = [&](const Installation& each) {
        return each.top != access.path && is_within(each.top, access.path);
      };
      if (std::ranges::any_of(view_.installations().spellings(), lies_below)) {
        return true;
      }
    }
    const std::string path =
        access.kind == Access::Kind::Module ? join_path(access.path, access.detail) : access.path;
    if (contains(path, "/_distutils_hack")) {
      return !uses_distutils_;
    }
    return path.ends_with("/_virtualenv") || path.ends_with("/_virtualenv.py") || is_installers_note(path) ||
           (is_distutils_shim(path) && (path.ends_with("/_virtualenv.pth") || !uses_distutils_));
  }

  /// The search already depends on these folders. Naming them lets a miss say which version was there.
  void add_versions(const Access& search) {
    for (const std::string& entry : state_.module_entries(search.path, search.detail)) {
      if (entry.ends_with(".dist-info")) {
        add(Kind::File, state_.name_of(join_path(search.path, entry)));
      }
    }
  }

  void note_workspace_path(const std::string& file) {
    const std::string top = view_.installations().top_of(kWorkspaceRole);
    if (!top.empty() && status_of(file).is_file() && contains(try_read_file(file).value_or(""), top)) {
      roles_.emplace(kWorkspaceRole);
    }
  }

  /// A look in a folder of PATH is recorded by the program's name, so that the text of PATH does not
  /// matter. Says whether that covers the access.
  bool add_as_search(const Access& access) {
    const Strings& folders = view_.search_path();
    const size_t position = std::ranges::find(folders, parent_path(access.path)) - folders.begin();
    const std::string name(file_name(access.path));
    if (own_path_ || position == folders.size() || name == "." || name == "..") {
      return false;
    }
    const auto known = programs_.find(name);
    const HostState::Resolution resolution = known != programs_.end() ? known->second : state_.resolve(name);
    if (position >= resolution.folders_tried) {
      return false;
    }
    programs_.try_emplace(name, resolution);
    return true;
  }

  /// Two venvs have the same python and different packages. So if the step read anything else of a
  /// program's installation, equal bytes in another place are not the same program.
  bool read_beside(const std::string& program) const {
    const std::string prefix = join_path(parent_path(parent_path(program)), "x");
    const std::string_view inside = std::string_view(prefix).substr(0, prefix.size() - 1);
    for (auto path = used_.lower_bound(inside); path != used_.end() && path->starts_with(inside); ++path) {
      if (*path != parent_path(program)) {
        return true;
      }
    }
    return false;
  }

  const Trace& trace_;
  const HostView& view_;
  HostState state_;
  bool uses_distutils_;
  bool own_path_ = false;
  std::set<std::string> roles_;
  std::map<std::string, HostState::Resolution> programs_;
  std::set<std::string, std::less<>> used_;
  std::set<std::string> called_by_path_;
  ObservedInputs inputs_;
  ObservedInputs unread_;  ///< More of them, whose states are still to be taken.
};

}  // namespace

bool needs_exact_paths(const Action& action, const HostView& view) {
  std::string text = join(action.command.words, " ") + join(action.tools, " ");
  for (const Named<std::string>& variable : action.env) {
    text += variable.value;
  }
  for (const Named<Value>& param : action.params) {
    text += join(param.value.words(), " ");
  }
  return has_own_path(action) ||
         std::ranges::any_of(view.installations().spellings(), [&](const Installation& installation) {
           return installation.role != kWorkspaceRole && contains(text, installation.top);
         });
}

ObservedInputs discover_host_inputs(const Trace& trace, bool complete, const Action& action,
                                    const HostView& view, FileDigests& digests, Journal* portable_digests) {
  return Discovery(trace, view, digests, portable_digests).run(action, complete);
}

std::string changed_since_traced(const Trace& trace, int64_t started_ms, Sameness sameness,
                                 const HostView& view, FileDigests& digests) {
  HostState state(view, digests);
  const std::vector<const Access*> accesses = host_accesses(trace, view);
  std::vector<FileStatus> statuses(accesses.size());
  parallel_for(accesses.size(), 256, [&](size_t i) { statuses[i] = status_of(accesses[i]->path); });
  for (size_t i = 0; i < accesses.size(); ++i) {
    const Access* access = accesses[i];
    const FileStatus& now = statuses[i];
    const bool is_outside = !access->name.empty();
    if (now == access->status || (!is_outside && !view.shows(normal_path(access->path)))) {
      continue;
    }
    state.look_outside(is_outside);
    bool changed = false;
    if (access->kind == Access::Kind::Module && now.is_folder()) {
      changed = search_changed(*access, started_ms, state);
    } else if (access->kind == Access::Kind::Lookup && access->status.is_folder()) {
      changed = !now.is_folder();
    } else if (!access->status.exists()) {
      // A link may lead to something that exists here and is hidden from the step.
      changed = is_outside || view.shows(real_path(access->path));
    } else {
      changed = !is_unedited(*access, now, sameness, digests);
    }
    if (changed) {
      return access->path;
    }
  }
  return {};
}

}  // namespace mlbuild
