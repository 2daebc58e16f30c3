#pragma once

#include <mutex>
#include <optional>

#include "engine/context.h"

namespace mlbuild {

struct Hit {
  Result result;
  Strings notes;  ///< What had to be put back.
  bool is_placed = true;
};

/// The shared cache could not supply the files of a result that was taken as a hit.
class SupplyFailed : public Error {
 public:
  explicit SupplyFailed(const std::string& label)
      : Error(Kind::Failure, "the shared cache cannot supply the outputs of " + label) {}
};

/// Finds the result that an action would give, and says why when there is none. Thread-safe.
class Cache {
 public:
  explicit Cache(BuildContext& context) : context_(context) {}

  /// A hit's outputs are in mlbuild-out, unless this is a dry run. With the key's lock held, a result
  /// that cannot be served is also removed, and `damaged` says so.
  std::optional<Hit> find(const Action& action, bool holds_lock, bool& damaged);

  /// The same in the shared cache, with the key's lock held unless this is a dry run. The files of a target
  /// that was not asked for, and has none in mlbuild-out, stay there until a step needs them.
  std::optional<Hit> find_shared(const Action& action);

  /// Why `find` gave nothing: every difference from what the target was before.
  /// If `needs_cause`, there is at least one reason.
  Strings explain_miss(const Action& action, bool damaged, bool needs_cause);

  /// Whether a result holds on the machine that would run the action.
  bool holds(const Result& result, const Action& action);

  /// Puts a result that was made under another label in a target's folder, unless it is there.
  void adopt(const Target& target, const Result& result);

  /// Tells the store which results this build used.
  void note_uses();

 private:
  Host::Verdict judge(const Result& result, const Action& action);
  bool is_watched(const Action& action);
  bool can_serve(const Result& result, const Action& action);
  bool place(const Target& target, const RunRecord& record);
  void confirm_placed(const Action& action, const Result& result);
  RunDetails details_of(const Target& target, const RunRecord& record);

  BuildContext& context_;
  std::mutex mutex_;
  std::vector<ActionKey> used_;
};

}  // namespace mlbuild
