#include "worker/metrics.h"

#include <fmt/format.h>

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

}  // namespace
}  // namespace mlbuild::test
