#include "base/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "support/catch.h"

// The expected figures are those of SciPy 1.18: t.interval, t.sf, and ttest_ind with equal_var=False.
namespace mlbuild::test {
namespace {

bool has_nine_digits_of(double value, double expected) {
  return std::abs(value - expected) <= 1e-9 * std::abs(expected);
}

Estimate estimate_from(const std::vector<double>& values) {
  return Estimate::of(values);
}

/// The standard library's normal distribution gives other numbers in each implementation.
double draw_normal(std::mt19937_64& random) {
  const auto uniform = [&] { return (static_cast<double>(random() >> 11) + 0.5) / 0x1p53; };
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

struct SimulatedGroup {
  size_t runs = 0;
  double mean = 0;
  double sd = 1;
};

/// In how many of 1,000 comparisons some group is called worse than another.
int comparisons_with_a_verdict(const std::vector<SimulatedGroup>& groups) {
  std::seed_seq seed{26};
  std::mt19937_64 random(seed);
  int verdicts = 0;
  for (int comparison = 0; comparison < 1000; ++comparison) {
    std::vector<Estimate> estimates;
    for (const SimulatedGroup& group : groups) {
      std::vector<double> values(group.runs);
      std::ranges::generate(values, [&] { return group.mean + group.sd * draw_normal(random); });
      estimates.push_back(Estimate::of(values));
    }
    verdicts += std::ranges::count(rank_means(estimates, false), Standing::Worse) > 0 ? 1 : 0;
  }
  return verdicts;
}

TEST_CASE("means, deviations and 95% intervals are SciPy's") {
  const auto check = [](const std::vector<double>& values, const Estimate& expected) {
    const Estimate found = Estimate::of(values);
    INFO(values.size() << " values");
    CHECK(found.count == expected.count);
    CHECK(has_nine_digits_of(found.mean, expected.mean));
    CHECK(has_nine_digits_of(found.sd, expected.sd));
    CHECK(has_nine_digits_of(found.low, expected.low));
    CHECK(has_nine_digits_of(found.high, expected.high));
  };
  check({0.91, 0.93}, {2, 0.92, 0.014142135623730963, 0.792937952638253, 1.0470620473617471});
  check({0.11, 0.12, 0.13}, {3, 0.12, 0.01, 0.09515862288249669, 0.1448413771175033});
  check({2.5, -1, 7.25, 3, 3.5}, {5, 3.05, 2.9389624019371188, -0.5992038065597813, 6.699203806559781});
  std::vector<double> many(200);
  for (size_t i = 0; i < many.size(); ++i) {
    many[i] = static_cast<double>(i * i % 17);
  }
  check(many, {200, 8.01, 5.670154606916081, 7.219362801947336, 8.800637198052662});
}

TEST_CASE("the tails of Student's t are SciPy's") {
  CHECK(has_nine_digits_of(two_sided_p(0.3, 1), 0.8144528418445154));
  CHECK(has_nine_digits_of(two_sided_p(12, 1), 0.052929352119179755));
  CHECK(has_nine_digits_of(two_sided_p(0.99, 2.5), 0.40809706410709445));
  CHECK(has_nine_digits_of(two_sided_p(-2, 4), 0.11611652351681556));
  CHECK(has_nine_digits_of(two_sided_p(5.5, 7.3), 0.0007860631026994812));
  CHECK(has_nine_digits_of(two_sided_p(3, 1000), 0.0027667090442381925));
  CHECK(has_nine_digits_of(two_sided_p(40, 18), 4.865261692304997e-19));
}

TEST_CASE("a mean is worse only if Welch's test tells it from the best") {
  using enum Standing;
  const Estimate high = estimate_from({0.90, 0.91, 0.92, 0.91});
  const Estimate apart = estimate_from({0.87, 0.90, 0.88, 0.89});  // p = 0.0217
  const Estimate near = estimate_from({0.88, 0.90, 0.88, 0.90});   // p = 0.0337
  CHECK(rank_means(std::vector{high, apart}, false) == std::vector{Best, Worse});
  CHECK(rank_means(std::vector{high, apart}, true) == std::vector{Worse, Best});
  CHECK(rank_means(std::vector{high, near}, false) == std::vector{Best, Tied});
  CHECK(rank_means(std::vector{high, apart, near}, false) == std::vector{Best, Tied, Tied});
}

TEST_CASE("one value has no interval and beats nothing, and a NaN is never the best") {
  using enum Standing;
  const Estimate one = estimate_from({100});
  const Estimate low = estimate_from({1, 1.1, 0.9});
  CHECK(one.mean == 100);
  CHECK(std::isnan(one.low));
  CHECK(rank_means(std::vector{one, low, estimate_from({5, 5.1})}, false) ==
        std::vector{Unranked, Worse, Best});
  CHECK(rank_means(std::vector{estimate_from({5, NAN}), low, low}, false) ==
        std::vector{Unranked, Best, Tied});
  CHECK(estimate_from({0.1, 0.1, 0.1}).sd == 0);
}

TEST_CASE("at most 5% of comparisons of equal settings name a winner") {
  for (const size_t count : {2, 10}) {
    for (const size_t runs : {2, 3, 5, 10}) {
      INFO(count << " groups of " << runs << " runs");
      std::vector<SimulatedGroup> groups(count, {.runs = runs});
      CHECK(comparisons_with_a_verdict(groups) <= 50);
      groups[0].sd = 10;
      CHECK(comparisons_with_a_verdict(groups) <= 50);
      groups[1].runs = 12;
      CHECK(comparisons_with_a_verdict(groups) <= 50);
    }
  }
}

TEST_CASE("five runs of each setting mostly find a difference of three standard deviations") {
  CHECK(comparisons_with_a_verdict({{.runs = 5}, {.runs = 5, .mean = 3}}) >= 900);
}

}  // namespace
}  // namespace mlbuild::test
