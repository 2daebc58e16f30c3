#include "os/fs/files.h"
#include "support/fake_build.h"

namespace mlbuild::test {
namespace {

void fail_first(FakeBuild& fake, size_t failures) {
  fake.machine.on_run = [&fake, failures](const Job& /*job*/, Outcome& outcome) {
    if (fake.machine.jobs.size() <= failures) {
      outcome.times.run = 1;
      outcome.fail(failure("exit status 3"));
    }
  };
}

TEST_CASE("each retry is a run of its own, and says what it follows") {
  FakeBuild fake;
  fake.declare(fake_step("a", "retries = 5"));
  fail_first(fake, 2);
  REQUIRE(fake.build() == "a a a");
  CHECK(fake.report("a").status == Status::Ran);
  CHECK(fake.report("a").error == "");
  CHECK(fake.report("a").reasons == Strings{"never built", "retry 2 after: exit status 3"});
  CHECK(fake.notices.at(0) == "//:a failed (exit status 3); retry 1 of 5");
  CHECK(fake.runs.at(1).status == RunStatus::Failed);
  CHECK(fake.runs.at(2).status == RunStatus::Done);
  CHECK(fake.runs.at(1).result.run != fake.runs.at(2).result.run);
}

TEST_CASE("a step fails when its retries are used up, and the failure is not cached") {
  FakeBuild fake;
  fake.declare(fake_step("a", "retries = 1"));
  fail_first(fake, 2);
  CHECK(fake.build() == "a a");
  CHECK(fake.report("a").status == Status::Failed);
  fail_first(fake, 0);
  CHECK(fake.build() == "a");
}

TEST_CASE("a forced step starts afresh, but its retry keeps the checkpoint") {
  FakeBuild fake;
  fake.declare(fake_step("a", "retries = 1"));
  fake.options.mode = BuildMode::Force;
  fail_first(fake, 1);
  REQUIRE(fake.build() == "a a");
  CHECK(fake.machine.jobs[0].purpose == Job::Purpose::Rebuild);
  CHECK(fake.machine.jobs[1].purpose == Job::Purpose::Retry);
}

TEST_CASE("a step that is done is not retried because of what goes wrong afterwards") {
  FakeBuild fake;
  fake.declare(fake_step("a", "retries = 3"));
  fake.machine.on_run = [](const Job& /*job*/, Outcome& outcome) {
    outcome.release = [] { throw failure("the link is down"); };
  };
  CHECK(fake.build() == "a");
  CHECK(fake.report("a").status == Status::Failed);
  CHECK_MENTIONS(join(fake.report("a").hints, "\n"), "its outputs are stored");
}

TEST_CASE("a source that changes as its step starts is given as a copy, and the false start leaves no run") {
  FakeBuild fake;
  fake.write("in", "old");
  fake.declare(fake_step("a", "srcs = ['in']"));
  std::string given;
  fake.machine.on_run = [&](const Job& job, Outcome& /*outcome*/) {
    if (fake.machine.jobs.size() == 1) {
      fake.write("in", "newer");
      throw SourceChanged("in");
    }
    given = read_file(job.local.at(0).path);
  };
  REQUIRE(fake.build() == "a a");
  CHECK(given == "old");
  REQUIRE(fake.runs.size() == 1);
  CHECK(fake.runs[0].inputs.at(0).content.digest == Digest::of("old"));
}

TEST_CASE("a source that never stops changing fails its step") {
  FakeBuild fake;
  fake.declare(fake_step("a"));
  fake.machine.on_run = [](const Job& /*job*/, Outcome& /*outcome*/) { throw SourceChanged("in"); };
  CHECK(fake.build() == "a a a a a");
  CHECK(fake.report("a").status == Status::Failed);
  CHECK_MENTIONS(fake.report("a").error, "in kept changing");
  CHECK(fake.runs.empty());
}

TEST_CASE("what was kept in case of a kill is released only once the result is stored") {
  FakeBuild fake;
  fake.declare(fake_step("a"));
  bool store_is_broken = false;
  std::vector<size_t> results_at_release;
  fake.machine.on_run = [&](const Job& job, Outcome& outcome) {
    outcome.release = [&, key = job.key] {
      results_at_release.push_back(store_is_broken ? 0 : fake.store().results(key).size());
    };
    if (store_is_broken) {
      const std::string lock = fake.store().layout().area("contents.lock");
      remove_tree(lock);
      make_folders(lock);
    }
  };
  SECTION("stored") {
    fake.build();
    CHECK(results_at_release == std::vector<size_t>{1});
  }
  SECTION("not stored") {
    store_is_broken = true;
    fake.build();
    CHECK(results_at_release.empty());
    CHECK(fake.report("a").status == Status::Failed);
    CHECK_MENTIONS(join(fake.report("a").hints, "\n"), "mlbuild get");
  }
}

TEST_CASE("a result is not reused if a host file changed while its step ran") {
  FakeBuild fake;
  fake.declare(fake_step("a"));
  fake.machine.on_run = [](const Job& /*job*/, Outcome& outcome) { outcome.changed_host_file = "/lib/x"; };
  CHECK(fake.build() == "a");
  CHECK(fake.report("a").usable);
  CHECK_MENTIONS(fake.notices.at(0), "will not be reused");
  CHECK(fake.build() == "a");
}

TEST_CASE("the action that the executor got is stored with the run, in the store and for the lineage") {
  FakeBuild fake;
  fake.write("in", "1");
  fake.declare(fake_step("a", "srcs = ['in']\nparams.lr = 0.5\ntimeout = '90s'"));
  REQUIRE(fake.build() == "a");
  const Job& job = fake.machine.jobs[0];
  for (const RunRecord& record : {fake.store().results(job.key).at(0), fake.runs.at(0)}) {
    REQUIRE(record.action);
    CHECK(encode(*record.action) == encode(job.action));
    CHECK(record.action->timeout == 90);
    CHECK(manifest_of(*record.action).key() == record.result.key);
    CHECK(record.started_ms == fake.clock.unix_milliseconds());
  }
}

TEST_CASE("a stored file with the wrong bytes is found out when it is placed, and its step runs again") {
  FakeBuild fake;
  fake.declare(fake_step("a"));
  fake.build();
  const std::string made = read_file(fake.path("mlbuild-out/a/out"));
  const std::string blob = fake.store().layout().blob(Digest::of(made));
  remove_tree(fake.path("mlbuild-out"));
  remove_tree(blob);
  put_file(blob, std::string(made.size(), '?'));
  CHECK(fake.build() == "a");
  CHECK(fake.report("a").reasons == Strings{"its stored result is damaged or incomplete"});
  CHECK(read_file(fake.path("mlbuild-out/a/out")) == made);
}

}  // namespace
}  // namespace mlbuild::test
