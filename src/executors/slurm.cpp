#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/lazy.h"
#include "base/path.h"
#include "base/units.h"
#include "executors/cluster.h"
#include "executors/remote_server.h"
#include "os/interrupt.h"
#include "os/machine.h"
#include "os/program.h"

namespace mlbuild {
namespace {

using State = Presence::State;

constexpr double kCommandSeconds = 120;

/// "gpu:a100:4(S:0-1),gpu:2" is 6.
int gpus_in(std::string_view resources) {
  int count = 0;
  for (std::string_view resource : split(resources, ',')) {
    resource = resource.substr(0, resource.find('('));
    if (resource.starts_with("gpu:")) {
      count += static_cast<int>(parse_number(resource.substr(resource.rfind(':') + 1)).value_or(1));
    }
  }
  return count;
}

/// Without the user's own filters, such as SQUEUE_PARTITION, which would hide jobs.
Strings unfiltered(Strings words) {
  words.insert(words.begin(),
               {"bash", "-c", R"(unset ${!SQUEUE_@} ${!SINFO_@} ${!SCANCEL_@}; exec "$@")", "mlbuild"});
  return words;
}

class Slurm : public Cluster {
 public:
  explicit Slurm(ClusterSite site)
      : site_(std::move(site)),
        folder_(site_.settings.folder.empty() ? site_.folder
                                              : folder_named(site_.settings.folder, site_.top)),
        side_([this] { return std::make_shared<RemoteServer>(folder_, site_.top); }) {}

  size_t slots() const override { return site_.settings.max_jobs; }
  bool shares_files() const override { return true; }
  std::shared_ptr<Link> assign_host(const std::string& /*job*/) override { return side_.get(); }

  RemoteCapacity capacity() override {
    Strings words{"sinfo", "--noheader", "--Node", "--format=%P|%c|%G"};
    if (!site_.settings.partition.empty()) {
      words.push_back("--partition=" + site_.settings.partition);
    }
    const std::string listing =
        output_of({.words = unfiltered(words), .timeout = kCommandSeconds}, "asking Slurm for its nodes");
    RemoteCapacity capacity{0, 0, 0, local_capacity().trainer};
    for (const std::string_view line : split(listing, '\n')) {
      const std::vector<std::string_view> columns = split(line, '|');
      // The default partition has a star.
      if (columns.size() == 3 &&
          (!site_.settings.partition.empty() || columns[0].ends_with('*') || !contains(listing, "*|"))) {
        const auto cpus = static_cast<int>(parse_number(columns[1]).value_or(1));
        capacity.cpus = capacity.cpus == 0 ? cpus : std::min(capacity.cpus, cpus);
        capacity.most_cpus = std::max(capacity.most_cpus, cpus);
        capacity.gpus = std::max(capacity.gpus, gpus_in(columns[2]));
      }
    }
    if (capacity.cpus == 0) {
      throw failure(fmt::format("Slurm has no nodes for the executor {}", site_.settings.name),
                    "check its partition");
    }
    return capacity;
  }

  /// Only a node can tell, so this is a job too.
  Strings judge(const std::string& host_inputs) override {
    const std::string job = "look-" + random_name();
    const std::shared_ptr<Link> link = assign_host(job);
    const RemovalGuard folder(JobFolder(folder_, job).path);
    make_folders(folder.path());
    write_file(folder.path() + "/question",
               framed(encode(RemoteRequest{RemoteRequest::Verb::Judge, "", host_inputs})));
    submit(job, {"--time=10"}, remote_command("serve") + " <question >draft && mv draft answer");
    try {
      return await_answer(*link, job, folder.path());
    } catch (const Error&) {
      cancel(*link, job);
      throw;
    }
  }

  void start(Link& /*link*/, const std::string& job, const Action& action) override {
    Strings flags{fmt::format("--cpus-per-task={}", action.cpus), "--comment=" + action.label};
    if (action.memory > 0) {
      flags.push_back(fmt::format("--mem={}M", (action.memory + kMiB - 1) / kMiB));
    }
    if (action.gpus > 0) {
      flags.push_back(fmt::format("--gres=gpu:{}", action.gpus));
    }
    if (action.timeout > 0) {
      // The step is stopped on time by mlbuild, which needs a while of its own around it.
      flags.push_back(fmt::format("--time={}", static_cast<int64_t>(std::ceil(action.timeout / 60)) + 2));
    }
    submit(job, flags, "exec " + remote_command("run") + " " + job);
  }

  Presence presence(Link& /*link*/, const std::string& job) override {
    const std::lock_guard lock(mutex_);
    refresh();
    if (!trouble_.empty()) {
      return {State::Unknown, trouble_};
    }
    const auto found = jobs_.find(job_name(job));
    return found != jobs_.end() ? found->second.presence : Presence{State::Gone, "Slurm no longer knows it"};
  }

  void cancel(Link& link, const std::string& job) override {
    link.ask({RemoteRequest::Verb::Cancel, job, ""});
    output_of({.words = unfiltered({"scancel", "--user=" + user_name(), "--name=" + job_name(job)}),
               .timeout = kCommandSeconds,
               .interruptible = false},
              "cancelling the Slurm job");
  }

 private:
  struct Listed {
    double id = 0;
    Presence presence;
  };

