#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "support/catch.h"
#include "support/fakes.h"

namespace mlbuild::test {

/// Drives the real engine and store in a temporary workspace, on a fake executor and a fake clock.
///
///     FakeBuild fake;
///     fake.declare(fake_step("a"));
///     CHECK(fake.build() == "a");
class FakeBuild : BuildDisplay, BuildHistory {
  TemporaryFolder folder_;

 public:
  FakeBuild() { write("workspace.toml", ""); }

  FakeMachine machine;
  FakeClock clock;
  BuildOptions options{.executor = "fake"};
  Variables::Map variables;
  bool skips_unchanged_packages = false;

  /// What the last build told the user, and the lineage.
  Strings notices;
  std::vector<RunRecord> runs;

  std::string path(std::string_view name) const { return folder_.path(name); }
  void write(std::string_view name, std::string_view bytes) const { folder_.write(name, bytes); }
  void declare(const std::string& targets) const { write("BUILD.toml", targets); }

  /// Builds everything. Gives the names of the jobs that the executor got, in order and separated by spaces.
  std::string build() {
    last_.reset();
    machine.jobs.clear();
    notices.clear();
    runs.clear();
    last_ = std::make_unique<Build>(*this);
    std::vector<Pattern> patterns{parse_pattern("//...", "").value()};
    if (skips_unchanged_packages) {
      patterns = last_->engine.narrow(patterns, last_->packages);
    }
    last_->graph = load_graph(last_->workspace, last_->packages, patterns, LoadPurpose::Build);
    last_->engine.prepare(last_->graph);
    reports_ = last_->engine.build(last_->graph);
    Strings names;
    for (const Job& job : machine.jobs) {
      names.push_back(job.action.label.substr(job.action.label.find(':') + 1));
    }
    return join(names, " ");
  }

  const TargetReport& report(const std::string& name) const {
    const auto found = std::ranges::find(reports_, "//:" + name, &TargetReport::label);
    REQUIRE(found != reports_.end());
    return **found;
  }

  /// How many targets the last build looked up.
  size_t looked_up() const { return reports_.size(); }

  /// Whether all that the last build read would be found again, as `--watch` asks.
  bool reads_hold() {
    RecordedReads reads = last_->packages.reads();
    for (const TargetReport* report : reports_) {
      std::ranges::copy(report->target->reads, std::back_inserter(reads));
      std::ranges::copy(report->reads, std::back_inserter(reads));
    }
    Build later(*this);
    return later.engine.hold(reads, later.packages);
  }

  Engine& engine() { return last_->engine; }

  /// Of the build that is running, or that ran last.
  Store& store() { return last_->engine.store(); }

 private:
  struct Build {
    explicit Build(FakeBuild& fake)
        : workspace(open_workspace(fake.folder_.path(), fake.variables)),
          packages(workspace, {}),
          engine(workspace, fake.options, fake.spawner_, {fake, fake, fake.clock}) {
      engine.executors().add(std::make_unique<FakeExecutor>(fake.machine, engine.store()));
    }

    Workspace workspace;
    PackageSet packages;
    Graph graph;
    Engine engine;
  };

  void step_started(const std::string& /*label*/, const Action& /*action*/) override {}
  void step_staged(const std::string& /*label*/, const std::string& /*output_folder*/) override {}
  void step_output(const std::string& /*label*/, std::string_view /*bytes*/) override {}
  void step_progress(const std::string& /*label*/, const Progress& /*progress*/) override {}
  void target_finished(const TargetReport& /*report*/) override {}

  void notice(const std::string& text) override {
    const std::lock_guard lock(mutex_);
    notices.push_back(text);
  }

  void run_ended(const RunDetails& details) override {
    const std::lock_guard lock(mutex_);
    runs.push_back(details.record);
  }

  void outputs_placed(const std::string& label, const std::string& run) override {
    const std::lock_guard lock(mutex_);
    placed_[label] = run;
  }

  std::string placed_run(const std::string& label) override {
    const std::lock_guard lock(mutex_);
    return placed_[label];
  }

  std::map<std::string, std::string> placed_;
  Spawner spawner_;
  std::mutex mutex_;
  std::unique_ptr<Build> last_;
  std::vector<const TargetReport*> reports_;
};

}  // namespace mlbuild::test
