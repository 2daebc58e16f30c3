// Each kind of change, against each caller of the validator.

#include "adopt/discovery_executor.h"
#include "executors/remote/remote_executor.h"
#include "support/fake_build.h"
#include "worker/checkpoint.h"

namespace mlbuild::test {
namespace {

/// What an edit changes.
enum class Part { Nothing, UnusedFile, Source, Action, Observed, Host };

std::string declaration(const std::string& more = "params.n = 1") {
  return fake_step("a",
                   "srcs = ['src']\nmay_read = ['lib']\npass_env = ['SEED*']\ninputs.data = 'data'\n"
                   "params_from = ['params.yaml']\ncheckpoint = true\n" +
                       more);
}

struct Edit {
  const char* name;
  Part part;
  void (*apply)(FakeBuild&);
};

const std::vector<Edit> kEdits{
    {"a file that nothing names", Part::Nothing, [](FakeBuild& fake) { fake.write("notes", "2"); }},
    {"a variable that is not passed", Part::Nothing, [](FakeBuild& fake) { fake.variables["OTHER"] = "2"; }},
    {"an unused file under may_read", Part::UnusedFile,
     [](FakeBuild& fake) { fake.write("lib/unused", "22"); }},
    {"a source", Part::Source, [](FakeBuild& fake) { fake.write("src", "22"); }},
    {"an input", Part::Action, [](FakeBuild& fake) { fake.write("data", "22"); }},
    {"a param", Part::Action, [](FakeBuild& fake) { fake.declare(declaration("params.n = 22")); }},
    {"a file of params", Part::Action, [](FakeBuild& fake) { fake.write("params.yaml", "lr: 22"); }},
    {"a passed variable", Part::Action, [](FakeBuild& fake) { fake.variables["SEED_2"] = "2"; }},
    {"a file that was read", Part::Observed, [](FakeBuild& fake) { fake.write("lib/used", "22"); }},
    {"a file that is gone", Part::Observed, [](FakeBuild& fake) { remove_tree(fake.path("lib/used")); }},
    {"a file that was looked for", Part::Observed, [](FakeBuild& fake) { fake.write("lib/absent", "2"); }},
    {"a folder that was listed", Part::Observed, [](FakeBuild& fake) { fake.write("lib/listed/new", "2"); }},
    {"a file of the host", Part::Host, [](FakeBuild& fake) { fake.machine.host_files["/bin/tool"] = "2"; }},
};

bool matters(Part part) {
  return part > Part::UnusedFile;
}

bool keeps_the_key(Part part) {
  return part != Part::Source && part != Part::Action;
}

/// One target, built once.
class Built : public FakeBuild {
 public:
  Built() {
    for (const char* name : {"src", "data", "notes", "lib/used", "lib/unused", "lib/listed/old"}) {
      write(name, "1");
    }
    write("params.yaml", "lr: 1");
    declare(declaration());
    machine.host_files = {{"/bin/tool", "1"}};
    machine.uses = {{ObservedInput::Kind::File, "lib/used"},
                    {ObservedInput::Kind::File, "lib/absent"},
                    {ObservedInput::Kind::Listing, "lib/listed"}};
    machine.on_run = [this](const Job& job, const Outcome& made) {
      if (!first) {
        first = job;
        outcome = made;
      }
    };
    REQUIRE(build() == "a");
  }

  std::optional<Job> first;
  Outcome outcome;  ///< Of the first run.

  /// The job as it would be described now.
  Job job_now() {
    options.mode = BuildMode::Force;
    build();
    Job job = machine.jobs.at(0);
    job.purpose = Job::Purpose::Build;
    return job;
  }
};

class Silence : public JobListener {
 public:
  void notice(const std::string& /*text*/) override {}
};

/// Has a finished job of an earlier build, and notes whether another is submitted.
class ClusterWithJob : public Cluster {
 public:
  ClusterWithJob(const ClusterContext& site, const Outcome& left, HostProbe& host, bool& was_submitted)
      : Cluster(site), job_(std::make_shared<Ended>(left, was_submitted)), host_(host) {}

  size_t slots() const override { return 1; }
  RemoteCapacity capacity() override { return {}; }
  std::shared_ptr<ClusterJob> open_job(const std::string& /*name*/) override { return job_; }

  Strings host_differences(const std::string& inputs) override {
    return host_.host_differences({}, decode<ObservedInputs>(inputs).value());
  }

 private:
  struct Ended : ClusterJob {
    Ended(const Outcome& left, bool& was_submitted) : end(JobEnd{left}), submitted(was_submitted) {}

    void send(const Submission& /*submission*/) override {
      submitted = true;
      throw failure("the fake cluster runs nothing");
    }
    void start(const Job& /*job*/) override {}
    QueueState queue_state() override { return {}; }
    JobState poll(bool /*reads_log*/) override { return {.end = end}; }
    void fetch(const Content& /*content*/, bool /*sync*/) override {}
    void cancel() override {}
    void forget() override { end.reset(); }

