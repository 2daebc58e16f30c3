#include "lineage/rows/run_rows.h"

#include "base/encoding.h"
#include "lineage/rows/curve_rows.h"
#include "lineage/rows/tree_rows.h"
#include "lineage/schema.h"

namespace mlbuild {
namespace {

using sqlite::Database;
using sqlite::Parameter;

Parameter text_or_null(const std::string& text) {
  return text.empty() ? Parameter(nullptr) : Parameter(text);
}

Parameter step_or_null(const Metric& metric) {
  return metric.step == Metric::kNoStep ? Parameter(nullptr) : Parameter(metric.step);
}

std::optional<int64_t> number_of(Database& database, const RunRecord& record) {
  return database.value<int64_t>("SELECT number FROM run WHERE id = ?", {record.result.run});
}

int64_t insert_run(Database& database, const RunRecord& record) {
  database.run("INSERT INTO run (id, label, status, started_ms) VALUES (?, ?, 'running', ?)",
               {record.result.run, record.label, record.started_ms});
  return database.last_inserted_row();
}

void write_owner(Database& database, int64_t run, const RunOwner& owner) {
  database.run("UPDATE run SET build = ?, experiment = ? WHERE number = ?",
               {owner.build, text_or_null(owner.experiment), run});
}

/// What is known when a run starts. Its end writes this again, as it may have learnt more.
void write_description(Database& database, int64_t run, const RunRecord& record) {
  const Result& result = record.result;
  database.run("REPLACE INTO run_detail VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               {run, text_or_null(record.error), text_or_null(record.user), text_or_null(record.host),
                text_or_null(record.git.commit), text_or_null(record.git.branch),
                text_or_null(record.git.state), result.key.digest, result.log, result.host_inputs,
                static_cast<int64_t>(result.observed), record.manifest});
  for (const Fact& param : result.logged_params) {
    // MLflow keeps every value as text. A declared param of the same name replaces it.
    static const std::string sql =
        "REPLACE INTO param VALUES (?1, ?2, iif(json_valid(?3), ?3, json_quote(?3)), " +
        param_value_sql("?3") + ")";
    database.run(sql, {run, param.name, param.value});
  }
  for (const Manifest::Field& field : Manifest(record.manifest).parse()) {
    static const std::string sql = "REPLACE INTO param VALUES (?1, ?2, ?3, " + param_value_sql("?3") + ")";
    if (field.kind == "param") {
      database.run(sql, {run, field.name, field.value});
    }
  }
  for (int64_t position = 0; const std::string& reason : record.reasons) {
    database.run("REPLACE INTO reason VALUES (?, ?, ?)", {run, position++, reason});
  }
  for (int64_t position = 0; const Fact& fact : record.facts) {
    database.run("REPLACE INTO fact VALUES (?, ?, ?, ?)", {run, position++, fact.name, fact.value});
  }
  for (int64_t position = 0; const UsedInput& input : record.inputs) {
    database.run(
        "REPLACE INTO input VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {run, position++, input.role, input.name, input.origin, kind_name(input.content.kind),
         input.content.digest, static_cast<int64_t>(input.content.size), text_or_null(input.producer)});
  }
  for (const std::string& earlier : record.continues) {
    database.run("REPLACE INTO continuation VALUES (?, ?)", {run, earlier});
  }
}

void write_observed_inputs(Database& database, const Digest& digest, const ObservedInputs& inputs) {
  if (database.value<int64_t>("SELECT number FROM host_set WHERE digest = ?", {digest})) {
    return;
  }
  database.run("INSERT INTO host_set (digest) VALUES (?)", {digest});
  const int64_t number = database.last_inserted_row();
  for (int64_t position = 0; const ObservedInput& input : inputs) {
    database.run("INSERT INTO host_input VALUES (?, ?, ?, ?, ?, ?)",
                 {number, position++, kind_name(input.kind), input.name, input.detail, input.state});
  }
}

void write_metrics(Database& database, int64_t run, const Metrics& metrics) {
  database.run("DELETE FROM metric WHERE run = ?", {run});
  for (const Metric& metric : metrics) {
    database.run("REPLACE INTO metric VALUES (?, ?, ?, ?)",
                 {run, metric.name, metric.value, step_or_null(metric)});
  }
}

void write_point(Database& database, int64_t run, int64_t position, const Metric& metric) {
  database.run("REPLACE INTO metric_point VALUES (?, ?, ?, ?, ?)",
               {run, position, metric.name, metric.value, step_or_null(metric)});
}

