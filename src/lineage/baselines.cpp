#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "lineage/lineage.h"
#include "lineage/recorder.h"

namespace mlbuild {

class Baselines::Reader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {}

  std::optional<Baseline> of(const std::string& label) {
    const std::lock_guard lock(mutex_);
    try {
      return open() ? read(label) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::string placed_run(const std::string& label) {
    constexpr size_t kMostSingleQueries = 100;
    const std::lock_guard lock(mutex_);
    try {
      if (++questions_ <= kMostSingleQueries && open()) {
        return lineage_->database()
            .value<std::string>("SELECT run FROM placement WHERE label = ?", {label})
            .value_or("");
      }
      if (questions_ == kMostSingleQueries + 1 && open()) {
        sqlite::Rows rows = lineage_->database().query("SELECT label, run FROM placement ORDER BY label");
        for (std::string placed, run; rows.next(placed, run);) {
          placed_.emplace_back(std::move(placed), std::move(run));
        }
      }
    } catch (const Error&) {
      return {};
    }
    const auto found = std::ranges::lower_bound(placed_, label, {}, &Placement::first);
    return found != placed_.end() && found->first == label ? found->second : "";
  }

  ObservedInputs observed_inputs(const Digest& set) {
    const std::lock_guard lock(mutex_);
    try {
      return open() ? lineage_->host_inputs(set) : ObservedInputs();
    } catch (const Error&) {
      return {};
    }
  }

 private:
  using Placement = std::pair<std::string, std::string>;  ///< A label and its run.

  bool open() {
    if (!std::exchange(opened_, true)) {
      lineage_ = Lineage::open(path_);
    }
    return lineage_.has_value();
  }

  std::optional<Baseline> read(const std::string& label) {
    const sqlite::Transaction snapshot = lineage_->snapshot();
    const std::optional<RunNumber> last = lineage_->last_run(label);
    const std::optional<RunNumber> present = lineage_->present_run(label);
    if (!last && !present) {
      return std::nullopt;
    }
    const RunStatus status = last ? lineage_->status(*last) : RunStatus::Done;
    return Baseline{lineage_->manifest(present ? *present : *last),
                    status != RunStatus::Done && !is_under_way(status)};
  }

  const std::string path_;
  std::mutex mutex_;
  bool opened_ = false;
  size_t questions_ = 0;
  std::vector<Placement> placed_;  ///< Sorted.
  std::optional<Lineage> lineage_;
};

Baselines::Baselines(const std::string& database) : reader_(std::make_unique<Reader>(database)) {}

Baselines::~Baselines() = default;

ObservedInputs Baselines::observed_inputs(const Digest& set) {
  return reader_->observed_inputs(set);
}

std::string Baselines::placed_run(const std::string& label) {
  return reader_->placed_run(label);
}

std::optional<Baseline> Baselines::of(const std::string& label) {
  return reader_->of(label);
}

}  // namespace mlbuild