    std::optional<JobEnd> end;
    bool& submitted;
  };

  std::shared_ptr<Ended> job_;
  HostProbe& host_;
};

TEST_CASE("a lookup is a miss after exactly the changes that matter") {
  for (const Edit& edit : kEdits) {
    INFO(edit.name);
    Built fake;
    edit.apply(fake);
    CHECK(fake.build() == (matters(edit.part) ? "a" : ""));
  }
}

TEST_CASE("an unchanged package is read again after any change to what it read") {
  Built fake;
  Strings members;
  for (size_t i = 0; i < UnchangedPackages::kFewestTargets; ++i) {
    members.push_back(std::to_string(i));
  }
  fake.write("filler/BUILD.toml", "[many]\ncommand = 'make'\nmatrix.n = [" + join(members, ",") + "]");
  fake.skips_unchanged_packages = true;
  for (const Edit& edit : kEdits) {
    INFO(edit.name);
    fake.build();
    fake.build();
    fake.build();
    REQUIRE(fake.looked_up() == 0);
    edit.apply(fake);
    CHECK(contains(" " + fake.build() + " ", " a ") == matters(edit.part));
    CHECK((fake.looked_up() > 0) == (edit.part != Part::Nothing));
  }
}

TEST_CASE("a watch builds again after any change to what the build read") {
  for (const Edit& edit : kEdits) {
    INFO(edit.name);
    Built fake;
    fake.build();
    edit.apply(fake);
    CHECK(fake.reads_hold() == (edit.part == Part::Nothing));
  }
}

TEST_CASE("accept takes edits to sources and to observed files, and no other change") {
  for (const Edit& edit : kEdits) {
    INFO(edit.name);
    Built fake;
    edit.apply(fake);
    fake.options.mode = BuildMode::Accept;
    CHECK(fake.build() == "");
    CHECK(fake.report("a").was_accepted == (edit.part == Part::Source || edit.part == Part::Observed));
    CHECK((fake.report("a").status == Status::Failed) ==
          (edit.part == Part::Action || edit.part == Part::Host));
  }
}

TEST_CASE("a checkpoint is resumed unless a change matters") {
  for (const Edit& edit : kEdits) {
    INFO(edit.name);
    Built fake;
    const auto open = [&](const Job& job) {
      Worker& worker = fake.engine().worker();
      return Checkpoint(job, fake.store(), worker.host(), worker.validator(),
                        fake.engine().executors().named("fake").platform());
    };
    {
      Checkpoint killed = open(*fake.first);
      write_file(killed.files().folder + "/checkpoint/state", "days of work");
      killed.close(fake.outcome);
    }
    edit.apply(fake);
    const Job job = fake.job_now();
    CHECK(open(job).resumption().runs == (matters(edit.part) ? Strings() : Strings{fake.first->run}));
  }
}

TEST_CASE("a job that is picked up is used unless a change matters") {
  for (const Edit& edit : kEdits) {
    if (!keeps_the_key(edit.part)) {
      continue;  // The job then has another name.
    }
    INFO(edit.name);
    Built fake;
    fake.outcome.shown = fake.first->action.readable;
    edit.apply(fake);
    const Job job = fake.job_now();
    const Variables variables({});
    const ClusterContext context{.settings = {.name = "cluster"},
                                 .folder = fake.path(".mlbuild/executors/cluster"),
                                 .variables = variables,
                                 .store = fake.store()};
    bool was_submitted = false;
    RemoteExecutor executor(
        std::make_unique<ClusterWithJob>(context, fake.outcome,
                                         fake.engine().executors().named("fake").platform(), was_submitted),
        fake.engine().worker());
    Silence listener;
    CHECK(executor.run(job, listener).succeeded() == !matters(edit.part));
    CHECK(was_submitted == matters(edit.part));
  }
}

TEST_CASE("add takes its discovery run unless what that used has changed") {
  for (const Edit& edit : kEdits) {
    if (edit.part > Part::UnusedFile && edit.part != Part::Observed) {
      continue;  // `add` declares the target itself, on the machine that has just run it.
    }
    INFO(edit.name);
    Built fake;
    edit.apply(fake);
    const Job job = fake.job_now();
    SpareFolders spares(fake.store());
    DiscoveryRun discovery{*fake.first, fake.outcome, std::make_unique<StepFolder>(spares, "discovery")};
    for (const ObservedInput& use : fake.machine.uses) {
      const bool lists = use.kind == ObservedInput::Kind::Listing;
      discovery.step->trace.push_back({.kind = lists ? Access::Kind::Listing : Access::Kind::Lookup,
                                       .path = use.name,
                                       .in_workspace = true});
    }
    const adopt::DiscoveryExecutor executor(fake.engine().executors().local(), fake.engine().worker(),
                                            discovery);
    CHECK(executor.mismatch(job).empty() == !matters(edit.part));
  }
}

}  // namespace
}  // namespace mlbuild::test
