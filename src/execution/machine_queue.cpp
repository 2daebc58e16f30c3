#include "execution/machine_queue.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <ranges>
#include <sstream>

#include "base/digest.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "os/fs/files.h"
#include "os/fs/lock.h"
#include "os/machine.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

bool make_own_folder(const std::string& path) {
  const auto make = [&] {
    make_folders(std::string(parent_path(path)));
    mkdir(path.c_str(), S_IRWXU);
    return true;
  };
  struct stat status{};
  return unless_failed(make) && lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && access(path.c_str(), W_OK) == 0;
}

/// Held while tickets are made, compared or cleared away.
FileLock lock_queue(const std::string& folder) {
  return FileLock::acquire(folder + "/queue.lock", 0, FileLock::Mode::Exclusive, [] {});
}

/// The end to write, which polls as an error once the owner has gone. Empty if it has gone already.
Descriptor watch_ticket(const std::string& path) {
  Descriptor pipe = try_open(path, O_WRONLY | O_NONBLOCK);
  if (!pipe && errno != ENXIO && errno != ENOENT) {
    throw system_failure("open", path);
  }
  if (!pipe) {
    unlink(path.c_str());
  }
  return pipe;
}

}  // namespace

std::string machine_folder(const Variables& variables) {
  std::string state = variables.find("XDG_STATE_HOME").value_or("");
  if (const std::string home = variables.find("HOME").value_or("");
      !state.starts_with('/') && !home.empty()) {
    state = join_path(home, ".local/state");
  }
  // A home may be shared between machines, and under sudo between users.
  std::string folder = fmt::format("{}/mlbuild/{}-{}", state, host_name(), geteuid());
  if (state.starts_with('/') && make_own_folder(folder)) {
    return folder;
  }
  folder = fmt::format("/tmp/mlbuild-{}", geteuid());
  if (!make_own_folder(folder)) {
    throw failure("there is no folder in which your builds can share this machine",
                  "set XDG_STATE_HOME to a folder of your own");
  }
  return folder;
}

std::string QueueTicket::Entry::name() const {
  return fmt::format("ticket {} {:d} {} {} {} {}", number, is_running, cpus, gpus, gpu_list, owner);
}

std::vector<QueueTicket::Entry> QueueTicket::entries_in(const std::string& folder) {
  std::vector<Entry> entries;
  for (const FolderEntry& file : list_folder(folder)) {
    std::istringstream words(file.name);
    std::string first;
    Entry entry;
    words >> first >> entry.number >> entry.is_running >> entry.cpus >> entry.gpus >> entry.gpu_list >>
        entry.owner;
    if (words && first == "ticket") {
      entries.push_back(entry);
    }
  }
  std::ranges::sort(entries, {}, &Entry::number);
  return entries;
}

QueueTicket::QueueTicket(const Variables& variables, const Demand& demand, const std::string& owner)
    : folder_(machine_folder(variables)),
      visible_gpus_(demand.visible_gpus),
      entry_{.cpus = demand.cpus,
             .gpus = demand.gpus,
             .gpu_list = Digest::of(variables.find("CUDA_VISIBLE_DEVICES").value_or("")).low,
             .owner = Digest::of(owner).low} {
  const FileLock lock = lock_queue(folder_);
  const std::vector<Entry> entries = entries_in(folder_);
  entry_.number = entries.empty() ? 1 : entries.back().number + 1;
  open_pipe();
}

QueueTicket::~QueueTicket() {
  unlink(join_path(folder_, entry_.name()).c_str());
}

void QueueTicket::open_pipe() {
  const std::string path = join_path(folder_, entry_.name());
  if (mkfifo(path.c_str(), S_IRUSR | S_IWUSR) != 0) {
    throw system_failure("create", path);
  }
  // As it writes too, it sees no end of the file when a watcher leaves.
  pipe_ = open_file(path, O_RDWR | O_NONBLOCK);
}

std::vector<Descriptor> QueueTicket::try_to_start() {
  const FileLock lock = lock_queue(folder_);
  const std::vector<Entry> entries = entries_in(folder_);
  std::vector<Descriptor> ahead;
  // Each waits only for the one before it, so that a turn wakes one process and not all.
  for (const Entry& entry : std::views::reverse(entries)) {
    if (entry.is_running || entry.number >= entry_.number) {
      continue;
    }
    if (Descriptor pipe = watch_ticket(join_path(folder_, entry.name()))) {
      ahead.push_back(std::move(pipe));
      return ahead;
    }
  }
  int cpus = entry_.cpus;
  int gpus = entry_.gpus;
  for (const Entry& entry : entries) {
    if (Descriptor pipe = entry.is_running ? watch_ticket(join_path(folder_, entry.name())) : Descriptor()) {
      ahead.push_back(std::move(pipe));
      cpus += entry.cpus;
      gpus += entry.gpu_list == entry_.gpu_list ? entry.gpus : 0;
    }
  }
  const bool fits =
      cpus <= static_cast<int>(processor_count()) && (entry_.gpus == 0 || gpus <= visible_gpus_);
  if (!fits && !ahead.empty()) {
    return ahead;
  }
  unlink(join_path(folder_, entry_.name()).c_str());
  entry_.is_running = true;
  open_pipe();
  return {};
}

bool QueueTicket::wait_for_turn(const std::function<bool()>& is_withdrawn) {
  while (!is_withdrawn || !is_withdrawn()) {
    const std::vector<Descriptor> ahead = try_to_start();
    if (ahead.empty()) {
      return true;
    }
    std::vector<pollfd> watched{{pipe_.get(), POLLIN, 0}, {interrupt_descriptor(), POLLIN, 0}};
    for (const Descriptor& pipe : ahead) {
      watched.push_back({pipe.get(), 0, 0});
    }
    poll(watched.data(), watched.size(), -1);
    throw_if_interrupted();
    for (char byte = 0; read(pipe_.get(), &byte, 1) > 0;) {
    }
  }
  return false;
}

void QueueTicket::wake(const Variables& variables, const std::string& owner) {
  const std::string folder = machine_folder(variables);
  const uint64_t wanted = Digest::of(owner).low;
  for (const Entry& entry : entries_in(folder)) {
    if (entry.owner != wanted) {
      continue;
    }
    // With a reader of its own, the write cannot raise SIGPIPE.
    if (const Descriptor pipe = try_open(join_path(folder, entry.name()), O_RDWR | O_NONBLOCK)) {
      write_all(pipe, "!", entry.name());
    }
  }
}

}  // namespace mlbuild
