#include "sandbox/mounted_folders.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "sandbox/preload/unwatched_open.h"

asm(".pushsection .rodata\n"
    "preloaded_library_start: .incbin \"" MLBUILD_PRELOADED_LIBRARY
    "\"\n"
    "preloaded_library_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char preloaded_library_start[], preloaded_library_end[];

namespace mlbuild {
namespace {

constexpr std::string_view kLibrary = "run/mlbuild/unwatched-open.so";
constexpr size_t kMostLookedUpUnasked = 100'000;

/// An image's programs may be for another loader, and a library of the step's own may want to see each open.
bool preloads(const SandboxSpec& spec) {
  return !spec.mounted_folders.empty() && spec.image.empty() && !spec.watch_filter.empty() &&
         std::ranges::none_of(spec.environment, [](const std::string& variable) {
           return variable.starts_with("LD_PRELOAD=");
         });
}

}  // namespace

void write_preloaded_library(const SandboxSpec& spec) {
  if (preloads(spec)) {
    make_folders(std::string(parent_path(kLibrary)));
    write_file(std::string(kLibrary), {preloaded_library_start, preloaded_library_end}, 0555);
  }
}

Strings environment_with_preload(const SandboxSpec& spec) {
  Strings environment = spec.environment;
  if (preloads(spec)) {
    environment.push_back("LD_PRELOAD=/" + std::string(kLibrary));
    std::string& folders = environment.emplace_back(kMountedFoldersVariable) += "=";
    for (const std::string& folder : spec.mounted_folders) {
      folders += contains(folder, "\n") ? "" : folder + "/\n";
    }
  }
  return environment;
}

void LookAhead::add_listed(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  listed_.push_back(folder);
  has_work_.notify_one();
}

void LookAhead::run(const std::stop_token& stop) {
  const auto has_work = [&] {
    return !listed_.empty() || (!unlisted_.empty() && entries_done_ < kMostLookedUpUnasked);
  };
  for (std::unique_lock lock(mutex_); has_work_.wait(lock, stop, has_work) && !stop.stop_requested();
       lock.lock()) {
    std::deque<std::string>& queue = listed_.empty() ? unlisted_ : listed_;
    const std::string path = std::move(queue.front());
    queue.pop_front();
    lock.unlock();
    if (done_.insert(path).second) {
      look_up_entries(path, stop);
    }
  }
}

void LookAhead::look_up_entries(const std::string& path, const std::stop_token& stop) {
  try {
    const Descriptor folder = open_file(path, O_RDONLY | O_DIRECTORY);
    for (const FolderEntry& entry : list_folder(folder, path, FolderOrder::Any)) {
      if (!stop.stop_requested() && link_status_of(entry.name, folder.get()).is_folder()) {
        unlisted_.push_back(join_path(path, entry.name));
      }
      ++entries_done_;
    }
  } catch (const Error&) {
    return;  // The step will hear of it from the kernel.
  }
}

}  // namespace mlbuild
