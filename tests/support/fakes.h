#pragma once

#include <fmt/format.h>

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "cache/workspace_inputs.h"
#include "execution/executor.h"
#include "support/temporary_folder.h"
#include "workspace/declarations/loader.h"
#include "workspace/settings/settings_file.h"

// For tests that link the engine's layers. They cannot also include support/workspace.h, whose Outcome and
// TargetReport would hide the engine's.
namespace mlbuild::test {

/// Stands still until it is advanced.
class FakeClock : public Clock {
 public:
  double steady_seconds() const override { return seconds_; }
  int64_t unix_nanoseconds() const override { return static_cast<int64_t>(seconds_ * 1e9); }
  void advance(double seconds) { seconds_ += seconds; }

 private:
  std::atomic<double> seconds_ = 1000;
};

/// What a fake executor's machine is like, and what it has been asked to run.
struct FakeMachine {
  int cpus = 1;
  Strings gpus;
  bool supports_tracing = true;
  std::map<std::string, std::string> host_files;  ///< Every step reads them all.

  ObservedInputs uses;  ///< What every step with `may_read` uses, without the states.

  /// Called while a job runs, on its thread. It may change the outcome, or throw SourceChanged.
  std::function<void(const Job&, Outcome&)> on_run;

  std::mutex mutex;
  std::vector<Job> jobs;  ///< In the order in which they started.
};

/// Starts no process. Each output is a file that holds the job's snapshot key, or a folder with that file.
class FakeExecutor : public Executor, public Platform {
 public:
  FakeExecutor(FakeMachine& machine, Store& store)
      : machine_(machine),
        store_(store),
        gpus_([&machine] { return machine.gpus; }),
        pool_(machine.cpus, gpus_) {}

  Platform& platform() override { return *this; }
  const ExecutorSettings& settings() const override { return settings_; }
  ResourcePool& resources() override { return pool_; }
  int all_cpus() override { return machine_.cpus; }
  int gpus() override { return static_cast<int>(machine_.gpus.size()); }
  const Trainer& trainer() override { throw failure("the fake executor has no trainer"); }
  bool supports_tracing() override { return machine_.supports_tracing; }

  Strings host_differences(const Digest& /*set*/, const ObservedInputs& inputs) override {
    Strings differences;
    for (const ObservedInput& input : inputs) {
      if (Digest::of(machine_.host_files.at(input.name)) != input.state) {
        differences.push_back(input.name + " changed");
      }
    }
    return differences;
  }

  Outcome run(const Job& job, JobListener& listener) override {
    {
      const std::lock_guard lock(machine_.mutex);
      machine_.jobs.push_back(job);
    }
    Outcome outcome{.host_inputs = host_inputs(), .observed = machine_.supports_tracing};
    for (const Output& output : job.action.outputs) {
      outcome.outputs.push_back({output.name, output.path, make(output, job.snapshot_key().digest.hex())});
    }
    if (job.action.readable) {
      const Tree& tree = *job.action.readable;
      ObservedInputs used = machine_.uses;
      used.push_back({ObservedInput::Kind::Variable, "", "NAMED"});
      outcome.workspace_inputs = std::make_shared<const ObservedInputs>(with_states(used, tree));
      keep_files_read(*outcome.workspace_inputs, tree, job.readable_folder, store_);
    }
    if (machine_.on_run) {
      machine_.on_run(job, outcome);
    }
    listener.started({}, "");
    return outcome;
  }

 private:
  std::shared_ptr<const ObservedInputs> host_inputs() const {
    ObservedInputs inputs;
    for (const auto& [path, bytes] : machine_.host_files) {
      inputs.push_back({ObservedInput::Kind::File, path, "", Digest::of(bytes)});
    }
    return std::make_shared<const ObservedInputs>(std::move(inputs));
  }

  Content make(const Output& output, const std::string& bytes) {
    const std::string path = store_.scratch_path();
    put_file(output.shape == Output::Shape::Folder ? path + "/part" : path, bytes);
    const Scan scan = scan_output(path, store_.digests());
    store_.put_moved(path, scan);
    return scan.content;
  }

  FakeMachine& machine_;
  Store& store_;
  ExecutorSettings settings_{.name = "fake"};
  Lazy<Strings> gpus_;
  ResourcePool pool_;
};

/// The workspace at `top`, which sees none of the test's own variables.
inline Workspace open_workspace(const std::string& top, Variables::Map variables = {}) {
  Workspace workspace{.variables = Variables(std::move(variables)), .top = top, .root = top};
  workspace.pins = std::make_shared<Lockfile>(workspace.lock_file(), workspace.state_folder() + "/pins.lock");
  read_settings(workspace);
  return workspace;
}

inline Graph load_everything(const Workspace& workspace, PackageSet& packages) {
  return load_graph(workspace, packages, {parse_pattern("//...", "").value()}, LoadPurpose::Build);
}

/// Declares a target whose one output is the file `out`. `more` is further lines of the table.
inline std::string fake_step(const std::string& name, const std::string& more = {}) {
  return fmt::format("[{0}]\ncommand = 'make-{0}'\noutputs.out = 'out'\n{1}\n", name, more);
}

}  // namespace mlbuild::test
