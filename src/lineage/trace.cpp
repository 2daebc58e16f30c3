#include "lineage/trace.h"

#include <algorithm>
#include <set>
#include <unordered_set>

namespace mlbuild {
namespace {

RunNumber find_producer(Lineage& lineage, const StoredRun& reader, const UsedInput& input) {
  if (input.producer.empty()) {
    return 0;
  }
  if (const std::optional<RunNumber> producer = lineage.run_with_id(input.producer)) {
    return *producer;
  }
  const std::string label = input.origin.substr(0, input.origin.rfind('#'));
  return lineage.database()
      .value<RunNumber>(
          "SELECT number FROM output JOIN run ON number = output.run WHERE digest = ? AND number != ? "
          "AND name != '' ORDER BY label = ? DESC, started_ms",
          {input.content.digest, reader.number, label})
      .value_or(0);
}

RunNumbers earlier_runs(const TracedRun& traced) {
  RunNumbers runs = traced.producers;
  runs.insert(runs.end(), traced.continues.begin(), traced.continues.end());
  std::erase(runs, 0);
  return runs;
}

/// The outputs, by label and digest, whose readers a trace has already looked up.
using FollowedOutputs = std::set<std::pair<std::string, Digest>>;

RunNumbers later_runs(Lineage& lineage, const RunRecord& record, FollowedOutputs& followed) {
  RunNumbers runs = lineage.database().column<RunNumber>(
      "SELECT run FROM input WHERE producer = ?1 UNION SELECT run FROM continuation WHERE earlier = ?1",
      {record.result.run});
  for (const MadeOutput& output : record.result.outputs) {
    if (!followed.emplace(record.label, output.content.digest).second) {
      continue;
    }
    const RunNumbers readers = lineage.database().column<RunNumber>(
        "SELECT input.run FROM input LEFT JOIN run ON id = producer "
        "WHERE digest = ?1 AND producer IS NOT NULL AND ifnull(label, ?2) = ?2",
        {output.content.digest, record.label});
    runs.insert(runs.end(), readers.begin(), readers.end());
  }
  std::ranges::sort(runs);
  return runs;
}

}  // namespace

TracedRun trace_run(Lineage& lineage, RunNumber number) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  TracedRun traced{.run = lineage.run(number)};
  for (const UsedInput& input : traced.run.record.inputs) {
    traced.producers.push_back(find_producer(lineage, traced.run, input));
  }
  for (const std::string& id : traced.run.record.continues) {
    if (const std::optional<RunNumber> earlier = lineage.run_with_id(id)) {
      traced.continues.push_back(*earlier);
    }
  }
  return traced;
}

bool has_whole_lineage(Lineage& lineage, const std::string& id) {
  return !lineage.database()
              .query(
                  "WITH RECURSIVE above(id) AS (SELECT ? "
                  "UNION SELECT producer FROM above CROSS JOIN run USING (id) CROSS JOIN input ON input.run "
                  "= number WHERE producer IS NOT NULL "
                  "UNION SELECT earlier FROM above CROSS JOIN run USING (id) CROSS JOIN continuation ON "
                  "continuation.run = number) "
                  "SELECT 1 FROM above WHERE id NOT IN (SELECT id FROM run)",
                  {id})
              .next();
}

std::vector<TracedRun> trace(Lineage& lineage, const RunNumbers& starts, Direction direction) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  std::vector<std::pair<RunNumber, size_t>> waiting;
  const auto visit_next = [&](const RunNumbers& runs, size_t depth) {
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
      waiting.emplace_back(*run, depth);
    }
  };
  std::vector<TracedRun> found;
  std::unordered_set<RunNumber> seen;
  FollowedOutputs followed;
  visit_next(starts, 0);
  while (!waiting.empty()) {
    const auto [number, depth] = waiting.back();
    waiting.pop_back();
    if (seen.insert(number).second) {
      if (depth > 0 && names_share(lineage.summary(number).record.label)) {
        continue;
      }
      TracedRun& traced = found.emplace_back(trace_run(lineage, number));
      traced.depth = depth;
      const bool upstream = direction == Direction::Upstream;
      visit_next(upstream ? earlier_runs(traced) : later_runs(lineage, traced.run.record, followed),
                 depth + 1);
    }
  }
  return found;
}

}  // namespace mlbuild
