#include "lineage/lineage.h"

#include <algorithm>
#include <charconv>

#include "base/encoding.h"
#include "lineage/locks.h"
#include "lineage/rows/tree_rows.h"
#include "lineage/runs_csv.h"
#include "lineage/schema.h"

namespace mlbuild {
namespace {

Metrics read_metrics(sqlite::Database& database, std::string_view sql, RunNumber number) {
  return database.query(sql, {Metric::kNoStep, number}).all(&Metric::name, &Metric::value, &Metric::step);
}

std::vector<UsedInput> read_inputs(sqlite::Database& database, RunNumber number) {
  sqlite::Rows rows = database.query(
      "SELECT role, name, origin, kind, digest, size, producer FROM input WHERE run = ? ORDER BY position",
      {number});
  std::vector<UsedInput> inputs;
  UsedInput input;
  Content& content = input.content;
  std::string kind;
  while (
      rows.next(input.role, input.name, input.origin, kind, content.digest, content.size, input.producer)) {
    content.kind = kind_named<Content::Kind>(kind);
    inputs.push_back(input);
  }
  return inputs;
}

std::vector<MadeOutput> read_outputs(sqlite::Database& database, RunNumber number) {
  sqlite::Rows rows = database.query(
      "SELECT name, path, kind, digest, size FROM output WHERE run = ? ORDER BY position", {number});
  std::vector<MadeOutput> outputs;
  MadeOutput output;
  std::string kind;
  while (rows.next(output.name, output.path, kind, output.content.digest, output.content.size)) {
    output.content.kind = kind_named<Content::Kind>(kind);
    outputs.push_back(output);
  }
  return outputs;
}

}  // namespace

std::optional<Lineage> Lineage::open(const std::string& path) {
  std::optional<sqlite::Database> database = open_lineage_to_read(path);
  if (!database) {
    return std::nullopt;
  }
  Lineage lineage(std::move(*database));
  lineage.look_for_dead_builds();
  return lineage;
}

void Lineage::look_for_dead_builds() {
  dead_builds_ = find_dead_builds(database_);
}

RunStatus Lineage::true_status(RunStatus recorded, int64_t build) const {
  const bool died = is_under_way(recorded) && std::ranges::find(dead_builds_, build) != dead_builds_.end();
  return died ? RunStatus::Lost : recorded;
}

std::optional<RunNumber> Lineage::find_run(const std::string& name) {
  if (const std::optional<RunNumber> run = run_with_id(name)) {
    return run;
  }
  if (const std::optional<RunNumber> run = tagged_run(name)) {
    return run;
  }
  constexpr size_t kShortestId = 12;
  if (name.size() >= kShortestId) {
    return database_.value<RunNumber>("SELECT number FROM run WHERE id > ?1 AND id < ?1 || 'z'", {name});
  }
  RunNumber number = 0;
  const char* const end = name.data() + name.size();
  if (std::from_chars(name.data(), end, number).ptr != end) {
    return std::nullopt;
  }
  return database_.value<RunNumber>("SELECT number FROM run WHERE number = ?", {number});
}

std::optional<RunNumber> Lineage::tagged_run(const std::string& tag) {
  return database_.value<RunNumber>("SELECT number FROM tag JOIN run ON id = tag.run WHERE name = ?", {tag});
}

std::optional<RunNumber> Lineage::run_with_id(const std::string& id) {
  return database_.value<RunNumber>("SELECT number FROM run WHERE id = ?", {id});
}

std::optional<RunNumber> Lineage::last_run_here(const std::string& label) {
  return database_.value<RunNumber>(
      "SELECT number FROM run WHERE label = ? AND build IS NOT 0 ORDER BY number DESC", {label});
}

std::optional<RunNumber> Lineage::last_run(const std::string& label) {
  const std::optional<RunNumber> here = last_run_here(label);
  return here ? here
              : database_.value<RunNumber>("SELECT number FROM run WHERE label = ? ORDER BY number DESC",
                                           {label});
}

std::optional<RunNumber> Lineage::previous_run(RunNumber number) {
  return database_.value<RunNumber>(
      "SELECT earlier.number FROM run CROSS JOIN run AS earlier USING (label) WHERE run.number = ?1 "
      "AND earlier.number < ?1 AND (earlier.build IS NOT 0 OR run.build = 0) ORDER BY earlier.number DESC",
      {number});
}

std::optional<RunNumber> Lineage::present_run(const std::string& label) {
  return database_.value<RunNumber>("SELECT run FROM targets WHERE label = ?", {label});
}

Strings Lineage::labels(const std::string& prefix) {
  // Not LIKE or GLOB, to which some letters of a label mean more than themselves.
  return database_.column<std::string>(
      "SELECT label FROM run WHERE label BETWEEN ?1 AND ?2 "
      "UNION SELECT label FROM placement WHERE label BETWEEN ?1 AND ?2 ORDER BY 1",
      {prefix, prefix + "\xff\xff"});
}

StoredRun Lineage::summary(RunNumber number) {
  const sqlite::Transaction transaction = snapshot();
  StoredRun run{.number = number};
  RunRecord& record = run.record;
  Result& result = record.result;
  database_
      .query("SELECT id, label, status, build, experiment, started_ms, seconds FROM run WHERE number = ?",
             {number})
      .next(result.run, record.label, record.status, run.build, run.experiment, record.started_ms,
            result.seconds);
  record.status = true_status(record.status, run.build);
  database_
      .query(
          "SELECT error, user, host, git_commit, git_branch, git_state, key, log, host_set, observed "
          "FROM run_detail WHERE run = ?",
          {number})
      .next(record.error, record.user, record.host, record.git.commit, record.git.branch, record.git.state,
            result.key.digest, result.log, result.host_inputs, result.observed);
  result.metrics = read_metrics(
      database_, "SELECT name, value, ifnull(step, ?) FROM metric WHERE run = ? ORDER BY name", number);
  run.tags = database_.column<std::string>("SELECT name FROM tag WHERE run = ? ORDER BY name", {result.run});
  run.note = database_.value<std::string>("SELECT text FROM note WHERE run = ?", {result.run}).value_or("");
  sqlite::Rows params = database_.query("SELECT name, json FROM param WHERE run = ?", {number});
  for (std::string name, json; params.next(name, json);) {
    run.params[name] = json;
  }
  return run;
}

StoredRun Lineage::run(RunNumber number) {
  const sqlite::Transaction transaction = snapshot();
  StoredRun run = summary(number);
  RunRecord& record = run.record;
  record.manifest = manifest(number);
  const std::vector<Manifest::Field> fields = Manifest(record.manifest).parse();
  for (const auto& [name, json] : run.params) {
    const auto declares_it = [&name = name](const Manifest::Field& field) {
      return field.kind == "param" && field.name == name;
    };
    if (std::ranges::none_of(fields, declares_it)) {
      record.result.logged_params.push_back({name, csv_param(json)});
    }
  }
  record.reasons =
      database_.column<std::string>("SELECT reason FROM reason WHERE run = ? ORDER BY position", {number});
  record.continues =
      database_.column<std::string>("SELECT earlier FROM continuation WHERE run = ?", {number});
  record.facts = database_.query("SELECT name, value FROM fact WHERE run = ? ORDER BY position", {number})
                     .all(&Fact::name, &Fact::value);
  run.usage = database_.query("SELECT ms, name, value FROM usage_point WHERE run = ? ORDER BY ms", {number})
                  .all(&UsagePoint::ms, &UsagePoint::name, &UsagePoint::value);
  record.inputs = read_inputs(database_, number);
  record.result.outputs = read_outputs(database_, number);
  run.unnamed_outputs = take_unnamed_outputs(record.result.outputs);
  const auto action = database_.value<std::string>("SELECT action FROM run_action WHERE run = ?", {number});
  record.action = decode<std::shared_ptr<const Action>>(action.value_or("")).value_or(nullptr);
  return run;
}

bool Lineage::is_teammates_uncommitted_run(RunNumber number) {
  return database_
      .query(
          "SELECT 1 FROM run JOIN run_detail ON run = number WHERE number = ? AND build = 0 AND git_state != "
          "'clean'",
          {number})
      .next();
}

RunStatus Lineage::status(RunNumber number) {
  RunStatus recorded{};
  int64_t build = 0;
  database_.query("SELECT status, build FROM run WHERE number = ?", {number}).next(recorded, build);
  return true_status(recorded, build);
}

std::optional<RunStatus> Lineage::build_status(int64_t build) {
  const auto recorded = [&] {
    return database_.value<RunStatus>("SELECT status FROM build WHERE number = ?", {build});
  };
  std::optional<RunStatus> status = recorded();
  if (!status || !is_under_way(*status) || is_build_alive(database_.path(), build)) {
    return status;
  }
  // It may have ended properly in between.
  status = recorded();
  return status && is_under_way(*status) ? RunStatus::Lost : status;
}

std::string Lineage::manifest(RunNumber number) {
  return database_.value<std::string>("SELECT manifest FROM run_detail WHERE run = ?", {number}).value_or("");
}

Metrics Lineage::history(RunNumber number) {
  return read_metrics(database_,
                      "SELECT name, value, ifnull(step, ?) FROM metric_point WHERE run = ? ORDER BY position",
                      number);
}

ObservedInputs Lineage::host_inputs(const Digest& set) {
  sqlite::Rows rows = database_.query(
      "SELECT kind, name, detail, state FROM host_set JOIN host_input ON host_set = number "
      "WHERE digest = ? ORDER BY position",
      {set});
  ObservedInputs inputs;
  ObservedInput input;
  for (std::string kind; rows.next(kind, input.name, input.detail, input.state);) {
    input.kind = kind_named<ObservedInput::Kind>(kind);
    inputs.push_back(input);
  }
  return inputs;
}

std::optional<Tree> Lineage::tree(const Digest& digest) {
  return read_tree(database_, digest);
}

}  // namespace mlbuild
