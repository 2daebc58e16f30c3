#include "data/split.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace mlbuild::trainer {

Rows all_rows(int64_t count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

uint64_t derive_seed(uint64_t seed, uint64_t stream) {
  std::seed_seq sequence{seed, seed >> 32, stream, stream >> 32};
  return std::mt19937_64(sequence)();
}

void shuffle(Rows& rows, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (size_t left = rows.size(); left > 1; --left) {
    std::swap(rows[left - 1], rows[random() % left]);
  }
}

Split stratified_split(const std::vector<int64_t>& groups, double fraction, uint64_t seed) {
  std::map<int64_t, Rows> members;
  for (size_t row = 0; row < groups.size(); ++row) {
    members[groups[row]].push_back(static_cast<int64_t>(row));
  }
  Split split;
  int64_t seen = 0;
  for (auto& [group, rows] : members) {
    shuffle(rows, derive_seed(seed, group));
    // Rounding the running total, not each group's share, keeps many small groups from all rounding down.
    seen += std::ssize(rows);
    const int64_t owed = std::llround(static_cast<double>(seen) * fraction) - std::ssize(split.held_out);
    const auto boundary = rows.begin() + std::clamp<int64_t>(owed, 0, std::ssize(rows) - 1);
    split.held_out.insert(split.held_out.end(), rows.begin(), boundary);
    split.kept.insert(split.kept.end(), boundary, rows.end());
  }
  std::ranges::sort(split.kept);
  std::ranges::sort(split.held_out);
  return split;
}

}  // namespace mlbuild::trainer
