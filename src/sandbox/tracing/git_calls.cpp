#include "sandbox/tracing/git_calls.h"

#include "base/path.h"
#include "base/text.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

GitCalls::Use use_in(const std::vector<std::string_view>& words) {
  static const Strings kAboutState{"rev-parse",    "rev-list", "describe", "status",     "branch",
                                   "symbolic-ref", "name-rev", "diff",     "diff-index", "diff-files",
                                   "log",          "show",     "show-ref", "config",     "remote",
                                   "cat-file",     "version"};
  if (words.empty() || file_name(words[0]) != "git") {
    return GitCalls::Use::None;
  }
  size_t at = 1;
  while (at < words.size() && words[at].starts_with('-')) {
    at += words[at] == "-C" || words[at] == "-c" ? 2 : 1;
  }
  const std::string_view verb = at < words.size() ? words[at] : "version";
  const auto names_a_file = [](std::string_view word) {
    return !word.starts_with('-') && contains(word, ":");
  };
  const bool prints_a_file =
      (verb == "show" || verb == "cat-file") && std::ranges::any_of(words, names_a_file);
  const bool is_about_state = contains(kAboutState, verb) && std::ranges::count(words, "--no-index") == 0;
  return is_about_state && !prints_a_file ? GitCalls::Use::State : GitCalls::Use::Files;
}

std::string command_line_of(uint32_t thread) {
  return try_read_file("/proc/" + std::to_string(thread) + "/cmdline").value_or("");
}

}  // namespace

void GitCalls::note_start(const std::string& program, uint32_t process) {
  has_started_ = has_started_ || file_name(program) == "git";
  uses_.erase(process);
}

void GitCalls::note_import(std::string_view module) {
  has_gitpython_ = has_gitpython_ || module == "git";
  has_wandb_ = has_wandb_ || module == "wandb";
}

/// GitPython raises an error, which trackers such as MLflow expect. W&B asks git for the repository's top
/// even when it is told to leave git alone.
bool GitCalls::needs_repository(uint32_t thread) {
  if (use_of(thread) == Use::None) {
    return !has_gitpython_;
  }
  return !has_wandb_ || !contains(command_line_of(thread), "--show-toplevel");
}

GitCalls::Use GitCalls::use_of(uint32_t thread) {
  if (!has_started_ || thread == 0) {
    return Use::None;
  }
  const auto [known, is_new] = uses_.try_emplace(thread);
  if (is_new) {
    const std::string line = command_line_of(thread);
    known->second = use_in(split(line, '\0'));
  }
  return known->second;
}

std::optional<Descriptor> file_for_git(const std::string& origin, bool follows, GitCalls::Use use,
                                       const SandboxSpec& spec, const HostRoot& host) {
  // Libraries such as GitPython read these without running git.
  if (const Named<std::string>* frozen = find_named(spec.git_files, origin);
      frozen != nullptr && use != GitCalls::Use::Files) {
    return host.find(frozen->value);
  }
  if (origin.empty() || use != GitCalls::Use::State) {
    return std::nullopt;
  }
  Descriptor original = host.find(origin, follows);
  const bool is_edited = !original || status_of(original).changed_ns > spec.view.frozen_ns;
  if (is_edited && is_within(origin, spec.workspace) && !contains(origin + "/", "/.git/")) {
    const std::string below(path_below(origin, spec.workspace));
    Descriptor copy = try_open(join_path(spec.work_tree, below), O_PATH | O_NOFOLLOW);
    if (copy && status_of(copy).is_file() && spec.view.lazy_top(below) == nullptr) {
      return copy;
    }
  }
  return original;
}

}  // namespace mlbuild
