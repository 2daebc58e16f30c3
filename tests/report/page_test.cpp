#include "report/page.h"

#include <random>

#include "lineage/recorded_runs.h"
#include "lineage/run_search.h"
#include "report/curves.h"
#include "support/catch.h"
#include "support/process.h"

// tests/outside/page.py tries the page in a browser.
namespace mlbuild::test {
namespace {

TEST_CASE("the page holds the user's text only as data, and may load nothing") {
  const std::string markup = "</script><img src=x onerror=alert(1)><!-- & /*SCRIPT*/";
  const TemporaryLineage db;
  RunDetails run = made_run("failed", "//:broken");
  run.record.error = markup;
  add_param(run, "__proto__", quote(markup));
  record_build(db.path, {run});
  Lineage lineage = db.open();
  const std::string page = report_page(lineage, {markup, search_runs(lineage, {})}, {});
  CHECK(occurrences(page, "</script>") == 2);
  CHECK_OMITS(page, "<img");
  CHECK_MENTIONS(page, "default-src 'none'");
  CHECK_MENTIONS(page, "img-src data: ; connect-src ;");
}

TEST_CASE("a curve is the same whether its history is short or packed") {
  const TemporaryLineage db;
  std::vector<RunDetails> runs;
  for (const int count : {10, 40'000}) {
    RunDetails& run = runs.emplace_back(made_run(std::to_string(count), "//:a"));
    for (int i = 0; i < count; ++i) {
      run.history.push_back({"loss", i / 2.0, 10L * i});
      run.history.push_back({"stepless", -i / 2.0});
    }
    run.history.push_back({"loss", 7});
    run.history.push_back({"once", 1});
    run.record.result.metrics = {{"loss", 7}, {"once", 1}, {"stepless", 0}};
  }
  record_build(db.path, runs);
  Lineage lineage = db.open();
  for (const auto& [run, count] : {std::pair(1, 10), {2, 40'000}}) {
    CHECK(curve_names(lineage.database(), run) == Strings{"loss", "stepless"});
    const std::vector<CurvePoint> loss = read_curve(lineage.database(), run, "loss");
    REQUIRE(std::ssize(loss) == count);
    CHECK(loss.back().step == 10 * (count - 1));
    CHECK(loss.back().value == (count - 1) / 2.0);
    CHECK(read_curve(lineage.database(), run, "stepless").back().step == count);
  }
}

TEST_CASE("a curve of large numbers keeps their last digits") {
  const TemporaryLineage db;
  RunDetails run = made_run("a", "//:a");
  run.history = MetricHistory({{"tokens", 123456712, 1}, {"tokens", 123456799, 2}});
  record_build(db.path, {run});
  CHECK_MENTIONS(curve_json(db.open().database(), 1, "tokens", {100}), "[1,123456712,123456712,123456712,2,");
}

TEST_CASE("buckets keep the lowest and highest value of random curves, in any window") {
  std::mt19937 random(27);
  for (int round = 0; round < 300; ++round) {
    std::vector<CurvePoint> points(1 + random() % 2000);
    for (CurvePoint& point : points) {
      point = {static_cast<double>(random() % 5000),
               random() % 50 == 0 ? NAN : static_cast<double>(random())};
    }
    const auto from = static_cast<double>(random() % 6000);
    const CurveWindow window{2 + random() % 300, from, from + static_cast<double>(random() % 4000)};
    const auto is_inside = [&](double step) { return step >= window.from && step <= window.to; };
    CurveBucket wanted;
    for (const CurvePoint& point : points) {
      if (is_inside(point.step) && !std::isnan(point.value)) {
        wanted = {0, std::min(wanted.low, point.value), std::max(wanted.high, point.value), 0,
                  wanted.count + 1};
      }
    }
    const std::vector<CurveBucket> buckets = bucket_curve(points, window);
    CurveBucket found;
    for (const CurveBucket& bucket : buckets) {
      if (is_inside(bucket.step)) {
        found = {0, std::min(found.low, bucket.low), std::max(found.high, bucket.high), 0,
                 found.count + bucket.count};
      }
    }
    CHECK(std::tuple(found.low, found.high, found.count) ==
          std::tuple(wanted.low, wanted.high, wanted.count));
    CHECK(buckets.size() <= window.width + 2);
    CHECK(std::ranges::is_sorted(buckets, {}, &CurveBucket::step));
  }
}

}  // namespace
}  // namespace mlbuild::test
