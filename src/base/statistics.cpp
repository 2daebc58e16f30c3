#include "base/statistics.h"

#include <algorithm>
#include <cmath>

namespace mlbuild {
namespace {

/// Half of the 5% that is promised, as Welch's test is only approximate for small samples.
constexpr double kSignificance = 0.025;

/// The regularized incomplete beta function, by its hypergeometric series (DLMF 8.17.8).
double incomplete_beta(double a, double b, double x) {
  double sum = 0;
  double term = 1;
  for (int n = 0; term > sum * 1e-17; ++n) {
    sum += term;
    term *= x * (a + b + n) / (a + 1 + n);
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  return std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) * sum / a;
}

/// The t that 5% of the distribution is further from zero than.
double critical_t(double degrees_of_freedom) {
  double low = 1.9;
  double high = 13;
  while (high - low > 1e-12) {
    const double middle = (low + high) / 2;
    (two_sided_p(middle, degrees_of_freedom) > 0.05 ? low : high) = middle;
  }
  return low;
}

/// Welch's test. Its degrees of freedom are too many for samples of two, or of unequal sizes, so those get
/// the smaller sample's, which is always safe.
double p_of_difference(const Estimate& a, const Estimate& b) {
  if (a.count < 2 || b.count < 2 || a.mean == b.mean) {
    return 1;
  }
  const double variance_a = a.sd * a.sd / static_cast<double>(a.count);
  const double variance_b = b.sd * b.sd / static_cast<double>(b.count);
  const double variance = variance_a + variance_b;
  if (variance == 0) {
    return 0;
  }
  auto freedom = static_cast<double>(std::min(a.count, b.count) - 1);
  if (a.count == b.count && a.count > 2) {
    freedom /= std::pow(variance_a / variance, 2) + std::pow(variance_b / variance, 2);
  }
  return two_sided_p((a.mean - b.mean) / std::sqrt(variance), freedom);
}

}  // namespace

double mean_of(std::span<const double> values) {
  // Measured from the first, so that equal values give exactly that value.
  const double origin = !values.empty() && std::isfinite(values[0]) ? values[0] : 0;
  double sum = 0;
  for (const double value : values) {
    sum += value - origin;
  }
  return origin + sum / static_cast<double>(values.size());
}

Estimate Estimate::of(std::span<const double> values) {
  const double mean = mean_of(values);
  if (values.size() < 2) {
    return {values.size(), mean, NAN, NAN, NAN};
  }
  double squares = 0;
  for (const double value : values) {
    squares += (value - mean) * (value - mean);
  }
  const auto count = static_cast<double>(values.size());
  const double sd = std::sqrt(squares / (count - 1));
  const double margin = critical_t(count - 1) * sd / std::sqrt(count);
  return {values.size(), mean, sd, mean - margin, mean + margin};
}

double two_sided_p(double t, double degrees_of_freedom) {
  const double square = t * t;
  const double whole = degrees_of_freedom + square;
  // Each series is slow where its argument is near 1.
  return square < 1 ? 1 - incomplete_beta(0.5, degrees_of_freedom / 2, square / whole)
                    : incomplete_beta(degrees_of_freedom / 2, 0.5, degrees_of_freedom / whole);
}

std::vector<Standing> rank_means(std::span<const Estimate> estimates, bool is_lower_better) {
  const auto is_ranked = [](const Estimate& estimate) {
    return std::isfinite(estimate.mean) && estimate.count > 1;
  };
  const Estimate* best = nullptr;
  double ranked = 0;
  for (const Estimate& estimate : estimates) {
    if (is_ranked(estimate)) {
      ++ranked;
      if (best == nullptr || (is_lower_better ? estimate.mean < best->mean : estimate.mean > best->mean)) {
        best = &estimate;
      }
    }
  }
  // Bonferroni's correction is for all pairs, as any of them might have held the best.
  const double pairs = ranked * (ranked - 1) / 2;
  std::vector<Standing> standings;
  standings.reserve(estimates.size());
  for (const Estimate& estimate : estimates) {
    if (ranked < 2 || !is_ranked(estimate)) {
      standings.push_back(Standing::Unranked);
    } else if (&estimate == best) {
      standings.push_back(Standing::Best);
    } else {
      const bool differs = p_of_difference(*best, estimate) * pairs < kSignificance;
      standings.push_back(differs ? Standing::Worse : Standing::Tied);
    }
  }
  return standings;
}

}  // namespace mlbuild