void write_measurements(Database& database, int64_t run, const RunProgress& progress) {
  for (const StepTime& time : progress.step_times) {
    database.run("REPLACE INTO step_time VALUES (?, ?, ?, ?)", {run, time.name, time.ms, time.step});
  }
  if (progress.replaces_usage) {
    database.run("DELETE FROM usage_point WHERE run = ?", {run});
  }
  for (const UsagePoint& point : progress.usage) {
    database.run("REPLACE INTO usage_point VALUES (?, ?, ?, ifnull(?, 0))",
                 {run, point.ms, point.name, point.value});
  }
}

/// Returns the run's number.
int64_t write_whole_run(Database& database, const RunDetails& details) {
  const RunRecord& record = details.record;
  const std::optional<int64_t> known = number_of(database, record);
  const int64_t run = known ? *known : insert_run(database, record);
  database.run("UPDATE run SET status = ?, started_ms = ?, seconds = ? WHERE number = ?",
               {name_of(record.status), record.started_ms, record.result.seconds, run});
  write_description(database, run, record);
  if (record.action) {
    database.run("REPLACE INTO run_action VALUES (?, ?)", {run, sqlite::Blob{encode(record.action)}});
  }
  for (int64_t position = 0; const MadeOutput& output : record.result.outputs) {
    database.run("REPLACE INTO output VALUES (?, ?, ?, ?, ?, ?, ?)",
                 {run, position++, output.name, output.path, kind_name(output.content.kind),
                  output.content.digest, static_cast<int64_t>(output.content.size)});
  }
  write_metrics(database, run, record.result.metrics);
  database.run("DELETE FROM metric_point WHERE run = ?", {run});
  for (int64_t position = 0; const Metric& metric : details.history) {
    write_point(database, run, position++, metric);
  }
  write_curves(database, run, details.history);
  for (const auto& [digest, tree] : details.trees) {
    if (tree) {
      write_tree(database, digest, *tree);
    }
  }
  if (details.host_inputs && record.result.host_inputs) {
    write_observed_inputs(database, record.result.host_inputs, *details.host_inputs);
  }
  if (details.workspace_inputs) {
    write_observed_inputs(database, record.result.workspace_inputs, *details.workspace_inputs);
  }
  return run;
}

}  // namespace

void write_started_run(Database& database, const RunOwner& owner, const RunRecord& record) {
  if (!number_of(database, record)) {
    const int64_t run = insert_run(database, record);
    write_owner(database, run, owner);
    write_description(database, run, record);
  }
  database.run("UPDATE run SET status = ? WHERE id = ? AND status IN ('queued', 'running')",
               {name_of(record.status == RunStatus::Queued ? RunStatus::Queued : RunStatus::Running),
                record.result.run});
}

void write_run_progress(Database& database, const std::string& id, const RunProgress& progress) {
  const auto run = database.value<int64_t>(
      "SELECT number FROM run WHERE id = ? AND status IN ('queued', 'running')", {id});
  if (!run) {
    return;
  }
  if (progress.latest) {
    write_metrics(database, *run, *progress.latest);
  }
  for (const auto& [position, metric] : progress.points) {
    write_point(database, *run, static_cast<int64_t>(position), metric);
  }
  write_measurements(database, *run, progress);
}

void write_ended_run(Database& database, const RunOwner& owner, const RunDetails& details) {
  write_owner(database, write_whole_run(database, details), owner);
}

bool write_found_run(Database& database, const RunDetails& details) {
  const auto status =
      database.value<RunStatus>("SELECT status FROM run WHERE id = ?", {details.record.result.run});
  if (status && !is_under_way(*status) && status != RunStatus::Lost) {
    return false;
  }
  write_whole_run(database, details);
  return true;
}

bool adopt_synced_run(Database& database, const RunDetails& details) {
  const Result& result = details.record.result;
  if (!database.value<int64_t>("SELECT 1 FROM run WHERE id = ? AND build = 0", {result.run})) {
    return false;
  }
  database.run("UPDATE run SET build = NULL WHERE id = ?", {result.run});
  if (details.workspace_inputs) {
    write_observed_inputs(database, result.workspace_inputs, *details.workspace_inputs);
  }
  return true;
}

bool write_synced_run(Database& database, const RunDetails& details, const std::string& experiment,
                      const RunProgress& measured) {
  int64_t run = 0;
  int64_t build = 0;
  const bool is_new =
      !database.query("SELECT number, build FROM run WHERE id = ?", {details.record.result.run})
           .next(run, build);
  if (build != 0) {
    return false;
  }
  // A hit brings only what was cached of a run.
  run = write_whole_run(database, details);
  database.run("UPDATE run SET build = iif(?, 0, build), experiment = ? WHERE number = ?",
               {int64_t{is_new}, text_or_null(experiment), run});
  write_measurements(database, run, measured);
  return is_new;
}

}  // namespace mlbuild
