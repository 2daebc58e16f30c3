#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "environment/host/access.h"
#include "sandbox/sandbox_spec.h"
#include "sandbox/tracing/host_root.h"

namespace mlbuild {

/// What a call is about to do with a path. From `Create` on, it writes.
enum class Intent : uint8_t { Status, Read, Run, Create, Remove, Overwrite, Modify, Move };

/// Fills in an observed step's mirrors while its calls wait. A folder is made when the step reaches it, and a
/// file gets a placeholder. Only a file that the step runs or changes is copied, so no write reaches an
/// original.
///
/// A link of the workspace is the same link in the step. If it leads out, what is read through it counts by
/// its path in the workspace, and the first write through it puts a placeholder or folder in its place.
class Mirrors {
 public:
  /// `refuse` is told of a call that cannot be given what it would get by hand.
  Mirrors(const SandboxSpec& spec, const HostRoot& host, std::function<void(const Access&)> write,
          std::function<void(Refusal)> refuse)
      : spec_(spec), host_(host), write_(std::move(write)), refuse_(std::move(refuse)) {}

  struct Reached {
    std::string path;              ///< With no link, and by the workspace's place in the step.
    bool is_outside = false;       ///< In a mirror of the host. Its use is in the trace already.
    bool is_by_real_path = false;  ///< It was named by the workspace's path on the host.
    Descriptor original;           ///< Set if a placeholder is there.
    bool is_linked = false;        ///< `path` goes through a link that leads out of the workspace.
    Strings links;                 ///< Paths of which it matters whether they are links, and to where.
  };

  struct Call {
    Intent intent = Intent::Status;
    bool follows = true;      ///< A link at the end of the path.
    bool counts_git = false;  ///< What it reads in a .git is an input.
    bool lists = true;        ///< To read a folder is to list it.
    std::string module;       ///< Python searches the folder for this.
  };

  /// Puts in place what a call needs of an absolute path.
  Reached reach(const std::string& path, const Call& call);

  /// An absolute path by its place in the workspace, if it goes through a link that leads out; else empty.
  std::string linked_path(const std::string& path) {
    return leading_out_.empty() ? "" : walk(path, {}).linked_path;
  }

  /// Where the host has what the step looks for at a normal path; empty if that is in no mirror.
  std::string origin_of(const std::string& path) const;

  /// Whether a normal path is the step's own or in a mirror, rather than in a folder that the host shows.
  bool concerns(const std::string& path) const {
    return is_within(path, spec_.top()) || mirror_of(path) != nullptr;
  }

 private:
  enum class State : uint8_t { Absent, Provided, Own };

  struct Walk {
    std::string end;
    FileStatus status{.mode = S_IFDIR};
    std::string linked_path;
    bool is_by_real_path = false;
    std::vector<std::pair<std::string, std::string>> links;  ///< Each with the whole path from it on.
  };

  Walk walk(const std::string& path, const Call& call);
  const Mirror* mirror_of(const std::string& path) const;
  bool is_installed(const std::string& path) const;
  bool shows(const Mirror& mirror, const std::string& below) const;
  FileStatus provide(const std::string& path);
  FileStatus make(const std::string& path, const Mirror& mirror);
  bool copy_workspace_link(const std::string& path);
  void fill(const std::string& folder);
  void copy_up(const std::string& path, bool is_emptied);
  bool stands_for_original(const std::string& path, const FileStatus& status) const;
  void prepare(const std::string& path, const FileStatus& status, Intent intent);
  void check_workspace(const Reached& reached, const FileStatus& status, const Call& call);
  void note_outside(const std::string& path, const Mirror& mirror, const Call& call);

  const SandboxSpec& spec_;
  const HostRoot& host_;
  std::function<void(const Access&)> write_;
  std::function<void(Refusal)> refuse_;
  std::unordered_map<std::string, State> states_;  ///< So that what the step removes does not come back.
  std::unordered_set<std::string> filled_;
  std::unordered_map<std::string, std::string> leading_out_;  ///< The texts of such links, by their paths.
};

}  // namespace mlbuild
