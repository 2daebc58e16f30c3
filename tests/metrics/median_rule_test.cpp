#include "metrics/median_rule.h"

#include <cmath>

#include "support/catch.h"

namespace mlbuild::test {
namespace {

MedianRule rule_after(const std::vector<MedianRule::Curve>& finished) {
  MedianRule rule{"loss"};
  rule.learn(finished);
  return rule;
}

TEST_CASE("a trial stops if its best value is worse than the median of the running means") {
  const MedianRule rule = rule_after({{4, 2, 0}, {6, 4, 2}, {9, 9, 9}});
  CHECK(rule.medians == MedianRule::Curve{6, 5});
  CHECK(rule.reason_to_stop({6}) == "");
  CHECK(rule.reason_to_stop({5, 8}) == "");
  CHECK(rule.reason_to_stop({7, 5.5}) == "after 2 values, its best loss is 5.5, and the median is 5");
  CHECK(rule.reason_to_stop({NAN}) != "");
  CHECK(rule.reason_to_stop({}) == "");
}

TEST_CASE("no trial stops before three have finished, in its first fifth, or at its last value") {
  const MedianRule::Curve flat(11, 1);
  CHECK(rule_after({flat, flat}).reason_to_stop({9, 9, 9}) == "");
  const MedianRule rule = rule_after({flat, flat, flat});
  for (size_t count = 1; count <= flat.size(); ++count) {
    CHECK(rule.reason_to_stop(MedianRule::Curve(count, 9)).empty() == (count <= 2 || count == 11));
  }
}

TEST_CASE("a metric to maximize counts with the other sign") {
  MetricHistory history;
  history.push_back({"f1", 0.25, 1});
  history.push_back({"loss", 3, 1});
  MedianRule rule{"f1", false};
  rule.learn({{-0.5, -1}, {-0.5, -1}, {-0.5, -1}});
  CHECK(rule.reason_to_stop(rule.curve_of(history)) ==
        "after 1 value, its best f1 is 0.25, and the median is 0.5");
}

}  // namespace
}  // namespace mlbuild::test
