#include "executors/remote/known_host_inputs.h"

#include <map>

#include "base/clock.h"
#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {

KnownHostInputs::KnownHostInputs(const std::string& executor_folder, const Digest& settings)
    : folder_(executor_folder + "/host-inputs"), held_("/held-" + settings.hex()) {}

void KnownHostInputs::add(const std::string& set) const {
  const std::string folder = join_path(folder_, Digest::of(set).hex());
  if (!touch_file(folder + "/set")) {
    make_folders(folder);
    replace_file(folder + "/set", set);
  }
}

Strings KnownHostInputs::all() const {
  constexpr int64_t kMonth = int64_t{30} * 24 * 3600 * 1'000'000'000;
  constexpr size_t kMost = 100;
  std::multimap<int64_t, std::string, std::greater<>> folders;
  for (const FolderEntry& entry : list_folder(folder_)) {
    const std::string folder = join_path(folder_, entry.name);
    if (const FileStatus set = status_of(folder + "/set"); set.modified_ns > unix_nanoseconds() - kMonth) {
      folders.emplace(set.modified_ns, folder);
    } else if (set.exists()) {
      remove_tree(folder);
    }
  }
  Strings sets;
  for (auto folder = folders.begin(); folder != folders.end() && sets.size() < kMost; ++folder) {
    std::string set = try_read_file(folder->second + "/set").value_or("");
    if (Digest::of(set).hex() == file_name(folder->second)) {
      sets.push_back(std::move(set));
    }
  }
  return sets;
}

bool KnownHostInputs::held(const std::string& set) const {
  return status_of(join_path(folder_, Digest::of(set).hex()) + held_).exists();
}

void KnownHostInputs::note(const std::string& set, bool holds) const {
  add(set);
  const std::string mark = join_path(folder_, Digest::of(set).hex()) + held_;
  if (holds) {
    write_file(mark, "");
  } else {
    remove_tree(mark);
  }
}

}  // namespace mlbuild
