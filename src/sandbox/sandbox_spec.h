#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/named_enum.h"
#include "base/path.h"
#include "base/text.h"
#include "environment/host/host_view.h"
#include "graph/command.h"
#include "os/fs/files.h"
#include "workspace/workspace_view.h"

namespace mlbuild {

enum class Isolation : uint8_t {
  Namespaces,
  Landlock,  ///< With copies in place of mounts.
  None,      ///< Copies alone, on a kernel with neither.
};

constexpr std::array<std::string_view, 3> value_names(Isolation /*isolation*/) {
  return {"namespaces", "landlock", "none"};
}

/// Where the other nodes of a step are.
enum class Peers : uint8_t { None, Here, Elsewhere };

/// Something to show a step. Without namespaces it stays where it is, and `target` is unused.
struct Mount {
  std::string source;
  std::string target;
  bool writable = false;

  /// If set, writes to the folder `source` go to this one instead, and overlayfs works in `overlay_work`.
  std::string overlay;
  std::string overlay_work;

  static auto fields(auto& self) {
    return std::tie(self.source, self.target, self.writable, self.overlay, self.overlay_work);
  }
};

/// A folder in which an observed step finds, on demand, what one of the host's has.
struct Mirror {
  enum class Kind : uint8_t {
    None,  ///< A hole in another mirror.
    Workspace,
    Host,
    WithoutDotFiles,  ///< Like Host, but for the entries at its top whose names start with a dot.
  };

  std::string place;
  Kind kind = Kind::None;
  std::string origin;        ///< Empty if the workspace is on another machine.
  std::string name;          ///< What inputs call the origin.
  bool is_in_place = false;  ///< The step can read the origin itself, and its uses only have to be noted.

  static auto fields(auto& self) {
    return std::tie(self.place, self.kind, self.origin, self.name, self.is_in_place);
  }
};

/// Whether a file in a mirror only stands for its original, to which the calls that read it are redirected.
inline bool is_placeholder(const FileStatus& status) {
  return status.mode == S_IFREG && status.size == 0;
}

/// Why a step was stopped: it could not be given what it would get by hand.
struct Refusal {
  enum class Kind : uint8_t {
    None,
    Hidden,     ///< The workspace has `path`, and the target does not show it.
    Made,       ///< `path` is in the place of an output that the input `detail` would bring.
    Changed,    ///< `path` is no longer as it was when the build began.
    Elsewhere,  ///< The lazy entry `path` is not on this machine.
    Variable,   ///< The caller has the variable `path`, and the step was not given it.
    OutOfReach,
    WritesOutside,
    ReadsInput,
    Git,  ///< See `unshown_git` in WorkspaceView.
  };

  Kind kind = Kind::None;
  std::string path;
  std::string detail;

  explicit operator bool() const { return kind != Kind::None; }
  static auto fields(auto& self) { return std::tie(self.kind, self.path, self.detail); }
};

/// All that the supervisor needs to run one step.
struct SandboxSpec {
  Isolation isolation = Isolation::Namespaces;
  std::string anchor;  ///< An empty folder to build the new root on.
  std::vector<HostFolder> host;
  std::vector<Mount> mounts;  ///< Applied in order.
  Strings devices;            ///< Beyond the usual few.
  bool network = false;
  bool is_in_network_namespace = false;  ///< Set by the spawner or the supervisor, once they know.

  Strings command;
  PlainCommand plain;  ///< If it has words, it does what `command` does, and is tried first.
  Strings environment;
  std::string working_folder;
  bool interactive = false;
  std::string watch_filter;  ///< Compiled; empty if the step is not watched.

  Strings own_folders;      ///< Accesses below these are not the host's, unless a host folder is nearer.
  Strings unwatched;        ///< Accesses below these are never the host's.
  Strings mounted_folders;  ///< Large sources and inputs, all of which the key covers.
  std::string output_tree;
  std::string watched_tree;  ///< With `may_read`, the root of its sources.
  std::string checkpoint;    ///< The checkpoint's folder, if the step has one.
  Strings scratch;           ///< How the paths in its scratch places start.

  /// Set for a trace that must outlast a kill: the journal of file digests. Each access is then written, with
  /// the digest of what it found, before the step goes on.
  std::string durable_digests;