  /// A later build finds the job by this, so nothing has to be written down between submitting and a kill.
  std::string job_name(const std::string& job) const {
    return "mlbuild-" + Digest::of(folder_ + job).hex().substr(0, 16);
  }

  std::string remote_command(std::string_view verb) const {
    return fmt::format("{} {} {} {} {}", shell_word(read_link("/proc/self/exe")), kRemoteCommand, verb,
                       shell_word(folder_), shell_word(site_.top));
  }

  void submit(const std::string& job, const Strings& flags, const std::string& command) {
    const std::string folder = JobFolder(folder_, job).path;
    Strings words{"sbatch", "--parsable", "--nodes=1", "--ntasks=1", "--requeue", "--export=ALL"};
    if (!site_.settings.partition.empty()) {
      words.push_back("--partition=" + site_.settings.partition);
    }
    words.insert(words.end(), site_.settings.sbatch_flags.begin(), site_.settings.sbatch_flags.end());
    words.insert(words.end(), flags.begin(), flags.end());
    words.insert(words.end(), {"--job-name=" + job_name(job), "--output=/dev/null"});
    // Slurm would run a job whose folder is missing somewhere else, and call it completed.
    const std::string script = fmt::format("#!/bin/bash\ncd {} || exit\nexec >>said 2>&1\n{}\n{}\n",
                                           shell_word(folder), setup_script(site_.settings), command);
    const std::lock_guard lock(mutex_);
    const std::string id =
        output_of({.words = words, .input = script, .timeout = kCommandSeconds, .interruptible = false},
                  "submitting to Slurm");
    jobs_[job_name(job)] = {parse_number(id.substr(0, id.find(';'))).value_or(0), {State::Queued, ""}};
    last_submitted_ = steady_seconds();
  }

  /// One poll covers all jobs. It comes less often the longer nothing has been submitted.
  void refresh() {
    const double now = steady_seconds();
    if (now < last_polled_ + std::clamp((now - last_submitted_) / 20, 0.5, 15.0)) {
      return;
    }
    try {
      const Strings words{
          "squeue", "--noheader", "--all", "--states=all", "--user=" + user_name(), "--format=%j|%i|%T|%r"};
      const std::string listing =
          output_of({.words = unfiltered(words), .timeout = kCommandSeconds}, "squeue");
      jobs_.clear();
      for (const std::string_view line : split(listing, '\n')) {
        note(split(line, '|'));
      }
      trouble_.clear();
    } catch (const Error& error) {
      throw_if_interrupted();
      trouble_ = error.what();
    }
    last_polled_ = steady_seconds();
  }

  void note(const std::vector<std::string_view>& columns) {
    if (columns.size() != 4 || !columns[0].starts_with("mlbuild-")) {
      return;
    }
    const std::string_view state = columns[2];
    const Strings ended{"COMPLETED", "CANCELLED",     "FAILED",    "TIMEOUT", "NODE_FAIL",
                        "PREEMPTED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"};
    Listed listed{
        parse_number(columns[1]).value_or(0),
        {State::Queued,
         columns[3] == "None" ? "" : fmt::format("Slurm job {} waits: {}", columns[1], columns[3])}};
    if (contains(ended, state)) {
      listed.presence = {State::Gone, fmt::format("Slurm job {} is {}", columns[1], state)};
    } else if (state == "RUNNING" || state == "COMPLETING") {
      listed.presence = {State::Running, ""};
    }
    if (Listed& known = jobs_[std::string(columns[0])]; listed.id >= known.id) {
      known = listed;
    }
  }

  Strings await_answer(Link& link, const std::string& job, const std::string& folder) {
    constexpr double kPatienceSeconds = 10;
    double last_alive = steady_seconds();
    for (std::string told; !status_of(folder + "/answer").exists(); interruptible_sleep(0.1)) {
      const Presence now = presence(link, job);
      last_alive = now.state == State::Gone ? last_alive : steady_seconds();
      if (steady_seconds() > last_alive + kPatienceSeconds) {
        throw failure(
            fmt::format("the job that looks at a node of {} gave no answer: {}. {}", site_.settings.name,
                        now.reason, printable(trim(try_read_file(folder + "/said").value_or("")))),
            "the nodes must see this workspace, and mlbuild, at the same paths");
      }
      if (now.state != State::Gone && !now.reason.empty() && std::exchange(told, now.reason) != now.reason) {
        site_.notice("to see what the nodes have installed, " + now.reason);
      }
    }
    const std::string stream = read_file(folder + "/answer");
    const size_t start = std::min(stream.size(), 1 + remote_greeting().size() + sizeof(uint64_t));
    const RemoteAnswer answer = decode<RemoteAnswer>(std::string_view(stream).substr(start))
                                    .value_or(RemoteAnswer{"", "it is damaged"});
    if (!answer.error.empty()) {
      throw failure("a node's answer is of no use: " + answer.error);
    }
    return decode<Strings>(answer.bytes).value();
  }

  ClusterSite site_;
  std::string folder_;
  Lazy<std::shared_ptr<RemoteServer>> side_;
  std::mutex mutex_;
  std::map<std::string, Listed> jobs_;
  std::string trouble_;
  double last_polled_ = 0;
  double last_submitted_ = steady_seconds();
};

}  // namespace

std::unique_ptr<Cluster> make_slurm_cluster(ClusterSite site) {
  return std::make_unique<Slurm>(std::move(site));
}

}  // namespace mlbuild
