#include "lineage/recorder.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <functional>

#include "base/encoding.h"
#include "lineage/check.h"
#include "lineage/content_search.h"
#include "lineage/recorded_runs.h"
#include "os/fs/files.h"
#include "support/catch.h"
#include "support/locations.h"
#include "support/process.h"

namespace mlbuild::test {
namespace {

/// A copy of this process that does `work`, and succeeds if that returns true.
class Child {
 public:
  explicit Child(const std::function<bool()>& work) : id_(fork()) {
    if (id_ == 0) {
      try {
        _exit(work() ? 0 : 1);
      } catch (const std::exception& error) {
        fprintf(stderr, "%s\n", error.what());
        _exit(1);
      }
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill_now(); }

  bool succeeds() {
    int status = -1;
    waitpid(std::exchange(id_, -1), &status, 0);
    return status == 0;
  }

  void kill_now() {
    if (id_ > 0) {
      kill(id_, SIGKILL);
      succeeds();
    }
  }

 private:
  pid_t id_;
};

std::string ask(const std::string& database, const std::string& sql) {
  return join(sqlite::Database(database, sqlite::Database::Mode::Existing).column<std::string>(sql), " ");
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

RunDetails run_with_everything() {
  RunDetails run = made_run("full", "//pkg:it's[a=\"1\"]");
  RunRecord& record = run.record;
  const Tree tree{{std::string("caf\xe9"), file_content("inside"), {}}};
  add_param(run, "lr", "0.125");
  add_param(run, "note", "\"'); DROP TABLE run; --\"");
  record.result.key = Manifest(record.manifest).key();
  record.result.log = Digest::of("log");
  record.result.metrics = {{"accuracy", 0.5, 2}, {"loss", std::nan("")}};
  record.result.outputs.push_back({"model", "model", content_of(tree)});
  record.reasons = {"param lr: 0.1 -> 0.125", std::string("nul\0byte", 8)};
  record.inputs = {{"source", "bad\xff\n.py", "pkg/bad\xff\n.py", file_content("code"), ""},
                   {"input", "data", "//:data#out", file_content("data"), "elsewhere"}};
  record.continues = {"earlier"};
  record.user = "ada";
  record.host = "lab";
  record.git = {"abc123", "main", "dirty"};
  record.facts = {{"cpus", "2"}, {"gpus", "0"}};
  run.history = MetricHistory({{"accuracy", 0.25, 1}, {"accuracy", 0.5, 2}});
  run.host_inputs = std::make_shared<ObservedInputs>(
      ObservedInputs{{ObservedInput::Kind::File, "/missing", "", {}},
                     {ObservedInput::Kind::Program, "cc", "/bin/cc", Digest::of("cc")}});
  record.result.host_inputs = Digest::of(encode(*run.host_inputs));
  run.trees = {{content_of(tree).digest, std::make_shared<Tree>(tree)}};
  return run;
}

void check_everything(Lineage& lineage, RunNumber number, const RunDetails& run) {
  const StoredRun stored = lineage.run(number);
  CHECK(encode(stored.record) == encode(run.record));
  CHECK(stored.params.at("lr") == "0.125");
  CHECK(encode(lineage.history(number)) == encode(run.history));
  CHECK(lineage.host_inputs(run.record.result.host_inputs) == *run.host_inputs);
  CHECK(lineage.tree(run.trees[0].first) == *run.trees[0].second);
}

}  // namespace

TEST_CASE("a run reads back as it was recorded, whatever bytes its names hold") {
  const TemporaryLineage db;
  const RunDetails run = run_with_everything();
  CHECK(record_build(db.path, {run}, "trial") == 1);
  Lineage lineage = db.open();
  check_everything(lineage, 1, run);
  CHECK(lineage.run(1).build == 1);
  CHECK(lineage.run(1).experiment == "trial");
  CHECK(check_lineage(db.path).empty());
}

TEST_CASE("the documented views give what was recorded") {
  const TemporaryLineage db;
  RunDetails data = made_run("elsewhere", "//:data");
  data.record.started_ms = 86'400'000;
  record_build(db.path, {data, run_with_everything()}, "trial");
  CHECK(ask(db.path, "SELECT started FROM runs WHERE label = '//:data'") == "1970-01-02T00:00:00Z");
  CHECK(ask(db.path, "SELECT user || git_state FROM runs WHERE run = 2") == "adadirty");
  CHECK(ask(db.path, "SELECT experiment || status || ran FROM builds WHERE build = 1") == "trialdone2");
  CHECK(ask(db.path, "SELECT run FROM targets WHERE label = '//:data'") == "1");
  CHECK(ask(db.path, "SELECT typeof(value) FROM params ORDER BY name") == "real text");
  CHECK(ask(db.path, "SELECT name FROM metrics WHERE value IS NULL") == "loss");
  CHECK(ask(db.path, "SELECT step || ':' || value FROM metric_history ORDER BY position") == "1:0.25 2:0.5");
  CHECK(ask(db.path, "SELECT producer FROM inputs WHERE role = 'input'") == "1");
  CHECK(ask(db.path, "SELECT kind FROM outputs WHERE run = 2 ORDER BY name") == "folder file");
  CHECK(ask(db.path, "SELECT detail FROM host_inputs WHERE run = 2 AND kind = 'program'") == "/bin/cc");
  CHECK(ask(db.path, "SELECT value FROM facts WHERE name = 'cpus'") == "2");
  CHECK(ask(db.path, "SELECT count(reason) FROM reasons WHERE run = 2") == "2");
}

TEST_CASE("trees and sets of host inputs are stored once") {
  const TemporaryLineage db;
  RunDetails again = run_with_everything();
  again.record.result.run = "again";
  record_build(db.path, {run_with_everything(), again});
  CHECK(ask(db.path, "SELECT count(*) FROM tree UNION ALL SELECT count(*) FROM host_input") == "1 2");
}

TEST_CASE("a build that runs nothing adds one row, and its log stays short") {
  const TemporaryLineage db;
  record_build(db.path, {made_run("a", "//:a")});
  for (int64_t build = 2; build <= 200; ++build) {
    REQUIRE(record_build(db.path, {}) == build);
  }
  CHECK(ask(db.path, "SELECT count(*) FROM builds UNION ALL SELECT count(*) FROM runs") == "200 1");
  CHECK(status_of(db.path + "-wal").size <= (1U << 20));
}

TEST_CASE("after a build with runs, the database file alone holds them") {
  const TemporaryLineage db;
  record_build(db.path, {made_run("a", "//:a")});
  copy_file(db.path, db.folder.path("copy.db"), 0644);
  CHECK(ask(db.folder.path("copy.db"), "SELECT label FROM runs") == "//:a");
}

TEST_CASE("a run found in the cache belongs to no build here, and never replaces a known one") {
  const TemporaryLineage db;
  record_build(db.path, {made_run("own", "//:a")});
  Recorder recorder(db.path, {"mlbuild", "trial", 0});
  recorder.run_found(made_run("own", "//:renamed"));
  recorder.run_found(made_run("foreign", "//:b"));
  recorder.finish({.status = RunStatus::Done});
  CHECK(ask(db.path, "SELECT label || ':' || ifnull(build, '-') FROM runs ORDER BY run") == "//:a:1 //:b:-");
}

TEST_CASE("a run that another build found first still belongs to the build that made it") {
  const TemporaryLineage db;
  Recorder finder(db.path, {});
  finder.run_found(made_run("a", "//:a"));
  finder.finish({.status = RunStatus::Done});
  record_build(db.path, {made_run("a", "//:a")});
  CHECK(ask(db.path, "SELECT build || status FROM runs") == "2done");
}

TEST_CASE("a run is running while its build lives, and lost once that is killed") {
  const TemporaryLineage db;
  Child build([&] {
    Recorder recorder(db.path, {});
    recorder.run_started(made_run("a", "//:a").record);
    return pause() == 0;
  });
  wait_until("the run to be recorded", [&] { return Lineage::open(db.path) && db.open().last_run("//:a"); });
  record_build(db.path, {});
  CHECK(db.open().status(1) == RunStatus::Running);
  CHECK_FALSE(Baselines(db.path).of("//:a")->last_run_failed);

  build.kill_now();
  CHECK(db.open().status(1) == RunStatus::Lost);
  CHECK(Baselines(db.path).of("//:a")->last_run_failed);
  record_build(db.path, {});
  CHECK(ask(db.path, "SELECT status FROM runs") == "lost");
  CHECK(ask(db.path, "SELECT status FROM builds ORDER BY build") == "lost done done");

  // It had stored its result before it died.
  Recorder finder(db.path, {});
  finder.run_found(made_run("a", "//:a"));
  finder.finish({.status = RunStatus::Done});
  CHECK(ask(db.path, "SELECT build || status FROM runs") == "1done");
}

TEST_CASE("a recorder that is dropped ends its build") {
  const TemporaryLineage db;
  Recorder(db.path, {}).run_started(made_run("a", "//:a").record);
  CHECK(ask(db.path, "SELECT status FROM builds UNION ALL SELECT status FROM runs") == "failed lost");
}

TEST_CASE("eight builds at once share a database that none of them found") {
  for (const auto filesystem : {Recorder::Filesystem::Detect, Recorder::Filesystem::Network}) {
    const TemporaryLineage db;
    std::vector<std::unique_ptr<Child>> builds;
    builds.reserve(8);
    for (int child = 0; child < 8; ++child) {
      builds.push_back(std::make_unique<Child>([&] {
        for (int build = 0; build < 5; ++build) {
          Recorder recorder(db.path, {}, filesystem);
          recorder.run_ended(made_run(random_name(), "//:a"));
          recorder.run_found(made_run("shared", "//:b"));
          Lineage::open(db.path);
          recorder.finish({.status = RunStatus::Done});
        }
        return true;
      }));
    }
    for (const auto& build : builds) {
      CHECK(build->succeeds());
    }
    CHECK(ask(db.path, "SELECT count(*) FROM runs") == "41");
    CHECK(ask(db.path, "SELECT count(*) FROM builds WHERE status = 'done'") == "40");
  }
}

TEST_CASE("a network filesystem ends the use of the write-ahead log for good") {
  const TemporaryLineage db;
  record_build(db.path, {made_run("a", "//:a")});
  CHECK(ask(db.path, "PRAGMA journal_mode") == "wal");
  Recorder(db.path, {}, Recorder::Filesystem::Network).finish({.status = RunStatus::Done});
  record_build(db.path, {made_run("b", "//:b")});
  CHECK(ask(db.path, "PRAGMA journal_mode") == "delete");
  CHECK_FALSE(status_of(db.path + "-wal").exists());
  CHECK(ask(db.path, "SELECT id FROM runs ORDER BY run") == "a b");
}

TEST_CASE("a kill at any moment leaves the database sound, and no run in part") {
  for (const auto filesystem : {Recorder::Filesystem::Detect, Recorder::Filesystem::Network}) {
    const TemporaryLineage db;
    for (int moment = 0; moment < 25; ++moment) {
      Child build([&]() -> bool {
        while (true) {
          Recorder recorder(db.path, {}, filesystem);
          for (int run = 0; run < 20; ++run) {
            recorder.run_ended(made_run(random_name(), "//:a"));
          }
        }
      });
      usleep(moment * 1500);
      build.kill_now();
      REQUIRE(check_lineage(db.path).empty());
    }
    record_build(db.path, {made_run("last", "//:a")});
    CHECK(ask(db.path, "SELECT count(*) FROM runs") == ask(db.path, "SELECT count(*) FROM outputs"));
  }
}

TEST_CASE("when the database cannot grow, the build is told and earlier runs stay whole") {
  const TemporaryLineage db;
  record_build(db.path, {made_run("a", "//:a")});
  Child build([&] {
    const rlimit limit{256'000, 256'000};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    RunDetails large = made_run("large", "//:large");
    large.record.manifest.assign(1'000'000, 'x');
    return contains(error_of([&] { record_build(db.path, {large}); }), "cannot use " + db.path);
  });
  CHECK(build.succeeds());
  CHECK(check_lineage(db.path).empty());
  record_build(db.path, {made_run("b", "//:b")});
  CHECK(ask(db.path, "SELECT id FROM runs ORDER BY run") == "a b");
}

TEST_CASE("what could not be written is tried again at the end") {
  const TemporaryFolder folder;
  const std::string database = folder.path("late/lineage.db");
  Recorder recorder(database, {});
  recorder.run_ended(made_run("a", "//:a"));
  usleep(50'000);
  make_folders(folder.path("late"));
  CHECK(recorder.finish({.status = RunStatus::Done}) == 1);
  CHECK(ask(database, "SELECT id FROM runs") == "a");
}

TEST_CASE("a database saved in format 1 is still read and added to") {
  const TemporaryLineage db;
  sqlite::Database(db.path, sqlite::Database::Mode::Create)
      .run_script(read_file(source_folder() + "/tests/lineage/format1.sql"));
  CHECK(check_lineage(db.path).empty());
  Lineage lineage = db.open();
  const std::vector<Sighting> makers = find_makers(lineage, read_sample(db.folder.write("copy", "ABC\n")));
  REQUIRE(makers.size() == 1);
  CHECK(makers[0].inner == "weights");
  const StoredRun run = lineage.run(makers[0].run);
  CHECK(run.record.label == "//:train");
  CHECK(run.params.at("lr") == "0.125");
  CHECK(run.record.inputs.at(0).origin == "//:prepare#out");
  CHECK(lineage.history(run.number).size() == 2);
  CHECK(record_build(db.path, {made_run("new", "//:train")}) == 2);
}

TEST_CASE("a reader leaves format 1 as it is, and a build migrates it") {
  const TemporaryLineage db;
  sqlite::Database(db.path, sqlite::Database::Mode::Create)
      .run_script(read_file(source_folder() + "/tests/lineage/format1.sql"));
  const std::string saved = read_file(db.path);
  {
    Lineage lineage = db.open();
    CHECK(!lineage.run(1).record.action);
    CHECK(!lineage.tree(Digest::of("other")));
    CHECK(check_lineage(db.path).empty());
  }
  CHECK((read_file(db.path) == saved));

  RunDetails run = made_run("new", "//:new");
  run.record.action = std::make_shared<const Action>();
  record_build(db.path, {run});
  CHECK(ask(db.path, "PRAGMA user_version") == "3");
  Lineage lineage = db.open();
  CHECK(lineage.run(lineage.run_with_id("new").value()).record.action);
  CHECK(lineage.last_run("//:train"));
}

TEST_CASE("format 1 that has the tables of format 2 keeps their rows") {
  const TemporaryLineage db;
  Tree large;
  for (int number = 10'000; number < 12'000; ++number) {
    large.push_back({std::to_string(number), file_content("x"), ""});
  }
  const Digest digest = content_of(large).digest;
  RunDetails run = made_run("old", "//:a");
  run.record.action = std::make_shared<const Action>();
  run.trees.emplace_back(digest, std::make_shared<const Tree>(large));
  record_build(db.path, {run});
  for (const std::string part :
       {"INDEX run_here_by_label", "TABLE team_entry", "TABLE team_cursor", "TABLE team_fault",
        "INDEX input_by_origin", "VIEW tags", "VIEW notes", "VIEW usage_history", "TABLE experiment_hit",
        "TABLE tag", "TABLE note", "TABLE usage_point", "TABLE curve_part", "TABLE step_time"}) {
    ask(db.path, "DROP " + part);
  }
  ask(db.path, "PRAGMA user_version = 1");

  const auto is_whole = [&] {
    Lineage lineage = db.open();
    return lineage.run(1).record.action && lineage.tree(digest) == large;
  };
  CHECK(is_whole());
  CHECK(ask(db.path, "PRAGMA user_version") == "1");
  record_build(db.path, {});
  CHECK(is_whole());
  CHECK(ask(db.path, "PRAGMA user_version") == "3");
}

TEST_CASE("a newer format is refused and left alone") {
  const TemporaryLineage db;
  record_build(db.path, {made_run("a", "//:a")});
  ask(db.path, "PRAGMA user_version = 999");
  CHECK_MENTIONS(error_of([&] { record_build(db.path, {}); }), "has format 999");
  CHECK_MENTIONS(error_of([&] { db.open(); }), "has format 999");
  CHECK_MENTIONS(check_lineage(db.path), "has format 999");
  CHECK_FALSE(Baselines(db.path).of("//:a"));
  CHECK(ask(db.path, "SELECT count(*) FROM builds") == "1");
}

TEST_CASE("the check reports damage, and nothing for a database that is absent") {
  const TemporaryLineage db;
  CHECK(check_lineage(db.path).empty());
  CHECK_FALSE(Baselines(db.path).of("//:a"));
  CHECK(list_folder(db.folder.path()).empty());

  record_build(db.path, {run_with_everything()});
  ask(db.path, "UPDATE tree SET entries = x'00'");
  CHECK_MENTIONS(check_lineage(db.path), "does not match its digest");
  const std::string text = db.folder.write("text.db", std::string(5000, 'x'));
  CHECK_MENTIONS(check_lineage(text), "not a database");
}

TEST_CASE("a baseline is the run behind the outputs, or else the last run") {
  const TemporaryLineage db;
  RunDetails good = made_run("good", "//:a");
  add_param(good, "lr", "1");
  RunDetails bad = made_run("bad", "//:a");
  add_param(bad, "lr", "2");
  bad.record.status = RunStatus::Failed;

  record_build(db.path, {bad});
  CHECK(Baselines(db.path).of("//:a")->manifest == bad.record.manifest);
  record_build(db.path, {good});
  CHECK_FALSE(Baselines(db.path).of("//:a")->last_run_failed);
  bad.record.result.run = "bad again";
  record_build(db.path, {bad});
  Baselines baselines(db.path);
  CHECK(baselines.of("//:a")->manifest == good.record.manifest);
  CHECK(baselines.of("//:a")->last_run_failed);
  CHECK_FALSE(baselines.of("//:other"));
}

}  // namespace mlbuild::test
