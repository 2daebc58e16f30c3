#pragma once

#include "executors/executor.h"
#include "worker/worker.h"

namespace mlbuild::adopt {

/// Why a survey cannot stand for a run of the job, in words; empty if the job shows all that it used alike.
std::string survey_mismatch(const Survey& survey, const Job& job, Store& store);

/// This machine, except that the surveyed target takes the survey for its run if it can.
class SurveyExecutor : public Executor {
 public:
  /// `worker` is the one that made the survey. `was_taken` is set when the survey's files are stored.
  SurveyExecutor(Executor& local, Worker& worker, Store& store, Survey& survey, bool& was_taken)
      : local_(local), worker_(worker), store_(store), survey_(survey), was_taken_(was_taken) {}

  const ExecutorSettings& settings() const override { return local_.settings(); }
  ResourcePool& resources() override { return local_.resources(); }
  int all_cpus() override { return local_.all_cpus(); }
  int gpus() override { return local_.gpus(); }
  const Trainer& trainer() override { return local_.trainer(); }
  bool watches() override { return local_.watches(); }

  Strings host_differences(const Digest& set, const ObservedInputs& inputs) override {
    return local_.host_differences(set, inputs);
  }

  Outcome run(const Job& job, JobListener& listener) override;

 private:
  Executor& local_;
  Worker& worker_;
  Store& store_;
  Survey& survey_;
  bool& was_taken_;
};

}  // namespace mlbuild::adopt
