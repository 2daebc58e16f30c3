#pragma once

#include <functional>
#include <tuple>

#include "base/text.h"
#include "os/fs/descriptor.h"
#include "os/process/variables.h"

namespace mlbuild {

/// The folder through which all of a user's builds on this machine share it. Makes it if need be.
std::string machine_folder(const Variables& variables);

/// The most that a build or step uses at once.
struct Demand {
  int cpus = 0;
  int gpus = 0;
  int visible_gpus = 0;

  static auto fields(auto& self) { return std::tie(self.cpus, self.gpus, self.visible_gpus); }
};

/// A place in the queue for this machine's CPUs, and then the right to use them. It ends with this object or
/// its process. There is no daemon: each ticket is a named pipe that only its owner reads, so the kernel
/// tells those who wait for it when the owner has gone.
class QueueTicket {
 public:
  /// Joins the end of the queue. `owner` is what `wake` calls it.
  QueueTicket(const Variables& variables, const Demand& demand, const std::string& owner);
  QueueTicket(const QueueTicket&) = delete;
  QueueTicket& operator=(const QueueTicket&) = delete;
  ~QueueTicket();

  /// Blocks until all earlier tickets have had their turn, and the demand fits beside those that run. Says no
  /// if `is_withdrawn` does so, which it asks whenever it wakes. Throws at an interrupt.
  bool wait_for_turn(const std::function<bool()>& is_withdrawn = {});

  static void wake(const Variables& variables, const std::string& owner);

 private:
  /// What the name of a ticket's pipe says.
  struct Entry {
    int64_t number = 0;
    bool is_running = false;
    int cpus = 0;
    int gpus = 0;
    uint64_t gpu_list = 0;  ///< From CUDA_VISIBLE_DEVICES. Tickets with other lists may mean other GPUs.
    uint64_t owner = 0;

    std::string name() const;
  };

  static std::vector<Entry> entries_in(const std::string& folder);
  void open_pipe();

  /// Starts running, and gives nothing, or gives the pipes of the tickets to wait for.
  std::vector<Descriptor> try_to_start();

  std::string folder_;
  int visible_gpus_;
  Entry entry_;
  Descriptor pipe_;
};

}  // namespace mlbuild
