#include "cli/queue/saved_build.h"

#include <fmt/format.h>

#include <charconv>

#include "lineage/locks.h"
#include "lineage/rows/build_rows.h"
#include "lineage/schema.h"
#include "os/fs/optional_file.h"
#include "os/fs/scratch_folder.h"
#include "store/gc.h"

namespace mlbuild::cli {
namespace {

constexpr std::string_view kFailedEnding = ".failed";

std::string queue_folder(const Workspace& workspace) {
  return workspace.state_folder() + "/queue";
}

std::vector<int64_t> numbers_in_queue_folder(const Workspace& workspace, std::string_view ending) {
  std::vector<int64_t> numbers;
  for (const FolderEntry& entry : list_folder(queue_folder(workspace))) {
    int64_t number = 0;
    const char* rest = std::from_chars(entry.name.data(), entry.name.data() + entry.name.size(), number).ptr;
    if (number > 0 && rest == ending) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

}  // namespace

std::string saved_build_file(const Workspace& workspace, int64_t build) {
  return join_path(queue_folder(workspace), std::to_string(build));
}

void save_build(const Workspace& workspace, int64_t build, const SavedBuild& saved) {
  make_folders(queue_folder(workspace));
  const std::string file = saved_build_file(workspace, build);
  const RemovalGuard draft(file + ".draft");
  write_file(draft.path(), seal(saved), S_IRUSR | S_IWUSR);
  rename_file(draft.path(), file);
}

SavedBuild read_saved_build(const Workspace& workspace, int64_t build) {
  const std::optional<std::string> bytes = read_if_present(saved_build_file(workspace, build));
  if (!bytes) {
    throw failure(fmt::format("build {} has no saved sources", build),
                  "only a detached build has, until it ends");
  }
  std::optional<SavedBuild> saved = unseal<SavedBuild>(*bytes);
  if (!saved) {
    throw failure(printable(saved_build_file(workspace, build)) + " is damaged",
                  fmt::format("run `mlbuild cancel {}`, and build again", build));
  }
  return std::move(*saved);
}

bool forget_build(const Workspace& workspace, int64_t build) {
  const std::string file = saved_build_file(workspace, build);
  if (!status_of(file).exists()) {
    return false;
  }
  const std::optional<SavedBuild> saved = unseal<SavedBuild>(try_read_file(file).value_or(""));
  if (remove_tree(file) && saved) {
    release_for_build(StoreLayout(saved->store), file);
  }
  return true;
}

std::string failure_mark(const Workspace& workspace, int64_t build) {
  return saved_build_file(workspace, build).append(kFailedEnding);
}

std::vector<int64_t> marked_failures(const Workspace& workspace) {
  return numbers_in_queue_folder(workspace, kFailedEnding);
}

std::vector<OpenBuild> open_builds(const Workspace& workspace, Lineage& lineage) {
  std::vector<int64_t> numbers = numbers_in_queue_folder(workspace, "");
  std::ranges::copy(running_builds(lineage.database()), std::back_inserter(numbers));
  sort_unique(numbers);
  std::vector<OpenBuild> open;
  for (const int64_t number : numbers) {
    const RunStatus status = lineage.build_status(number).value_or(RunStatus::Done);
    if (is_under_way(status) ||
        (status == RunStatus::Lost && status_of(saved_build_file(workspace, number)).exists())) {
      open.push_back({number, status});
    } else if (status == RunStatus::Done && !is_build_alive(workspace.lineage_file(), number)) {
      forget_build(workspace, number);  // It was killed in its last moment.
    }
  }
  return open;
}

sqlite::Database open_build_rows(const Workspace& workspace) {
  return open_lineage_to_write(workspace.lineage_file());
}

}  // namespace mlbuild::cli
