#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "action/observed_input.h"
#include "base/text.h"
#include "environment/host/access.h"
#include "sandbox/tracing/mirrors.h"

namespace mlbuild {

/// The part of a trace that is about the snapshot of the workspace. It notes which paths the step used; how
/// they were is known from the snapshot's listing. Paths are absolute, as the step spelled them.
class WorkspaceTrace {
 public:
  WorkspaceTrace(std::string root, Mirrors& mirrors, std::function<void(const Access&)> write)
      : root_(std::move(root)), mirrors_(mirrors), write_(std::move(write)) {}

  /// Notes whether a path, which has no link before its end, is a link, and to where.
  void use_link(const std::string& path) { note(path, Access::Kind::Presence, 0, std::string(kAsLink)); }

  /// With a Listing or a Tree, the path is looked up too.
  void use(const std::string& path, Access::Kind kind, uint32_t program = 0, const std::string& detail = {});

  /// The step makes, removes or alters what is there, so the folder above matters too.
  void change(const std::string& path, Access::Kind kind);

  /// The step writes the file anew, so what it reads there later is its own.
  void overwrite(const std::string& path);

  /// While a thread overlooks a file, its uses of it are the hook's to report.
  void overlook(const std::string& path, uint32_t thread, bool begins);
  bool overlooks(const std::string& path, uint32_t thread);
  void forget(uint32_t thread) { overlooked_.erase(thread); }

 private:
  /// Where a path leads, whether or not something is there.
  std::string resolve(const std::string& path, int links);
  void note(const std::string& reached, Access::Kind kind, uint32_t program = 0,
            const std::string& detail = {});

  std::string root_;
  Mirrors& mirrors_;
  std::function<void(const Access&)> write_;
  std::unordered_set<std::string> overwritten_;
  std::unordered_map<uint32_t, Strings> overlooked_;
};

}  // namespace mlbuild
