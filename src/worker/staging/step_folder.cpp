#include "worker/staging/step_folder.h"

#include <unistd.h>

#include <map>
#include <set>

#include "base/path.h"
#include "store/run_folders.h"
#include "worker/outputs/leftovers.h"
#include "worker/step_view.h"

namespace mlbuild {
namespace {

/// Leaves out the files that are mere copies: an output or an input has them under the same name.
void drop_copies(std::vector<Leftover>& leftovers, const Job& job, const std::vector<MadeOutput>& outputs,
                 Store& store) {
  using NameAndSize = std::pair<std::string, uint64_t>;
  const auto name_and_size = [](const Leftover& leftover) {
    return NameAndSize(file_name(leftover.path), link_status_of(leftover.path).size);
  };
  std::map<NameAndSize, std::set<Digest>> originals;
  for (const Leftover& leftover : leftovers) {
    originals[name_and_size(leftover)];
  }
  const auto add_file = [&](std::string_view path, const Content& file) {
    if (const auto found = originals.find({std::string(file_name(path)), file.size});
        found != originals.end()) {
      found->second.insert(file.digest);
    }
  };
  const auto add = [&](const std::string& path, const Content& content, std::shared_ptr<const Tree> tree) {
    add_file(path, content);
    tree = tree || !content.is_folder() ? tree : store.get_tree(content.digest);
    for (const TreeEntry& entry : tree ? std::span(*tree) : std::span<const TreeEntry>()) {
      add_file(entry.path, entry.content);
    }
  };
  for (const MadeOutput& output : outputs) {
    add(output.path, output.content, nullptr);
  }
  for (size_t i = 0; i < job.action.files.size(); ++i) {
    add(file_place(job.action, job.action.files[i]), job.action.files[i].content, job.local[i].scan.tree);
  }
  std::erase_if(leftovers, [&](const Leftover& leftover) {
    const std::set<Digest>& digests = originals[name_and_size(leftover)];
    FileStatus status = link_status_of(leftover.path);
    return !digests.empty() && status.is_file() &&
           digests.contains(store.digests().of(leftover.path, status).digest);
  });
}

}  // namespace

StepFolder::StepFolder(SpareFolders& spares, const std::string& run)
    : spares_(spares), path_(spares.take(run)) {}

void StepFolder::take_trace(std::string_view bytes) {
  trace = decode_trace(bytes);
  for (const Access& access : trace) {
    if (access.kind == Access::Kind::Copied) {
      const std::string place = StepView(spec).locate(access.path);
      staged.files.add(place == access.path ? spec.outside + place : place, access.status);
    }
  }
}

bool StepFolder::keep_leftovers(const Job& job, const std::vector<MadeOutput>& outputs) {
  open_up(path_);
  std::vector<Leftover> leftovers = find_leftovers(path_, job.action.package, outputs, staged.files.test());
  if (!leftovers.empty()) {
    drop_copies(leftovers, job, outputs, store_);
  }
  if (!leftovers.empty()) {
    const std::string draft = join_path(path_, "left-" + random_name());
    for (const Leftover& leftover : leftovers) {
      const std::string kept = join_path(draft, leftover.place);
      make_folders(std::string(parent_path(kept)));
      if (linkat(AT_FDCWD, leftover.path.c_str(), AT_FDCWD, kept.c_str(), 0) != 0) {
        rename_file(leftover.path, kept);
      }
    }
    remove_tree(join_path(path_, kLeftovers));
    rename_file(draft, join_path(path_, kLeftovers));
  }
  holds_unsorted_work = false;
  has_leftovers_ = !leftovers.empty();
  return has_leftovers_;
}

StepFolder::~StepFolder() {
  if (holds_unsorted_work || stays_whole) {
    if (staged.snapshot) {
      staged.snapshot->abandon();
    }
    return;
  }
  staged.snapshot.reset();
  try {
    if (!has_leftovers_) {
      spares_.give_back(path_);
      return;
    }
    for (const FolderEntry& entry : list_folder(path_)) {
      if (entry.name != kLeftovers) {
        store_.remove_folder(join_path(path_, entry.name));
      }
    }
  } catch (const std::exception&) {
    return;  // gc removes the rest.
  }
}

}  // namespace mlbuild
