#include <barrier>
#include <set>
#include <thread>

#include "support/fake_build.h"

namespace mlbuild::test {
namespace {

std::string after(const std::string& name) {
  return "inputs.before = ':" + name + "'";
}

void fail_step(FakeBuild& fake, const std::string& label) {
  fake.machine.on_run = [label](const Job& job, Outcome& outcome) {
    if (job.action.label == label) {
      outcome.fail(failure("exit status 3"));
    }
  };
}

/// Holds each job until a second one is running too, and notes the most CPUs and GPUs that were in use.
struct Pairs {
  explicit Pairs(FakeBuild& fake) {
    fake.machine.on_run = [this](const Job& job, Outcome& /*outcome*/) {
      std::unique_lock lock(mutex);
      cpus += job.action.cpus;
      most_cpus = std::max(most_cpus, cpus);
      gpus.insert(job.gpus.begin(), job.gpus.end());
      gpus_at_once.insert(join(Strings(gpus.begin(), gpus.end()), ","));
      lock.unlock();
      both_running.arrive_and_wait();
      lock.lock();
      cpus -= job.action.cpus;
      for (const std::string& gpu : job.gpus) {
        gpus.erase(gpu);
      }
    };
  }

  std::barrier<> both_running{2};
  std::mutex mutex;
  int cpus = 0;
  int most_cpus = 0;
  std::multiset<std::string> gpus;
  std::set<std::string> gpus_at_once;
};

void declare_six(const FakeBuild& fake, const std::string& resources) {
  std::string targets;
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) {
    targets += fake_step(name, resources);
  }
  fake.declare(targets);
}

TEST_CASE("a step runs after what it needs, is given those outputs, and runs once") {
  FakeBuild fake;
  fake.machine.cpus = 4;
  fake.declare(fake_step("a", after("b")) + fake_step("b", after("c")) + fake_step("c"));
  REQUIRE(fake.build() == "c b a");
  const UsedInput& given = fake.machine.jobs.back().action.files.at(0);
  CHECK(given.content == fake.report("b").result->outputs.at(0).content);
  CHECK(given.producer == fake.report("b").result->run);
  CHECK(fake.build() == "");
  CHECK(fake.report("a").status == Status::Cached);
}

TEST_CASE("as many steps run at once as their CPUs allow") {
  FakeBuild fake;
  fake.machine.cpus = 5;
  declare_six(fake, "resources.cpus = 2");
  Pairs pairs(fake);
  fake.build();
  CHECK(fake.runs.size() == 6);
  CHECK(pairs.most_cpus == 4);
}

TEST_CASE("two running steps never have the same GPU") {
  FakeBuild fake;
  fake.machine.cpus = 8;
  fake.machine.gpus = {"0", "1"};
  declare_six(fake, "resources.gpus = 1");
  Pairs pairs(fake);
  fake.build();
  CHECK(fake.runs.size() == 6);
  CHECK(pairs.gpus_at_once.contains("0,1"));
  CHECK(std::ranges::includes(Strings{"0", "0,1", "1"}, pairs.gpus_at_once));
}

TEST_CASE("a step that wants more CPUs than there are still runs, but too many GPUs stop the build first") {
  FakeBuild fake;
  fake.declare(fake_step("a", "resources.cpus = 64"));
  CHECK(fake.build() == "a");
  fake.declare(fake_step("b") + fake_step("c", after("b") + "\nresources.gpus = 1"));
  CHECK_THROWS_AS(fake.build(), Error);
  CHECK(fake.machine.jobs.empty());
}

TEST_CASE("the longest chain starts first: by its steps, and then by the time that they took") {
  FakeBuild fake;
  fake.declare(fake_step("a") + fake_step("x") + fake_step("y", after("x")) + fake_step("z", after("y")));
  fake.machine.on_run = [](const Job& job, Outcome& outcome) {
    outcome.times.run = job.action.label == "//:a" ? 1 : 0.1;
  };
  CHECK(fake.build() == "x y a z");
  fake.options.mode = BuildMode::Force;
  CHECK(fake.build() == "a x y z");
}

TEST_CASE("a failure stops the build, or with keep_going only what needs it") {
  FakeBuild fake;
  fake.declare(fake_step("a") + fake_step("b", after("a")) + fake_step("c", after("b")) + fake_step("other"));
  fail_step(fake, "//:a");
  SECTION("by default") {
    CHECK(fake.build() == "a");
    CHECK(fake.report("other").status == Status::Skipped);
  }
  SECTION("with keep_going") {
    fake.options.keep_going = true;
    CHECK(fake.build() == "a other");
    CHECK(fake.report("other").status == Status::Ran);
  }
  CHECK(fake.report("a").status == Status::Failed);
  CHECK(fake.report("a").error == "exit status 3");
  CHECK(fake.report("b").status == Status::Skipped);
  CHECK(fake.report("b").reasons == Strings{"needs //:a, which was not built"});
  CHECK(fake.report("c").reasons == Strings{"needs //:b, which was not built"});
}

TEST_CASE("a dry run gives the executor nothing, and marks what needs a stale step as stale") {
  FakeBuild fake;
  fake.declare(fake_step("a") + fake_step("b", after("a")));
  fake.options.mode = BuildMode::DryRun;
  CHECK(fake.build() == "");
  CHECK(fake.report("a").reasons == Strings{"never built"});
  CHECK(fake.report("b").status == Status::Stale);
  CHECK(fake.report("b").reasons == Strings{"needs //:a, which is stale"});
}

/// //:tune sweeps x from 1 to 4. The loss is least at 3, and the trial with 2 fails.
void declare_sweep(FakeBuild& fake, int max_parallel) {
  fake.declare(fake_step("fit", "params.x = 0") + fake_step("use", after("tune")) +
               fmt::format("[tune]\nrule = 'sweep'\n[tune.params]\ntarget = ':fit'\nmetric = 'loss'\n"
                           "method = 'grid'\nspace.x = [1, 2, 3, 4]\nmax_parallel = {}\n",
                           max_parallel));
  fake.machine.on_run = [](const Job& job, Outcome& outcome) {
    const Named<Value>* param = find_named(job.action.params, "x");
    const double x = param != nullptr ? param->value.number() : 0;
    outcome.metrics = {{"loss", (x - 3) * (x - 3)}};
    if (x == 2) {
      outcome.fail(failure("it diverged"));
    }
  };
}

TEST_CASE("a sweep expands on an executor with one slot, and a failed trial fails nothing else") {
  FakeBuild fake;
  declare_sweep(fake, 4);
  fake.build();
  REQUIRE(fake.machine.jobs.size() == 5);
  CHECK(fake.report("tune[trial-2]").status == Status::Failed);
  CHECK(fake.report("tune").reasons == Strings{"trial-3 is the best of 4 trials"});
  CHECK(fake.report("use").status == Status::Ran);
  CHECK(fake.machine.jobs.back().action.files.at(0).producer == fake.report("tune[trial-3]").result->run);
  CHECK(fake.build() == "tune[trial-2]");
}

TEST_CASE("a sweep holds no thread while its trials run") {
  FakeBuild fake;
  declare_sweep(fake, 1);
  std::set<std::thread::id> threads;
  fake.machine.on_run = [&threads, trial = fake.machine.on_run](const Job& job, Outcome& outcome) {
    threads.insert(std::this_thread::get_id());
    trial(job, outcome);
  };
  CHECK(fake.build() == "tune[trial-1] tune[trial-2] tune[trial-3] tune[trial-4] use");
  // The calling thread took the sweep, so it could run no trial if the sweep had kept it.
  CHECK(threads == std::set{std::this_thread::get_id()});
}

}  // namespace
}  // namespace mlbuild::test
