#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

// What workspace.toml says about things beyond this machine.
namespace mlbuild {

struct CacheSettings {
  std::optional<uint64_t> max_size;
  std::string remote;  ///< The shared cache's URL; empty for none.
  bool read_only = false;
  std::string project;  ///< Keeps apart the runs of projects that use one cache.
};

/// What goes to mlbuild-out, and how.
struct OutputSettings {
  bool only_requested = false;
  uint64_t link_above = UINT64_MAX;  ///< A larger file is a read-only hard link into the store.
};

struct SshHost {
  std::string name;
  int slots = 1;
};

struct ExecutorSettings {
  enum class Kind { Local, Slurm, Ssh, Kubernetes };

  std::string name;
  Kind kind = Kind::Local;
  double price_per_hour = 0;
  std::string setup;   ///< Shell lines that come before mlbuild on the remote side.
  std::string folder;  ///< Where the remote side keeps its store and jobs; empty for the default.
  uint64_t max_size = uint64_t{50} << 30;

  Strings sbatch_flags;
  std::string partition;
  std::string gpu_type;
  int min_gpus = 0;
  double check_timeout = 1800;  ///< The seconds that the job which checks host inputs may wait to start.
  int max_jobs = 100;

  std::string context;
  std::string kubernetes_namespace;
  std::string image;       ///< For steps that have none.
  std::string pod = "{}";  ///< JSON, to merge into each pod's spec.

  std::vector<SshHost> hosts;
  Strings ssh{"ssh"};
  std::string program;  ///< Empty for the one on the host's PATH, or else a copy of this one.
  std::string start;
  std::string stop;
};

struct NotifySettings {
  std::string command;
  std::string webhook;  ///< A URL, or `$NAME` for a variable that holds one.
  bool only_failures = false;
  double after_seconds = 0;
};

}  // namespace mlbuild
