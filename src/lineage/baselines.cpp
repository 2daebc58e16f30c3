#include <algorithm>
#include <utility>

#include "lineage/recorder.h"

namespace mlbuild {

template <class T>
T Baselines::read(const std::function<T(Lineage&)>& query) {
  const std::lock_guard lock(mutex_);
  try {
    if (!std::exchange(opened_, true)) {
      lineage_ = Lineage::open(path_);
    }
    return lineage_ ? query(*lineage_) : T();
  } catch (const Error&) {
    return T();
  }
}

std::optional<Baseline> Baselines::of(const std::string& label) {
  return read<std::optional<Baseline>>([&](Lineage& lineage) -> std::optional<Baseline> {
    const sqlite::Transaction snapshot = lineage.snapshot();
    const std::optional<RunNumber> last = lineage.last_run_here(label);
    const std::optional<RunNumber> present = lineage.present_run(label);
    if (!last && !present) {
      return std::nullopt;
    }
    const RunStatus status = last ? lineage.status(*last) : RunStatus::Done;
    return Baseline{lineage.manifest(present ? *present : *last),
                    status != RunStatus::Done && !is_under_way(status)};
  });
}

std::string Baselines::placed_run(const std::string& label) {
  constexpr size_t kMostSingleQueries = 100;
  return read<std::string>([&](Lineage& lineage) {
    sqlite::Database& database = lineage.database();
    if (++questions_ <= kMostSingleQueries) {
      return database.value<std::string>("SELECT run FROM placement WHERE label = ?", {label}).value_or("");
    }
    if (questions_ == kMostSingleQueries + 1) {
      placed_ = database.query("SELECT label, run FROM placement ORDER BY label")
                    .all(&Placement::first, &Placement::second);
    }
    const auto found = std::ranges::lower_bound(placed_, label, {}, &Placement::first);
    return found != placed_.end() && found->first == label ? found->second : "";
  });
}

ObservedInputs Baselines::observed_inputs(const Digest& set) {
  return read<ObservedInputs>([&](Lineage& lineage) { return lineage.host_inputs(set); });
}

}  // namespace mlbuild
