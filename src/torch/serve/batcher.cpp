#include "serve/batcher.h"
#include "step/error.h"

#include <algorithm>
#include <utility>

namespace mlbuild::trainer {

void Batcher::submit(Job job) {
  std::unique_lock lock(mutex_);
  waiting_.push_back(std::move(job));
  if (!std::exchange(is_running_, true)) {
    lock.unlock();
    dispatch_([this] { work(); });
  }
}

std::vector<Batcher::Job> Batcher::take_batch() {
  const std::lock_guard lock(mutex_);
  std::vector<Job> jobs;
  int64_t samples = 0;
  const auto may_join = [&](const Job& job) {
    return job.model == jobs[0].model && job.model->batches &&
           samples + job.inputs[0].rows() <= most_samples_ &&
           std::ranges::equal(job.inputs, jobs[0].inputs, {}, &Array::row_shape, &Array::row_shape);
  };
  while (!waiting_.empty() && (jobs.empty() || may_join(waiting_.front()))) {
    const Job& job = jobs.emplace_back(std::move(waiting_.front()));
    waiting_.pop_front();
    samples += job.model->batches ? job.inputs[0].rows() : 0;
  }
  is_running_ = !jobs.empty();
  return jobs;
}

void Batcher::run(std::span<Job> jobs) {
  std::vector<Array> results;
  try {
    ++batches_;
    std::vector<Array> inputs;
    for (size_t index = 0; index < jobs[0].inputs.size(); ++index) {
      std::vector<const Array*> parts(jobs.size());
      std::ranges::transform(jobs, parts.begin(), [&](const Job& job) { return &job.inputs[index]; });
      inputs.push_back(concatenated(parts));
    }
    results = jobs[0].model->run(inputs);
  } catch (const std::exception&) {
    if (jobs.size() == 1) {
      jobs[0].finish({}, std::current_exception());
      return;
    }
    // One request's index may be out of range, which must not fail the others.
    for (Job& job : jobs) {
      run({&job, 1});
    }
    return;
  }
  if (jobs.size() == 1) {
    jobs[0].finish(std::move(results), nullptr);
    return;
  }
  for (int64_t first = 0; Job& job : jobs) {
    const int64_t count = job.inputs[0].rows();
    std::vector<Array> own(results.size());
    std::ranges::transform(results, own.begin(),
                           [&](const Array& result) { return rows_of(result, first, count); });
    first += count;
    job.finish(std::move(own), nullptr);
  }
}

void Batcher::work() {
  for (std::vector<Job> jobs = take_batch(); !jobs.empty(); jobs = take_batch()) {
    std::erase_if(jobs, [](const Job& job) {
      const bool is_abandoned = job.is_abandoned();
      if (is_abandoned) {
        job.finish(
            {}, std::make_exception_ptr(Error("the client closed the connection while its request waited")));
      }
      return is_abandoned;
    });
    if (!jobs.empty()) {
      run(jobs);
    }
  }
}

}  // namespace mlbuild::trainer
