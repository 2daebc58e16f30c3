#include "worker/script_checkpoint.h"

#include <unistd.h>

#include "base/path.h"
#include "graph/command.h"
#include "worker/outputs/leftovers.h"
#include "worker/staging/file_times.h"
#include "worker/step_spec.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

std::string saved_place(const Action& action, const std::string& kept) {
  return join_path(kept + "/checkpoint", action.script_checkpoint.path);
}

/// A script that is given an output's placeholder writes there, and not in its working folder.
std::string live_place(const Action& action, const std::string& step_folder) {
  const std::string path = relative_path(action.script_checkpoint.path, action.package);
  const auto holds_it = [&](const Output& output) {
    return is_within(path, output.path) && output.from.empty() &&
           contains(join(action.command.words, " "), "outputs." + output.name);
  };
  return join_path(step_folder, std::ranges::any_of(action.outputs, holds_it)
                                    ? join_path(kOutputTree, path)
                                    : join_path(kWorkTree, action.script_checkpoint.path));
}

/// Makes the same folders at `to`, and calls `put` with each file or link that is not staged, and its new
/// place.
void transfer_written(const std::string& from, const std::string& to, const StagedTest& is_staged,
                      const auto& put) {
  const FileStatus status = open_up(from);
  if (status.is_folder()) {
    make_folders(to);
    for (const FolderEntry& entry : list_folder(from)) {
      transfer_written(join_path(from, entry.name), join_path(to, entry.name), is_staged, put);
    }
  } else if ((status.is_file() || status.is_link()) && !is_staged(from, status)) {
    make_folders(std::string(parent_path(to)));
    remove_tree(to);
    put(from, to, status);
  }
}

void copy_with_time(const std::string& from, const std::string& to, const FileStatus& status) {
  if (status.is_link()) {
    make_link(read_link(from), to);
  } else {
    copy_file(from, to, status.mode & ACCESSPERMS);
  }
  set_time(to, status.modified_ns);
}

/// The step's folder keeps its files too: they are its outputs, or the leftovers of a failure.
void link_or_copy(const std::string& from, const std::string& to, const FileStatus& status) {
  if (linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), 0) != 0) {
    copy_with_time(from, to, status);
  }
}

/// The path from the root that an argument names, as `run/last.pt` and `--resume=run/last.pt` do.
std::string path_in_argument(const std::string& word, const Action& action) {
  const auto values = [&](std::string_view placeholder) {
    const std::string_view name = placeholder.substr(placeholder.find('.') + 1);
    if (const Output* output = find_named(action.outputs, name);
        output && placeholder.starts_with("outputs.")) {
      return Strings{output->path};
    }
    return words_of_param(placeholder, action.params).value_or(Strings{"/"});
  };
  const std::string text = fill_placeholders(word, values);
  const std::string whole = path_from(action.package, text);
  return is_within(whole, action.script_checkpoint.path)
             ? whole
             : path_from(action.package, text.substr(text.find('=') + 1));
}

/// `word` ends with `glob`, at least from the first name that has a wildcard.
std::string with_match(const std::string& word, std::string_view glob, std::string_view match) {
  const size_t fixed = glob.rfind('/', glob.find('*')) + 1;
  return replace_all(word, glob.substr(fixed), match.substr(fixed));
}

}  // namespace

std::optional<Strings> resume_arguments(const Action& action, const std::string& kept) {
  const auto is_empty = [](const std::string& /*path*/, const FileStatus& status) {
    return status.size == 0;
  };
  if (visit_written(saved_place(action, kept), StagedFiles().test(), is_empty)) {
    return std::nullopt;
  }
  Strings words = action.script_checkpoint.args;
  for (std::string& word : words) {
    const std::string glob = path_in_argument(word, action);
    if (!is_within(glob, action.script_checkpoint.path)) {
      continue;
    }
    const Strings matches = expand_glob(kept + "/checkpoint", glob);
    if (matches.empty()) {
      return std::nullopt;
    }
    if (contains(glob, "*")) {
      word = with_match(word, glob, std::ranges::max(matches, {}, natural_order));
    }
  }
  return words;
}

void restore_script_checkpoint(const Action& action, const std::string& kept,
                               const std::string& step_folder) {
  remove_tree(kept + "/live");
  transfer_written(saved_place(action, kept), live_place(action, step_folder), StagedFiles().test(),
                   copy_with_time);
  make_link(step_folder, kept + "/live");
}

void save_script_checkpoint(const Action& action, const std::string& kept, const StagedFiles* staged) {
  const std::string step_folder = read_link(kept + "/live");
  if (step_folder.empty()) {
    return;
  }
  const std::string live = live_place(action, step_folder);
  const std::string saved = saved_place(action, kept);
  const StagedTest was_given = staged != nullptr ? staged->test() : staged_by_time(step_folder);
  const auto is_staged = [&](const std::string& path, const FileStatus& status) {
    return was_given(path, status) && !link_status_of(join_path(saved, path_below(path, live))).exists();
  };
  const std::string draft = kept + "/draft";
  remove_tree(draft);
  transfer_written(live, join_path(draft, action.script_checkpoint.path), is_staged, link_or_copy);
  // If gc has taken the folder of a killed step, the state before it is all that is left.
  if (status_of(join_path(step_folder, kParamsFile)).exists()) {
    make_folders(draft);
    remove_tree(kept + "/checkpoint");
    rename_file(draft, kept + "/checkpoint");
  }
  remove_tree(kept + "/live");
}

std::string checkpoint_place(const Action& action, const std::string& kept, const std::string& path) {
  const std::string step_folder = read_link(kept + "/live");
  return step_folder.empty()
             ? join_path(kept + "/checkpoint", path)
             : join_path(live_place(action, step_folder), path_below(path, action.script_checkpoint.path));
}

CheckpointState::CheckpointState(const Action& action, const std::string& kept, FileDigests& digests)
    : prefix_(read_link(kept + "/live").empty() ? "" : action.script_checkpoint.path),
      place_(checkpoint_place(action, kept, prefix_)) {
  const Scan scan = scan_output(place_, digests);
  stamp = scan.stamp;
  Tree entries = scan.tree ? *scan.tree : scan.content.is_file() ? Tree{{"", scan.content, ""}} : Tree();
  for (TreeEntry& entry : entries) {
    entry.path = join_path(prefix_, entry.path);
  }
  tree = assemble_tree(std::move(entries)).tree;
}

std::string CheckpointState::path_of(const TreeEntry& entry) const {
  return join_path(place_, path_below(entry.path, prefix_));
}

}  // namespace mlbuild
