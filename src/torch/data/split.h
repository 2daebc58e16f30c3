#pragma once

#include <cstdint>
#include <vector>

namespace mlbuild::trainer {

/// Indices of samples.
using Rows = std::vector<int64_t>;

Rows all_rows(int64_t count);

/// An independent seed for each `stream` of one `seed`.
uint64_t derive_seed(uint64_t seed, uint64_t stream);

/// Shuffles alike with every standard library, which `std::shuffle` does not.
void shuffle(Rows& rows, uint64_t seed);

/// Rows in two parts, each in ascending order.
struct Split {
  Rows kept;
  Rows held_out;
};

/// Holds out `fraction` of the rows, in the same share from each group, as nearly as whole rows allow.
/// `groups` has each row's group, counted from 0. Every group keeps at least one row.
Split stratified_split(const std::vector<int64_t>& groups, double fraction, uint64_t seed);

}  // namespace mlbuild::trainer
