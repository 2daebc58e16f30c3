#include "store/shared/folder_backend.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "os/fs/draft.h"
#include "os/fs/optional_file.h"
#include "os/machine.h"

namespace mlbuild {
namespace {

constexpr std::string_view kDraftMark = ".draft-";
constexpr int64_t kDayNs = int64_t{24} * 3600 * 1'000'000'000;

/// A cache with more files than this is slow to list, so uploads look for drafts in it once a day.
constexpr size_t kMostFilesToListEachTime = 10'000;
constexpr std::string_view kSweepStamp = "swept";

bool is_from_last_day(const std::string& path) {
  return link_status_of(path).modified_ns > unix_nanoseconds() - kDayNs;
}

}  // namespace

std::optional<std::string> FolderBackend::folder_of(const std::string& url, const std::string& top) {
  const std::string trimmed = url.substr(0, url.find_last_not_of('/') + 1);
  const std::string local = replace_all(trimmed, "file://localhost/", "file:///");
  if (local.starts_with("file:///")) {
    return folder_named(replace_all(local.substr(local.find("//") + 2), "%20", " "), top);
  }
  if (contains(local.substr(0, local.find('/')), ":")) {
    return std::nullopt;
  }
  return folder_named(local, top);
}

bool FolderBackend::has(const RemoteFile& file) {
  require_parent();
  const FileStatus status = status_if_present(join_path(folder_, file.name));
  return status.is_file() && file.size.value_or(status.size) == status.size;
}

bool FolderBackend::get(const std::string& name, const std::string& path,
                        const TransferProgress& /*progress*/) {
  if (!has({name, std::nullopt})) {
    return false;
  }
  copy_file(join_path(folder_, name), path, 0666);
  return true;
}

void FolderBackend::put(const std::string& name, const std::string& path,
                        const TransferProgress& /*progress*/) {
  require_parent();
  std::call_once(swept_, [this] {
    if (!is_from_last_day(join_path(folder_, kSweepStamp))) {
      remove_old_drafts(folder_);
    }
  });
  const std::string place = join_path(folder_, name);
  make_folders(std::string(parent_path(place)));
  const Draft draft(scratch_, place);
  copy_file(path, draft.path(), 0666);
  rename_file(draft.path(), place);
}

void FolderBackend::remove_old_drafts(const std::string& cache) {
  size_t files = 0;
  try {
    for (const std::string_view area : {"ac", "cas"}) {
      const std::string folder = join_path(cache, area);
      for (const FolderEntry& entry : list_folder(folder)) {
        ++files;
        if (contains(entry.name, kDraftMark) && entry.type == FolderEntry::Type::File &&
            !is_from_last_day(join_path(folder, entry.name))) {
          remove_tree(join_path(folder, entry.name));
        }
      }
    }
    if (files > kMostFilesToListEachTime) {
      replace_file(join_path(cache, kSweepStamp), "");
    }
  } catch (const Error&) {
    return;  // Drafts only take room, and someone with the right to may yet remove them.
  }
}

/// Making it would turn a slip of the pen, or a missing mount, into a cache that nobody shares.
void FolderBackend::require_parent() const {
  if (const std::string parent(parent_path(folder_)); !parent.empty() && !status_of(parent).is_folder()) {
    throw failure("there is no folder " + printable(parent));
  }
}

}  // namespace mlbuild
