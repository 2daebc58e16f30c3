#include "store/failed_runs.h"

#include <algorithm>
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
  std::vector<std::pair<uint64_t, std::string>> others;
  for (const std::string_view other : split(earlier, '\n')) {
    if (is_name(other) && other != run) {
      others.emplace_back(tree_size(failed_run_folder(layout, std::string(other))), other);
    }
  }
  std::ranges::sort(others);
  std::string kept = run;
  if (!others.empty() && others.back().first > tree_size(failed_run_folder(layout, run))) {
    kept += "\n" + others.back().second;
    others.pop_back();
  }
  make_folders(layout.area("last-failed"));
  replace_file(note, kept);
  for (const auto& [size, other] : others) {
    remove_tree(failed_run_folder(layout, other));
  }
}

}  // namespace mlbuild
