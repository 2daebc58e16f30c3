#include "report/run_table.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <cmath>
#include <unordered_map>

#include "report/json_text.h"

namespace mlbuild {
namespace {

/// Writes flat lists of numbers, in which a text is its index in `texts`. A document of objects would take
/// several times as long to write, and to read.
class TableWriter {
 public:
  size_t index_of(const std::string& text) {
    const auto [entry, is_new] = indexes_.try_emplace(text, indexes_.size());
    if (is_new) {
      texts_.push_back(text);
    }
    return entry->second;
  }

  void begin(std::string_view name) {
    fmt::format_to(fmt::appender(json_), "{}\"{}\":[", json_.size() == 0 ? "{" : "],", name);
    is_first_ = true;
  }

  void add(const auto&... numbers) { (add_one(numbers), ...); }

  std::string finish() { return fmt::to_string(json_) + "],\"texts\":" + compact_text(texts_) + "}"; }

 private:
  void add_one(auto number) {
    if (!std::exchange(is_first_, false)) {
      json_.push_back(',');
    }
    if (std::isfinite(static_cast<double>(number))) {
      fmt::format_to(fmt::appender(json_), FMT_COMPILE("{}"), number);
    } else {
      json_.append(std::string_view("null"));
    }
  }

  fmt::memory_buffer json_;
  bool is_first_ = true;
  std::unordered_map<std::string, size_t> indexes_;
  Strings texts_;
};

void write_runs(Lineage& lineage, const sqlite::Parameters& range, const ParamsByRun* only,
                TableWriter& table) {
  table.begin("runs");
  sqlite::Rows rows = lineage.database().query(
      "SELECT number, label, status, experiment, build, started_ms, seconds, "
      "iif(status = 'running', (SELECT max(step) FROM metric WHERE run = number), NULL), "
      "(SELECT user FROM run_detail WHERE run = number) FROM run WHERE number BETWEEN ? AND ?",
      range);
  StoredRun run;
  RunRecord& record = run.record;
  double step = 0;
  for (std::string status; rows.next(run.number, record.label, status, run.experiment, run.build,
                                     record.started_ms, record.result.seconds, step, record.user);) {
    if (only != nullptr ? only->contains(run.number) : status != "done" || !names_share(record.label)) {
      status = status == "done" ? status : name_of(lineage.status(run.number));
      table.add(run.number, table.index_of(record.label), table.index_of(status),
                table.index_of(run.experiment), run.build, record.started_ms,
                std::round(record.result.seconds * 1000) / 1000, step, table.index_of(record.user));
    }
  }
}

void write_params(sqlite::Database& database, const sqlite::Parameters& range, const ParamsByRun* only,
                  TableWriter& table) {
  table.begin("params");
  if (only != nullptr) {
    for (const auto& [run, params] : *only) {
      for (const auto& [name, json] : params) {
        table.add(run, table.index_of(name), table.index_of(json));
      }
    }
    return;
  }
  sqlite::Rows rows = database.query("SELECT run, name, json FROM param WHERE run BETWEEN ? AND ?", range);
  RunNumber run = 0;
  for (std::string name, json; rows.next(run, name, json);) {
    table.add(run, table.index_of(name), table.index_of(json));
  }
}

}  // namespace

std::string run_table_json(Lineage& lineage, RunNumber first, RunNumber last, const ParamsByRun* only) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  sqlite::Database& database = lineage.database();
  const sqlite::Parameters range{first, last};
  const auto is_wanted = [&](RunNumber run) { return only == nullptr || only->contains(run); };
  TableWriter table;
  write_runs(lineage, range, only, table);
  write_params(database, range, only, table);

  table.begin("metrics");
  RunNumber run = 0;
  sqlite::Rows metrics =
      database.query("SELECT run, name, value FROM metric WHERE run BETWEEN ? AND ?", range);
  for (Metric metric; metrics.next(run, metric.name, metric.value);) {
    if (is_wanted(run)) {
      table.add(run, table.index_of(metric.name), metric.value);
    }
  }
  table.begin("producers");
  sqlite::Rows producers = database.query(
      "SELECT input.run, number FROM input CROSS JOIN run ON id = producer WHERE input.run BETWEEN ? AND ?",
      range);
  for (RunNumber producer = 0; producers.next(run, producer);) {
    if (is_wanted(run)) {
      table.add(run, producer);
    }
  }
  return table.finish();
}

}  // namespace mlbuild