  std::string image;  ///< A folder whose files stand in for the host's.
  Peers peers = Peers::None;
  bool notes_all_missing = false;  ///< The trace has every failed lookup, and not just enough for hints.

  std::string workspace;       ///< Its root on the host; empty if that is on another machine.
  std::string work_tree;       ///< Where the step finds it.
  std::string workspace_name;  ///< What inputs call it; empty if looking for a hidden file there is no fault.
  WorkspaceView view;
  std::vector<Mirror> mirrors;  ///< The innermost first.
  std::string outside;  ///< If set, the folder that backs the holes in `host`, which can then be written to.
  Strings withheld;     ///< The caller's variables that the step would get if it named them.
  bool refuses_input = false;                 ///< To read standard input stops the step.
  std::vector<Named<std::string>> git_files;  ///< As the job has them.

  /// Whether the step finds the workspace at its path on the host too.
  bool binds_workspace() const { return !outside.empty() && !workspace.empty(); }

  /// The step's folder, as the step sees it.
  std::string_view top() const { return parent_path(output_tree); }

  /// Whether a path is among the step's files, and in none of its scratch places.
  bool holds_work(const std::string& path) const {
    const bool is_own = is_within(path, top()) ||
                        (isolation == Isolation::Namespaces && is_within(path, "/tmp")) ||
                        (!outside.empty() && !is_within(path, "/dev") && !is_within(path, "/proc")) ||
                        (!checkpoint.empty() && is_within(path, checkpoint));
    return is_own && !scratch_holds(path);
  }

  bool scratch_holds(const std::string& path) const {
    return std::ranges::any_of(scratch, [&](const std::string& start) { return path.starts_with(start); });
  }

  bool has_own_network() const {
    return isolation == Isolation::Namespaces && !network && peers == Peers::None;
  }

  static auto fields(auto& self) {
    return std::tie(self.isolation, self.anchor, self.host, self.mounts, self.devices, self.network,
                    self.command, self.plain, self.environment, self.working_folder, self.interactive,
                    self.watch_filter, self.own_folders, self.unwatched, self.mounted_folders,
                    self.output_tree, self.watched_tree, self.checkpoint, self.durable_digests, self.image,
                    self.peers, self.scratch, self.notes_all_missing, self.workspace, self.work_tree,
                    self.workspace_name, self.view, self.mirrors, self.outside, self.withheld,
                    self.refuses_input, self.git_files, self.is_in_network_namespace);
  }
};

/// What all of a step's processes use.
struct ProcessUse {
  double cpu_seconds = 0;  ///< Since it started.
  uint64_t resident_bytes = 0;

  static auto fields(auto& self) { return std::tie(self.cpu_seconds, self.resident_bytes); }
};

/// The supervisor's message about a step, sent when the step and all its children are gone.
struct SandboxExit {
  std::string error;    ///< Why the step could not be run.
  bool denied = false;  ///< The kernel refuses this kind of isolation.
  int wait_status = 0;
  bool observed = false;
  uint64_t peak_memory = 0;
  bool supervisor_waits = false;  ///< The supervisor can run another step that has no network.
  bool overlay_denied = false;

  // The command lines of the background jobs that it gave up on, of those that crashed, and of the daemons.
  Strings idle_jobs;
  Strings failed_jobs;
  Strings ended_daemons;

  /// If set, the message only names the background jobs that the supervisor waits for, and another follows.
  Strings awaited_jobs;

  Refusal refusal;

  /// If set, the message only answers kMeasure, and another follows.
  std::optional<ProcessUse> use;

  bool is_last() const { return awaited_jobs.empty() && !use; }

  static auto fields(auto& self) {
    return std::tie(self.error, self.denied, self.wait_status, self.observed, self.peak_memory,
                    self.supervisor_waits, self.overlay_denied, self.idle_jobs, self.failed_jobs,
                    self.ended_daemons, self.awaited_jobs, self.refusal, self.use);
  }
};

/// What the supervisor may be told meanwhile. A closed channel means kKill.
constexpr std::string_view kTerminate = "terminate";
constexpr std::string_view kCtrlC = "Ctrl-C";
constexpr std::string_view kOverdue = "overdue";  ///< As kKill, unless the step got SIGINT.
constexpr std::string_view kKill = "kill";
constexpr std::string_view kMeasure = "measure";

}  // namespace mlbuild
