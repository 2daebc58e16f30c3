#include <mutex>
#include <utility>

#include "lineage/lineage.h"
#include "lineage/recorder.h"

namespace mlbuild {

class Baselines::Reader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {}

  std::optional<Baseline> of(const std::string& label) {
    const std::lock_guard lock(mutex_);
    try {
      // Opened at the first question, which a build that runs nothing never asks.
      if (!std::exchange(opened_, true)) {
        lineage_ = Lineage::open(path_);
      }
      return lineage_ ? read(label) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

 private:
  std::optional<Baseline> read(const std::string& label) {
    const sqlite::Transaction snapshot = lineage_->snapshot();
    const std::optional<RunNumber> last = lineage_->last_run(label);
    const std::optional<RunNumber> present = lineage_->present_run(label);
    if (!last && !present) {
      return std::nullopt;
    }
    const std::string status = last ? lineage_->status(*last) : "done";
    return Baseline{lineage_->manifest(present ? *present : *last),
                    status != "done" && status != "running" && status != "queued"};
  }

  const std::string path_;
  std::mutex mutex_;
  bool opened_ = false;
  std::optional<Lineage> lineage_;
};

Baselines::Baselines(const std::string& database) : reader_(std::make_unique<Reader>(database)) {}

Baselines::~Baselines() = default;

std::optional<Baseline> Baselines::of(const std::string& label) {
  return reader_->of(label);
}

}  // namespace mlbuild
