#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace mlbuild {

/// Describes independent measurements of one quantity. If any is not finite, neither is the mean.
struct Estimate {
  size_t count = 0;
  double mean = 0;
  double sd = 0;   ///< The sample's standard deviation. It is NaN for one value, as are the next two.
  double low = 0;  ///< Of the mean's 95% t interval.
  double high = 0;

  static Estimate of(std::span<const double> values);
};

/// NaN for no values.
double mean_of(std::span<const double> values);

/// The chance that Student's t is further from zero than `t`.
double two_sided_p(double t, double degrees_of_freedom);

enum class Standing { Unranked, Best, Tied, Worse };

/// Which mean is the best, and which are worse than chance would explain. A mean that is not finite, or
/// of one value, is unranked, as is one with no other to compare with. If all are samples of normal
/// distributions with one mean, any is called worse less than 5% of the time, whatever their number, sizes
/// and variances.
std::vector<Standing> rank_means(std::span<const Estimate> estimates, bool is_lower_better);

}  // namespace mlbuild
