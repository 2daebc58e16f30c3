#include "engine/live_record.h"

#include "support/catch.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a long run's usage is thinned to means of CPU and peaks of memory") {
  LiveRecord record;
  std::map<std::pair<int64_t, std::string>, double> rows;
  for (int64_t second = 1; second < 4000; ++second) {
    const int64_t ms = 1000 * second;
    const Progress sample{
        .usage = {{ms, "cpu", second % 2 == 0 ? 1.0 : 3.0}, {ms, "memory", second == 70 ? 9.0 : 1.0}}};
    const RunProgress changes = record.take(sample, ms).value();
    REQUIRE(!record.take(sample, ms + 1));
    if (changes.replaces_usage) {
      rows.clear();
    }
    for (const UsagePoint& point : changes.usage) {
      rows[{point.ms, point.name}] = point.value;
    }
  }
  CHECK(rows.size() == 2 * 4000 / 16);
  CHECK(rows.at({64'000, "cpu"}) == 2);
  CHECK(rows.at({64'000, "memory"}) == 9);
  CHECK(rows.at({80'000, "memory"}) == 1);
}

TEST_CASE("last values that come alone, as from a cluster, make a history") {
  LiveRecord record;
  CHECK(record.take({.latest = {{"loss", 2, 1}}}, 0).value().points.at(0).first == 0);
  CHECK(!record.take({.latest = {{"loss", 2, 1}}}, 0));
  CHECK(record.take({.latest = {{"loss", 1, 5}}}, 0).value().points.at(0).first == 1);
}

}  // namespace
}  // namespace mlbuild::test
