#include "worker/staging/snapshot.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <unistd.h>
#include <unordered_map>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "worker/staging/file_times.h"

namespace mlbuild {
namespace {

/// A file of a copy, with its status when it was made. Any write by a step changes that.
struct CopiedFile {
  std::string path;
  Content content;
  FileStatus status;

  static auto fields(auto& self) { return std::tie(self.path, self.content, self.status); }
};

/// Says no if the file has changed, and the store lacks what it was.
bool copy_in(const Job& job, const TreeEntry& entry, const std::string& to, Store& store) {
  const mode_t mode = entry.content.kind == Content::Kind::Executable ? 0755 : 0644;
  remove_tree(to);
  if (entry.content.kind == Content::Kind::Link) {
    make_link(find_entry(*job.action.readable, entry.path)->link, to);
    return true;
  }
  if (entry.content.size == 0) {
    write_file(to, "", mode);
    return true;
  }
  const auto copy_original = [&] {
    return copy_checked(join_path(job.readable_folder, entry.path), to, entry.content.digest, mode);
  };
  if (!job.readable_folder.empty() && unless_failed(copy_original).value_or(false)) {
    return true;
  }
  remove_tree(to);
  const bool is_stored = store.get_copy(entry.content, to);
  if (!is_stored && job.readable_folder.empty()) {
    throw failure("the store has lost " + printable(entry.path), "build again");
  }
  return is_stored;
}

}  // namespace

Snapshot::Snapshot(const Job& job, Store& store, std::string place, StagedFiles& staged)
    : tree_(job.action.readable), place_(std::move(place)) {
  const std::string area = store.layout().area("snapshots");
  for (int number = 1; !lock_; ++number) {
    home_ = fmt::format("{}/{}-{}-{}", area, Digest::of(job.readable_folder).hex().substr(0, 16), geteuid(),
                        number);
    lock_ = FileLock::try_acquire(area + ".lock", Digest::of(file_name(home_)).low);
  }
  std::vector<CopiedFile> before;
  {
    const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
    make_folders(home_ + "/files");
    chmod(home_.c_str(), S_IRWXU);  // The copies are readable, whatever the originals are.
    touch_file(home_);
    before = unseal<std::vector<CopiedFile>>(try_read_file(home_ + "/index").value_or("")).value_or(before);
    rename_file(home_ + "/files", place_);
  }
  remove_others("");

  std::unordered_map<std::string_view, const CopiedFile*> known(before.size());
  for (const CopiedFile& file : before) {
    known.emplace(file.path, &file);
  }
  std::vector<CopiedFile> files;
  for (const TreeEntry& entry : *tree_) {
    if (entry.content.is_folder()) {
      make_folders(join_path(place_, entry.path));
    } else {
      files.push_back({entry.path, entry.content, {}});
    }
  }
  const Descriptor top = open_file(place_, O_PATH);
  const Descriptor originals = try_open(job.readable_folder, O_PATH);
  std::atomic<bool> copied = false;
  parallel_for(files.size(), 256, [&](size_t i) {
    CopiedFile& file = files[i];
    file.status = link_status_of(file.path, top.get());
    const auto earlier = known.find(file.path);
    // Tools such as make do as they would by hand only with the real times.
    const int64_t time = originals ? status_of(file.path, originals.get()).modified_ns
                                   : time_from_content(file.content.digest);
    if (earlier == known.end() || earlier->second->content != file.content ||
        earlier->second->status != file.status || !file.status.exists() || file.status.modified_ns != time) {
      if (!copy_in(job, {file.path, file.content, ""}, join_path(place_, file.path), store)) {
        remove_tree(join_path(place_, file.path));
      }
      set_time(join_path(place_, file.path), time);
      file.status = link_status_of(file.path, top.get());
      copied = true;
    }
  });
  for (const CopiedFile& file : files) {
    staged.add(join_path(place_, file.path), file.status);
    if (!file.status.exists()) {
      changed_.push_back(file.path);
    }
  }
  if (copied) {
    make_folders(home_);
    replace_file(home_ + "/index", seal(files));
  }
}

Snapshot::~Snapshot() {
  if (place_.empty()) {
    return;
  }
  try {
    remove_others("");
    rename_file(place_, home_ + "/files");
  } catch (const std::exception&) {
    return;  // The next step makes a new copy.
  }
}

void Snapshot::remove_others(const std::string& folder) const {
  const std::string full = join_path(place_, folder);
  if (!link_status_of(full).is_folder()) {
    throw failure(printable(full) + " is no longer a folder");
  }
  chmod(full.c_str(), 0755);
  for (const FolderEntry& found :
       list_folder(open_file(full, O_RDONLY | O_DIRECTORY), full, FolderOrder::Any)) {
    const std::string path = join_path(folder, found.name);
    const TreeEntry* entry = find_entry(*tree_, path);
    if (entry == nullptr ||
        found.type != (entry->content.is_folder() ? FolderEntry::Type::Folder : FolderEntry::Type::File)) {
      if (!remove_tree(join_path(place_, path))) {
        throw system_failure("remove", join_path(place_, path));
      }
    } else if (entry->content.is_folder()) {
      remove_others(path);
    }
  }
}

}  // namespace mlbuild
