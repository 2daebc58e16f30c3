#include "cli/building/detach.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/building/build_session.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "lineage/locks.h"
#include "lineage/rows/build_rows.h"
#include "store/gc.h"

namespace mlbuild::cli {
namespace {

/// Its value is a build's number, a colon, and its workspace's top.
constexpr const char* kResumeVariable = "MLBUILD_RESUME";

/// What the second process is told. It answers with an error, or with nothing once it is in the queue.
struct Handover {
  std::string top;
  int64_t number = 0;
  Demand demand;
  std::vector<FrozenReads::Answer> withheld;

  static auto fields(auto& self) { return std::tie(self.top, self.number, self.demand, self.withheld); }
};

/// The caller holds the build's lock, so that it is never without one.
void hand_over(const Channel& waiter, const Handover& handover) {
  waiter.send(encode(handover));
  const std::optional<Channel::Message> answer = waiter.receive();
  const std::string trouble = answer ? decode<std::string>(answer->bytes).value() : "its process has ended";
  if (!trouble.empty()) {
    throw failure(fmt::format("build {} cannot wait in the background: {}", handover.number, trouble));
  }
}

void take_over_lost_build(const Channel& waiter, const std::string& request) {
  const Workspace workspace{.top = request.substr(request.find(':') + 1)};
  const int64_t number = std::stoll(request);
  const Demand demand = read_saved_build(workspace, number).demand;
  sqlite::Database database = open_build_rows(workspace);
  sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
  if (!is_build_alive(database.path(), number)) {
    give_up_build(database, number);
  }
  if (!change_build_status(database, number, RunStatus::Lost, RunStatus::Queued)) {
    throw failure(fmt::format("build {} is no longer lost", number));
  }
  const FileLock alive = lock_live_build(database.path(), number);
  transaction.commit();
  hand_over(waiter, {workspace.top, number, demand, {}});
}

void redirect_stream(int stream, const std::string& path, int flags) {
  dup2(open_file(path, flags).get(), stream);
}

/// A build that a signal stopped, as at a shutdown, can be resumed. `cancel` has forgotten its build already.
void end_detached_build(const Workspace& workspace, int64_t number, bool succeeded) {
  if (!succeeded) {
    sqlite::Database database = open_build_rows(workspace);
    if (!status_of(saved_build_file(workspace, number)).exists() ||
        change_build_status(database, number, RunStatus::Cancelled, RunStatus::Lost)) {
      change_build_status(database, number, RunStatus::Running, RunStatus::Cancelled);
      return;
    }
    write_file(failure_mark(workspace, number), "");
    for (const RunStatus from : {RunStatus::Queued, RunStatus::Running, RunStatus::Done}) {
      change_build_status(database, number, from, RunStatus::Failed);
    }
  }
  forget_build(workspace, number);
}

}  // namespace

std::string build_log_path(const Workspace& workspace, int64_t build) {
  return fmt::format("{}/build-{}", workspace.log_folder(), build);
}

bool resume_build(const Workspace& workspace, int64_t build, Strings& notes) {
  const SavedBuild saved = read_saved_build(workspace, build);
  if (saved.words.empty()) {
    throw failure(fmt::format("the command of build {} was not saved, as it has a credential", build),
                  fmt::format("run `mlbuild cancel {}`, and build again", build));
  }
  for (const std::string& name : saved.unsaved_variables) {
    if (workspace.variables.find(name)) {
      continue;
    }
    if (contains(saved.needed_variables, name)) {
      throw failure(
          fmt::format("build {} needs the variable {}, which was not saved", build, printable(name)),
          "set it, and resume again");
    }
    notes.push_back(fmt::format("note: the variable {} was not saved, and is not set now", printable(name)));
  }
  Strings variables = variables_to_resume(saved, workspace.variables);
  variables.push_back(fmt::format("{}={}:{}", kResumeVariable, build, workspace.top));
  Strings words = saved.words;
  words.insert(words.begin(), "mlbuild");
  const std::vector<char*> word_pointers = pointers_to(words);
  const std::vector<char*> variable_pointers = pointers_to(variables);
  const Descriptor null = open_file("/dev/null", O_WRONLY);
  const pid_t child = fork();
  if (child < 0) {
    throw system_failure("create", "a process");
  }
  if (child == 0) {
    dup2(null.get(), STDOUT_FILENO);
    execve("/proc/self/exe", word_pointers.data(), variable_pointers.data());
    _exit(127);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status == 0;
}

int Detachment::run(const Arguments& arguments, const Build& build) {
  Detachment detachment;
  if (!arguments.has("--detach")) {
    return build(arguments, detachment);
  }
  // It goes before the variables are first read, so that it is none of the build's.
  const char* request = getenv(kResumeVariable);
  const std::string resumed = request != nullptr ? request : "";
  unsetenv(kResumeVariable);
  auto [ours, theirs] = Channel::make_pair();
  const pid_t child = fork();
  if (child < 0) {
    throw system_failure("create", "a process");
  }
  if (child == 0) {
    ours.close();
    return wait_and_build(std::move(theirs), arguments, build);
  }
  theirs.close();
  if (!resumed.empty()) {
    take_over_lost_build(ours, resumed);
    return 0;
  }
  detachment.frozen = std::make_shared<FrozenReads>();
  detachment.waiter_ = std::move(ours);
  return build(arguments, detachment);
}

int Detachment::submit(const Arguments& arguments, const Workspace& workspace, const Graph& graph,
                       Engine& engine, const BuildOptions& options) const {
  engine.prepare(graph);
  const StoreLayout& store = engine.store().layout();
  const FileLock contents = store.lock_contents(FileLock::Mode::Shared);
  Submission submission = freeze_build(arguments, workspace, graph, engine, options);

  sqlite::Database database = open_build_rows(workspace);
  sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
  const int64_t build = add_build(database, build_start(arguments), RunStatus::Queued);
  const FileLock alive = lock_live_build(database.path(), build);
  transaction.commit();
  save_build(workspace, build, submission.saved);
  keep_for_build(store, saved_build_file(workspace, build), std::move(submission.blobs));
  make_folders(workspace.log_folder());
  write_file(build_log_path(workspace, build), "");
  hand_over(waiter_, {workspace.top, build, submission.saved.demand, std::move(submission.withheld)});

  if (arguments.json()) {
    print_json({{"ok", true}, {"build", build}, {"detached", true}, {"targets", Json::object()}});
  } else {
    fmt::print("{}\n", build);
    print_notice(fmt::format(
        "it goes on in the background: mlbuild builds, mlbuild logs -f --build {0}, mlbuild cancel {0}",
        build));
  }
  return 0;
}

int Detachment::wait_and_build(Channel caller, const Arguments& arguments, const Build& build) {
  setsid();
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    redirect_stream(stream, "/dev/null", O_RDWR);
  }
  const std::optional<Channel::Message> message = caller.receive();
  if (!message) {
    return 0;
  }
  Handover handover = decode<Handover>(message->bytes).value();
  const Workspace workspace{.top = handover.top};
  const int64_t number = handover.number;
  const std::string file = saved_build_file(workspace, number);
  // If the state folder is removed, numbers start again, and another build's file may take this one's place.
  const int64_t saved_ns = status_of(file).modified_ns;
  // It lasts until the process ends, so that whoever waits for the build finds any error in its log.
  static std::optional<FileLock> alive;
  std::optional<QueueTicket> ticket;
  try {
    alive = lock_live_build(workspace.lineage_file(), number);
    make_folders(workspace.log_folder());
    redirect_stream(STDERR_FILENO, build_log_path(workspace, number), O_WRONLY | O_CREAT | O_APPEND);
    if (handover.demand.cpus > 0) {
      ticket.emplace(workspace.variables, handover.demand, file);
    }
  } catch (const Error& error) {
    caller.send(encode(std::string(error.what())));
    throw;
  }
  caller.send(encode(std::string()));
  caller.close();
  if (ticket && !ticket->wait_for_turn([&] { return status_of(file).modified_ns != saved_ns; })) {
    return 0;
  }

  int status = 0;
  try {
    SavedBuild saved = read_saved_build(workspace, number);
    if (sqlite::Database database = open_build_rows(workspace);
        !change_build_status(database, number, RunStatus::Queued, RunStatus::Running)) {
      return 0;
    }
    // Labels and paths on the command line start there, and a checkout may have removed it.
    make_folders(saved.folder);
    if (chdir(saved.folder.c_str()) != 0) {
      throw system_failure("enter", saved.folder);
    }
    Detachment detachment;
    detachment.frozen = std::make_shared<FrozenReads>();
    detachment.frozen->add(std::move(saved.answers));
    detachment.frozen->add(std::move(handover.withheld));
    detachment.number = number;
    detachment.queues_steps = saved.queues_steps;
    status = build(arguments, detachment);
  } catch (const std::exception&) {
    end_detached_build(workspace, number, false);
    throw;
  }
  end_detached_build(workspace, number, status == 0);
  return status;
}

}  // namespace mlbuild::cli
