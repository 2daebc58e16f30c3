#pragma once

#include <mutex>
#include <optional>

#include "engine/context.h"

namespace mlbuild {

struct Hit {
  Result result;
  Strings notes;  ///< What had to be put back.
};

/// Finds the result that an action would give, and says why when there is none. Thread-safe.
class Cache {
 public:
  explicit Cache(BuildContext& context) : context_(context) {}

  /// A hit's outputs are in mlbuild-out, unless this is a dry run. With the key's lock held, a result
  /// that cannot be served is also removed, and `damaged` says so.
  std::optional<Hit> find(const Action& action, bool holds_lock, bool& damaged);

  /// Why `find` gave nothing: every difference from what the target was before.
  /// If `needs_cause`, there is at least one reason.
  Strings explain_miss(const Action& action, bool damaged, bool needs_cause);

  /// Whether a result holds on this host.
  bool holds(const Result& result);

  /// Puts a result that was made under another label in a target's folder, unless it is there.
  void adopt(const Target& target, const Result& result);

  /// Tells the store which results this build used.
  void note_uses();

 private:
  bool can_serve(const Result& result, const Target& target);
  bool place(const Target& target, const RunRecord& record);
  RunDetails details_of(const RunRecord& record);

  BuildContext& context_;
  std::mutex mutex_;
  std::vector<ActionKey> used_;
};

}  // namespace mlbuild
