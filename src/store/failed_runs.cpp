#include "store/failed_runs.h"

#include "base/path.h"
#include "graph/label.h"
#include "os/files.h"

namespace mlbuild {

std::string failed_run_folder(const StoreLayout& layout, const std::string& run) {
  return join_path(layout.area("failed"), file_name(run));
}

void keep_failed_run(const StoreLayout& layout, const std::string& run, const std::string& folder) {
  make_folders(layout.area("failed"));
  touch_file(folder);
  rename_file(folder, failed_run_folder(layout, run));
}

void replace_last_failed_run(const StoreLayout& layout, const std::string& owner, const std::string& run) {
  const std::string note = join_path(layout.area("last-failed"), Digest::of(owner).hex());
  const std::string earlier = try_read_file(note).value_or("");
  make_folders(layout.area("last-failed"));
  replace_file(note, run);
  if (is_name(earlier) && earlier != run) {
    remove_tree(failed_run_folder(layout, earlier));
  }
}

}  // namespace mlbuild
