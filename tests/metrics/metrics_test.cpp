#include "metrics/metrics_reader.h"

#include <fmt/format.h>

#include <cmath>

#include "base/encoding.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a long history is thinned at its old end, and keeps each metric's first and last point") {
  MetricsReader reader(1000);
  for (int step = 0; step < 20'000; ++step) {
    reader.feed(fmt::format("{{\"step\": {0}, \"loss\": {0}, \"rate\": 1}}\n", step));
  }
  const Metrics history = reader.history().list();
  CHECK(history.size() <= 1000);
  CHECK(std::ranges::is_sorted(history, {}, &Metric::step));
  CHECK(std::ranges::count(history, 0, &Metric::step) == 2);
  CHECK(std::ranges::count_if(history, [](const Metric& metric) { return metric.step >= 19'900; }) == 200);
  CHECK(reader.latest().at(0).value == 19'999);
  CHECK_MENTIONS(reader.thinning(), "thinned");
}

TEST_CASE("a value for a step that was reported before replaces it, in whatever order steps come") {
  MetricsReader reader;
  double value = 0;
  for (const int64_t step : {5, 9, 2, 7, 9, 2, 5, 12, 7}) {
    reader.add({"loss", ++value, step});
  }
  const Metrics wanted{{"loss", 7, 5}, {"loss", 5, 9}, {"loss", 6, 2}, {"loss", 9, 7}, {"loss", 8, 12}};
  CHECK(metric_lines(reader.history().list()) == metric_lines(wanted));
}

TEST_CASE("a history is encoded as a list of metrics is, and its copies are its own") {
  Metrics metrics;
  for (int step = 0; step < 5000; ++step) {
    metrics.push_back({step % 3 == 0 ? "loss" : "rate", step / 2.0, step - 1});
  }
  const MetricHistory history(metrics);
  MetricHistory copy = history;
  copy.set_value(0, 1);
  copy.drop_if([](const Metric& point) { return point.name == "rate"; });
  CHECK(copy.size() == 1667);
  std::string pieces;
  history.encode_to([&](std::string_view piece) { pieces += piece; });
  CHECK((pieces == encode(metrics)));
  CHECK((encode(decode<MetricHistory>(pieces).value()) == pieces));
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
  CHECK(metric_lines(reader.history().list()) ==
        metric_lines({{"val.loss", NAN}, {"a", 1, 2}, {"b", 2}, {"c", 3}}));
  CHECK(reader.problem() == "");
}

TEST_CASE("a metric whose last report cannot be read has no final value") {
  const std::string first = R"({"val": {"loss": 0.1}, "size": 7})"
                            "\n";
  for (const std::string last : {R"({"val": {"loss": .9}})", R"({'val.loss': 9})", R"({"val": {"loss": 9)",
                                 R"~({"val": {"loss": "tensor(9)"}})~", R"("loss": 9)"}) {
    INFO(last);
    const MetricsReader reader = read(first + last + "\n");
    CHECK(metric_lines(reader.latest()) == metric_lines({{"size", 7}}));
    CHECK_MENTIONS(reader.problem(), "line 2");
    CHECK(read(first + last + "\n" + first).latest().size() == 2);
  }
}

TEST_CASE("an object that is cut short gives nothing, and costs no line after it") {
  for (const std::string cut : {R"({"a": 1)", R"({"a":)", R"({"a": 1,)", R"({"a)", "[", "{\n  \"a\": 1,"}) {
    INFO(cut);
    const MetricsReader reader = read(cut + "\n{\"b\": 2}\n{\"c\": 3}\n");
    CHECK(metric_lines(reader.history().list()) == metric_lines({{"b", 2}, {"c", 3}}));
    CHECK_MENTIONS(reader.problem(), "line 1 of $MLBUILD_METRICS");
  }
}

}  // namespace
}  // namespace mlbuild::test
