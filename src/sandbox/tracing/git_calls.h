#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "sandbox/sandbox_spec.h"
#include "sandbox/tracing/host_root.h"

namespace mlbuild {

/// Tells what a step's processes want of git.
class GitCalls {
 public:
  enum class Use : uint8_t {
    None,   ///< The process is not git.
    State,  ///< It asks for the commit, the branch or the changes. Those are in the lineage, and never count.
    Files,  ///< Anything else, which may decide what the step makes.
  };

  void note_start(const std::string& program, uint32_t process);
  Use use_of(uint32_t thread);

  void note_import(std::string_view module);

  /// Whether a thread that finds no repository may go on to another answer.
  bool needs_repository(uint32_t thread);

 private:
  bool has_gitpython_ = false;
  bool has_wandb_ = false;
  bool has_started_ = false;
  std::unordered_map<uint32_t, Use> uses_;
};

/// What is given for the host's path `origin` to a process that asks for the repository's state: the file as
/// it was when the build began. Nothing if the call is an ordinary use of the path.
std::optional<Descriptor> file_for_git(const std::string& origin, bool follows, GitCalls::Use use,
                                       const SandboxSpec& spec, const HostRoot& host);

}  // namespace mlbuild
