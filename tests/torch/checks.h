#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "data/array.h"
#include "step/error.h"
#include "support/catch.h"

namespace mlbuild::test {

/// The message of the trainer's error that `work` throws.
template <typename Work>
std::string failure_of(const Work& work) {
  try {
    work();
  } catch (const trainer::Error& error) {
    return error.what();
  }
  return "(no error)";
}

/// The largest difference between two arrays of the same shape; infinite if either has a NaN.
template <typename T = float>
double largest_difference(const trainer::Array& left, const trainer::Array& right) {
  REQUIRE(left.shape == right.shape);
  double largest = 0;
  for (int64_t index = 0; index < trainer::element_count(left.shape); ++index) {
    const double difference = std::abs(static_cast<double>(left.data<T>()[index]) - right.data<T>()[index]);
    largest = std::max(largest, std::isnan(difference) ? HUGE_VAL : difference);
  }
  return largest;
}

}  // namespace mlbuild::test
