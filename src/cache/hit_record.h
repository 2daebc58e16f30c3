#pragma once

#include <functional>
#include <unordered_map>

#include "action/run_record.h"
#include "evidence/recorded_read.h"

namespace mlbuild {

/// What only the report of a hit needs.
struct HitDetails {
  Result result;
  Strings reasons;
  std::vector<Named<Value>> chosen;
  bool is_placed = true;

  static auto fields(auto& self) { return std::tie(self.result, self.reasons, self.chosen, self.is_placed); }
};

/// A hit that a later build may take without reading the target's declaration.
struct RememberedHit {
  Label label;
  std::string details;  ///< Encoded, since most builds never look at them.
  std::string run;
  ActionKey storage_key;
  double saved_seconds = 0;
  double saved_money = 0;
  bool has_reasons = false;
  int64_t expires_ns = 0;
  std::vector<uint32_t> reads;  ///< Indexes in its record, as are these:
  std::vector<uint32_t> needs;  ///< The hits of its dependencies and trials.

  static auto fields(auto& self) {
    return std::tie(self.label, self.details, self.run, self.storage_key, self.saved_seconds,
                    self.saved_money, self.has_reasons, self.expires_ns, self.reads, self.needs);
  }
};

/// One package or label of a request, all of whose targets were hits.
struct RememberedPattern {
  Pattern pattern;
  std::vector<uint32_t> reads;  ///< Which targets it asks for follows from these.
  std::vector<uint32_t> needs;  ///< Their hits.
  Strings template_packages;    ///< Of its sweeps.

  static auto fields(auto& self) {
    return std::tie(self.pattern, self.reads, self.needs, self.template_packages);
  }
};

/// The hits of one request, with all that they rest on. A hit holds while its recorded reads do, and the hits
/// that it needs.
class HitRecord {
 public:
  using Check = std::function<bool(const RecordedRead&)>;

  /// Empty if the file is missing, damaged, or from other circumstances.
  static HitRecord read(const std::string& file, const Digest& circumstances);

  /// Leaves out what no pattern needs.
  void write(const std::string& file) &&;

  /// Drops what no longer holds. Each recorded read is checked once, and a costly one only for hits that have
  /// passed the others. Both functions are called from several threads.
  void verify(const Check& holds, const std::function<bool(const RememberedHit&)>& is_current);

  /// With the hits and patterns that need them.
  void drop(const std::vector<uint32_t>& hits);

  /// Null if it is not there, or was dropped.
  const RememberedPattern* find(const Pattern& pattern) const;

  /// The hits that these need, directly or not, and they themselves.
  std::vector<uint32_t> closure(const std::vector<uint32_t>& hits) const;

  const RecordedReads& reads() const { return reads_; }
  size_t size() const { return hits_.size(); }
  const RememberedHit& hit(uint32_t index) const { return hits_[index]; }

  std::vector<uint32_t> add(const RecordedReads& reads);
  uint32_t add(RememberedHit hit);
  void add(RememberedPattern pattern);

  /// By label, the hits that hold.
  std::unordered_map<std::string, uint32_t> index() const;

  static auto fields(auto& self) {
    return std::tie(self.circumstances_, self.reads_, self.hits_, self.patterns_);
  }

 private:
  void verify_kinds(RecordedRead::Kind first, RecordedRead::Kind last, const Check& holds);

  Digest circumstances_;
  RecordedReads reads_;
  std::vector<RememberedHit> hits_;
  std::vector<RememberedPattern> patterns_;  ///< Sorted.

  std::vector<bool> dropped_;                        ///< For each hit.
  std::unordered_map<Digest, uint32_t> read_index_;  ///< Filled at the first `add`.
};

}  // namespace mlbuild
