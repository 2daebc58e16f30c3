#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/encoding.h"
#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {

/// Something that a step was seen to do. A trace is a sequence of these, encoded one after another.
struct Access {
  enum class Kind : uint8_t {
    Lookup,         ///< The step opened, ran or asked about a host path.
    Listing,        ///< `process` read the names in a host folder.
    Module,         ///< Python searched the folder `path` for `detail`.
    PythonStarted,  ///< The listings so far of `process` were Python's, which reports its searches instead.
    Missing,        ///< The step looked in vain for a path among its own files.
    Network,        ///< The step used the network, as `detail` says: see network_use_of.
    Tree,           ///< The step moved a folder of the workspace, with all that is in it.
    Variable,  ///< Python asked for the variable `detail`: in vain or, `in_workspace`, so that it counts.
    Presence,  ///< The step learnt only what kind of thing, if any, is at a workspace path.
    Code,      ///< The step used `detail` of a Python file of the workspace: see CodeUse.
    Provided,  ///< The step found a file or folder of the workspace that is shown lazily.
    Copied,    ///< mlbuild put this copy or link in one of the step's mirrors.
    WorkspacePath,  ///< The step reached one of the workspace's files by its path on the host.
    Sought,  ///< On a cluster, the step looked in vain for `path` from the root; to list it, if it ends in
             ///< `/`.
    UvRun,   ///< The command line `detail`, a `uv run`, took its venv in the folder `path` from the root.
  };

  Kind kind = Kind::Lookup;
  std::string path;
  std::string detail;
  FileStatus status;     ///< Of `path`, at that moment.
  uint32_t process = 0;  ///< Numbers each start of a program, since exec keeps a process's id.
  /// At that moment too: of a file's bytes, of a Listing, or of the encoded entries that a Module search
  /// concerns. Zero if it was not taken.
  Digest content = Digest();
  bool in_workspace = false;  ///< `path` is then from the root of the step's sources, and there is no status.
  std::string name;  ///< Set for a path outside the folders that every step sees: see `outside_name`.

  static auto fields(auto& self) {
    return std::tie(self.kind, self.path, self.detail, self.status, self.process, self.content,
                    self.in_workspace, self.name);
  }
};

/// The `detail` of a Lookup in the workspace by which a step read a file, or wrote on top of it.
constexpr std::string_view kBytesUsed = "bytes";

/// The `detail` of a Lookup outside by which a step made a file or folder there.
constexpr std::string_view kMade = "made";

/// How an input names a path outside the folders that every step sees. The path may start with `~/`, or with
/// `//` for the workspace's top.
constexpr std::string_view kOutside = "host:";
inline std::string outside_name(std::string_view path) {
  return std::string(kOutside).append(path);
}

/// Where this machine has a path that an input names so. `top` is the workspace's.
inline std::string outside_path(std::string_view name, const std::string& top, const std::string& home) {
  const std::string_view path = name.substr(kOutside.size());
  return path.starts_with('~')    ? home + std::string(path.substr(1))
         : path.starts_with("//") ? join_path(top, path.substr(2))
                                  : std::string(path);
}

using Trace = std::vector<Access>;

/// Leaves out a last entry that was cut short: the step was held until it was whole, so it never acted on it.
inline Trace decode_trace(std::string_view bytes) {
  Trace trace;
  for (Decoder decoder(bytes); !decoder.at_end();) {
    Access access;
    decoder.get(access);
    if (!decoder.ok()) {
      break;
    }
    trace.push_back(std::move(access));
  }
  return trace;
}

}  // namespace mlbuild
