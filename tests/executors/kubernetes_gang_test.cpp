#include "executors/kubernetes/kubernetes_gang.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "support/catch.h"

namespace mlbuild::test {
namespace {

using Json = nlohmann::json;
using All = std::vector<Placement>;

Json job(const char* name, const char* patch = "{}") {
  Json made{
      {"kind", "Job"},
      {"metadata", {{"labels", {{"mlbuild/job", name}}}, {"creationTimestamp", "2026-01-01T00:00:00Z"}}},
      {"spec", {{"parallelism", 2}}}};
  made.merge_patch(Json::parse(patch));
  return made;
}

Json pod(const char* job, const char* node, const char* phase = "Running") {
  return {{"kind", "Pod"},
          {"metadata", {{"labels", {{"mlbuild/job", job}}}}},
          {"spec", {{"nodeName", node}}},
          {"status", {{"phase", phase}}}};
}

std::string placements(const std::vector<Json>& items) {
  Strings parts;
  for (const Placement& one : placements_in(items)) {
    parts.push_back(fmt::format("{} {}/{}{}", one.job, one.placed, one.wanted, one.waits() ? " waits" : ""));
  }
  return join(parts, ", ");
}

/// To whom, and after how long, if nothing changes.
std::string gives_way(Gang& gang, const char* job, const All& all) {
  for (int second = 0; second < 2000; ++second) {
    if (gang.must_give_way(job, all, second)) {
      return fmt::format("{} at {}", join(gang.favoured(), " "), second);
    }
  }
  return "never";
}

std::string gives_way(const char* job, const All& all) {
  Gang gang;
  return gives_way(gang, job, all);
}

TEST_CASE("a Job's placement counts its pods that are on nodes and have not failed") {
  CHECK(placements({job("a"), pod("a", "n"), pod("a", "", "Pending")}) == "a 1/2 waits");
  CHECK(placements({job("a"), pod("a", "n"), pod("a", "n", "Failed")}) == "a 1/2 waits");
  CHECK(placements({job("a"), pod("a", "n"), pod("a", "n", "Pending")}) == "a 2/2");
  CHECK(placements({job("a"), pod("b", "n")}) == "a 0/2 waits");
  CHECK(placements({pod("a", "n"), job("a", R"({"metadata": {"deletionTimestamp": "now"}})")}) == "a 1/2");
}

TEST_CASE("placements go by age and then by name, without the Jobs that are over or suspended") {
  CHECK(placements({job("a", R"({"metadata": {"creationTimestamp": "2026-01-01T00:00:01Z"}})"), job("c"),
                    job("b"), job("d", R"({"status": {"failed": 1}})"),
                    job("e", R"({"status": {"succeeded": 2}})"),
                    job("f", R"({"spec": {"suspend": true}})")}) == "b 0/2 waits, c 0/2 waits, a 0/2 waits");
}

TEST_CASE("when two Jobs have a partial placement, all that wait give way to the older") {
  const All all{{"empty", 0, 2}, {"older", 1, 2}, {"younger", 1, 2}, {"running", 2, 2}};
  CHECK(gives_way("empty", all) == "older at 10");
  CHECK(gives_way("younger", all) == "older at 10");
  CHECK(gives_way("older", all) == "never");
  CHECK(gives_way("running", all) == "never");
  CHECK(gives_way("empty", {{"leaving", 1, 2, true}, {"older", 1, 2}, {"empty", 0, 2}}) == "older at 10");
  CHECK(gives_way("empty", {{"older", 1, 2}, {"empty", 0, 2}}) == "never");
}

TEST_CASE("a Job with a partial placement gives way when others wait and none runs") {
  CHECK(gives_way("big", {{"big", 2, 3}, {"a", 0, 2}, {"b", 0, 1}}) == "a b at 30");
  CHECK(gives_way("big", {{"big", 1, 3}, {"a", 0, 2}, {"b", 1, 1}}) == "never");
  CHECK(gives_way("big", {{"big", 2, 3}}) == "never");
}

TEST_CASE("a partial placement that passes makes no Job give way") {
  Gang gang;
  const All stuck{{"a", 1, 2}, {"b", 1, 2}};
  CHECK_FALSE(gang.must_give_way("b", stuck, 0));
  CHECK_FALSE(gang.must_give_way("b", {{"a", 2, 2}, {"b", 1, 2}}, 5));
  CHECK_FALSE(gang.must_give_way("b", stuck, 12));
  CHECK(gang.must_give_way("b", stuck, 22));
}

TEST_CASE("a Job comes back once the other's placement is whole, and stays longer if leaving did not help") {
  Gang gang;
  const All stuck{{"a", 1, 2}, {"b", 1, 2}};
  CHECK(gives_way(gang, "b", stuck) == "a at 10");
  CHECK_FALSE(gang.may_come_back({{"a", 1, 2}}, 69));
  CHECK(gang.may_come_back({{"a", 1, 2}}, 70));
  CHECK(gives_way(gang, "b", stuck) == "a at 20");
  CHECK(gang.may_come_back({{"a", 2, 2}}, 21));
  CHECK(gives_way(gang, "b", stuck) == "a at 10");
}

}  // namespace
}  // namespace mlbuild::test
