#include "worker/metrics.h"

#include <fmt/format.h>

#include <cmath>

#include "support/catch.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a long history is thinned at its old end, and keeps each metric's first and last point") {
  MetricsReader reader(1000);
  for (int step = 0; step < 20'000; ++step) {
    reader.feed(fmt::format("{{\"step\": {0}, \"loss\": {0}, \"rate\": 1}}\n", step));
  }
  const Metrics& history = reader.history();
  CHECK(history.size() <= 1000);
  CHECK(std::ranges::is_sorted(history, {}, &Metric::step));
  CHECK(std::ranges::count(history, 0, &Metric::step) == 2);
  CHECK(std::ranges::count_if(history, [](const Metric& metric) { return metric.step >= 19'900; }) == 200);
  CHECK(reader.latest().at(0).value == 19'999);
  CHECK_MENTIONS(reader.thinning(), "thinned");
}

MetricsReader read(std::string_view text) {
  MetricsReader reader;
  reader.feed(text);
  reader.finish();
  return reader;
}

TEST_CASE("objects may be indented, and follow each other with no line break") {
  const MetricsReader reader = read(R"({
  "note": "a } and a \" in text",
  "list": [
{"inner": 9}
  ],

  "val": {
    "loss": NaN
  }
}{
  "step": 2, "a": 1
}
{"b": 2}{"c": 3})");
  CHECK(metric_lines(reader.history()) == metric_lines({{"val.loss", NAN}, {"a", 1, 2}, {"b", 2}, {"c", 3}}));
  CHECK(reader.problem() == "");
}

TEST_CASE("an object that is cut short gives nothing, and costs no line after it") {
  for (const std::string cut : {R"({"a": 1)", R"({"a":)", R"({"a": 1,)", R"({"a)", "[", "{\n  \"a\": 1,"}) {
    INFO(cut);
    const MetricsReader reader = read(cut + "\n{\"b\": 2}\n{\"c\": 3}\n");
    CHECK(metric_lines(reader.history()) == metric_lines({{"b", 2}, {"c", 3}}));
    CHECK_MENTIONS(reader.problem(), "line 1 of $MLBUILD_METRICS");
  }
}

}  // namespace
}  // namespace mlbuild::test
