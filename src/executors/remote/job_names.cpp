#include "executors/remote/job_names.h"

#include "base/encoding.h"
#include "base/path.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

/// The file of a name that is in use.
struct Note {
  ActionKey snapshot;
  Strings runs;  ///< The runs that have followed its job.

  static auto fields(auto& self) { return std::tie(self.snapshot, self.runs); }
};

Note read_note(const std::string& folder, const std::string& name) {
  return unseal<Note>(try_read_file(join_path(folder, name)).value_or("")).value_or(Note());
}

}  // namespace

std::optional<JobNames::Claim> JobNames::try_claim(const std::string& name) const {
  std::optional<FileLock> lock = FileLock::try_acquire(folder_ + ".lock", Digest::of(name).low);
  return lock ? std::optional(Claim{name, std::move(*lock)}) : std::nullopt;
}

JobNames::Claim JobNames::claim(const Job& job) const {
  make_folders(folder_);
  // Checkouts may share a remote folder, and must not collect or cancel each other's jobs.
  const std::string first =
      job.key.digest.hex() + "-" + Digest::of(user_name() + executor_folder_).hex().substr(0, 8);
  const ActionKey snapshot = job.snapshot_key();
  Strings used = names_of(list_folder(folder_));
  // A note that is being replaced has a draft, with a dot in its name.
  std::erase_if(used,
                [&](const std::string& name) { return !name.starts_with(first) || contains(name, "."); });
  std::ranges::stable_partition(
      used, [&](const std::string& name) { return read_note(folder_, name).snapshot == snapshot; });
  for (size_t i = 0;; ++i) {
    const std::string name = i < used.size()    ? used[i]
                             : i == used.size() ? first
                                                : first + "-" + std::to_string(i - used.size());
    if (std::optional<Claim> claimed = try_claim(name)) {
      Note note{snapshot, read_note(folder_, name).runs};
      note.runs.push_back(job.run);
      replace_file(join_path(folder_, name), seal(note));
      return std::move(*claimed);
    }
  }
}

std::optional<JobNames::Claim> JobNames::claim_lost(const std::string& run) const {
  for (const FolderEntry& entry : list_folder(folder_)) {
    if (contains(read_note(folder_, entry.name).runs, run)) {
      return try_claim(entry.name);
    }
  }
  return std::nullopt;
}

}  // namespace mlbuild
