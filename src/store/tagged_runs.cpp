#include "store/tagged_runs.h"

#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "os/fs/draft.h"
#include "os/fs/optional_file.h"

namespace mlbuild {
namespace {

constexpr std::string_view kTaggedArea = "tagged";

}  // namespace

void keep_tagged(const StoreLayout& layout, const std::string& name, const std::vector<RunRecord>& records) {
  layout.open();
  const FileLock contents = layout.lock_contents(FileLock::Mode::Shared);
  TaggedRuns kept;
  for (const RunRecord& record : records) {
    kept.runs.push_back(record.result.run);
    std::ranges::copy(blobs_of(record, layout), std::back_inserter(kept.blobs));
    // A script may be among them.
    for (const UsedInput& input : record.inputs) {
      if (!input.is_source() && input.content.is_file() && input.content.size <= kMiB) {
        kept.blobs.push_back(input.content.digest);
      }
    }
  }
  make_folders(layout.area(kTaggedArea));
  replace_locked_file(join_path(layout.area(kTaggedArea), name), seal(kept));
}

void release_tagged(const StoreLayout& layout, const std::string& name) {
  remove_tree(join_path(layout.area(kTaggedArea), name));
}

TaggedRuns read_tagged(const StoreLayout& layout) {
  TaggedRuns all;
  for (const FolderEntry& entry : list_folder(layout.area(kTaggedArea))) {
    const std::string path = join_path(layout.area(kTaggedArea), entry.name);
    const std::optional<std::string> bytes = is_draft(entry.name) ? std::nullopt : read_if_present(path);
    const std::optional<TaggedRuns> kept = bytes ? unseal<TaggedRuns>(*bytes) : TaggedRuns();
    if (!kept) {
      throw failure(printable(path) + " is damaged, so gc cannot tell what is tagged",
                    "its name ends in the tag; `mlbuild tag TAG TAG` writes it anew");
    }
    all.runs.insert(all.runs.end(), kept->runs.begin(), kept->runs.end());
    all.blobs.insert(all.blobs.end(), kept->blobs.begin(), kept->blobs.end());
  }
  sort_unique(all.runs);
  sort_unique(all.blobs);
  return all;
}

}  // namespace mlbuild
