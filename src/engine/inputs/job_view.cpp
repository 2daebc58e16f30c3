#include "engine/inputs/job_view.h"

#include <ranges>

#include "base/encoding.h"
#include "base/path.h"
#include "cache/lazy_files.h"
#include "cache/variable_inputs.h"
#include "worker/refusals.h"
#include "workspace/git/git.h"

namespace mlbuild {
namespace {

/// What the step is given in another way, or is to write, is not shown.
void hide_own_places(Job& job) {
  for (const UsedInput& file : job.action.files) {
    if (file.is_source()) {
      job.view.given.push_back(file.name);
    }
  }
  for (const ActionInput& input : job.action.inputs) {
    if (!input.at.empty()) {
      job.view.given.push_back(input.at);
    }
  }
  for (const Output& output : job.action.outputs) {
    job.view.outputs.push_back(output.place_from(job.action.package));
  }
  if (job.action.script_checkpoint) {
    job.view.outputs.push_back(job.action.script_checkpoint.path);
  }
}

/// Whether the step is given the file, or something on the way to it, by a source or an input.
bool is_given(const std::string& path, const Job& job, Store& store) {
  for (size_t i = 0; i < job.action.files.size(); ++i) {
    const UsedInput& file = job.action.files[i];
    const std::string at = file.is_source() ? "" : find_named(job.action.inputs, file.input_name())->at;
    const std::string place =
        file.is_source() ? file.name : join_path(at, path_below(file.name, file.input_name()));
    if ((file.is_source() || !at.empty()) && is_within(path, place)) {
      const bool is_output_folder = job.local[i].is_stored && file.content.is_folder();
      const auto tree = is_output_folder ? store.get_tree(file.content, job.local[i].path) : nullptr;
      return !tree || find_entry(*tree, path_below(path, place)) != nullptr;
    }
  }
  return false;
}

/// What git tracks in a folder of outputs is the user's, such as weights to start from.
void show_committed(Job& job, const Strings& tracked, Store& store) {
  Strings committed;
  for (const std::string& path : tracked) {
    if (job.view.hides(parent_path(path)) && !is_given(path, job, store)) {
      committed.push_back(path);
    }
  }
  job.view.committed = std::move(committed);
}

/// Moves the files in other targets' places among the lazy ones, where their use is noticed in time.
void set_readable(Job& job, const Tree& files) {
  WorkspaceView& view = job.view;
  Tree kept;
  kept.reserve(files.size());
  // Staging makes these anyway, so they may or may not be on the disk.
  const auto drop_empty_folders_before = [&](std::string_view path) {
    while (!kept.empty() && kept.back().content.is_folder() && !is_within(path, kept.back().path) &&
           view.leads_to_own_place(kept.back().path)) {
      kept.pop_back();
    }
  };
  for (const TreeEntry& entry : files) {
    if (view.maker_of(entry.path) != nullptr) {
      view.lazy.push_back({entry.path, {entry.content.kind, {}, 0}, ""});
    } else if (!view.hides(entry.path)) {
      drop_empty_folders_before(entry.path);
      kept.push_back(entry);
    }
  }
  drop_empty_folders_before("");
  std::ranges::sort(view.lazy, {}, &TreeEntry::path);
  for (const std::string& path : view.committed) {
    kept.push_back({std::string(parent_path(path)), {Content::Kind::Folder}, ""});
  }
  job.action.readable = std::make_shared<const Tree>(
      view.committed.empty() ? std::move(kept) : assemble_tree(std::move(kept)).tree);
}

/// What was written at or below a lazy path since the build began stays lazy, and stops a step that uses it.
void mark_changed(Job& job, const std::string& top, const Tree& tree) {
  const auto mark = [&](const std::string& path) {
    const FileStatus status = status_of(join_path(job.readable_folder, path));
    if (status.is_file() && status.changed_ns >= job.view.frozen_ns) {
      job.view.made.push_back({path, "", {}});
    }
  };
  mark(top);
  for (const TreeEntry& entry : entries_below(tree, top)) {
    mark(entry.path);
  }
}

/// Makes lazy entries part of the action, which can be sent to another machine.
bool take_in(Job& job, Strings paths, const BuildContext& context) {
  std::erase_if(paths, [&](const std::string& path) {
    return job.view.lazy_top(path) == nullptr || job.view.maker_of(path) != nullptr;
  });
  if (paths.empty()) {
    return false;
  }
  sort_unique(paths);
  const std::shared_ptr<const Tree> tree = tree_shown(job, transformed(paths, [](const std::string& path) {
                                                        return ObservedInput{ObservedInput::Kind::Tree, path};
                                                      }));
  std::erase_if(job.view.lazy, [&](const TreeEntry& entry) {
    std::string_view above = entry.path;
    while (!above.empty() && !std::ranges::binary_search(paths, above, std::less())) {
      above = parent_path(above);
    }
    return !above.empty();
  });
  for (const std::string& path : paths) {
    context.data.fetch_absent(path);
    mark_changed(job, path, *tree);
  }
  set_readable(job, *tree);
  return true;
}

bool give(Job& job, const std::set<std::string>& names, const Workspace& workspace) {
  const size_t before = job.credentials.passed.size();
  Masker masker;
  const Variables variables = portable_variables(workspace);
  for (const auto& [name, value] : variables.all()) {
    if (names.contains(name) && may_be_given(name) && !declares_variable(job.action, name) &&
        find_named(job.credentials.passed, name) == nullptr) {
      put_named(job.credentials.passed, {name, value, {}});
      masker.text(name, value);
    }
  }
  std::ranges::move(masker.found, std::back_inserter(job.credentials.masked));
  return job.credentials.passed.size() > before;
}

/// A step has places for two folders above the workspace. git meets the last of them as it climbs further.
std::string unshown_git(const std::string& root, bool is_local) {
  const std::optional<std::string> work_tree = find_work_tree(root);
  const std::string path = work_tree ? relative_path(join_path(*work_tree, ".git"), root) : "";
  if (path.starts_with("../../../")) {
    return "../../.git";
  }
  return is_local ? "" : path;
}

}  // namespace

void show_readable(Job& job, const ReadableFiles& files, const BuildContext& context) {
  job.view = files.view;
  job.readable_folder = context.workspace.root;
  job.digests = &context.store.digests();
  job.has_waited = context.workspace.frozen != nullptr;
  if (!context.workspace.tracked().empty()) {
    job.absent_data = std::bind_front(&DataSources::absent_entries, &context.data);
  }
  hide_own_places(job);
  show_committed(job, files.tracked, context.store);
  for (const MadePlace& place : files.made) {
    if (job.view.covers(place.path) && !job.view.hides(place.path) &&
        !is_within(job.action.package, place.path)) {
      job.view.made.push_back({place.path, place.input_for(job.action.package), {}});
    }
  }
  set_readable(job, *files.tree);
}

void prepare_view(Job& job, const Target& target, Platform& platform, const BuildContext& context) {
  if (!job.action.readable) {
    job.view = {};
    job.readable_folder = context.workspace.root;
    for (const SourcePattern& pattern : target.source_patterns) {
      if (pattern.excludes) {
        job.view.hidden.push_back(pattern.path);
      }
    }
    hide_own_places(job);
    return;
  }
  if (!job.view.hides(".git")) {
    job.view.unshown_git = unshown_git(context.workspace.root, platform.is_local());
  }
  // It is not yet known which files the step will read, so it gets the variables that any of them names.
  constexpr size_t kMostLazySearched = 200;
  std::set<std::string> names = variables_of_command(job.action);
  names.insert("PYTHONPATH");
  add_variables_named_in_code(job, context.workspace.variables, context.store, names);
  for (const TreeEntry& entry : job.view.lazy | std::views::take(kMostLazySearched)) {
    if (!entry.content.is_folder() && is_code_or_configuration(entry.path)) {
      add_variable_names(entry.path, join_path(job.readable_folder, entry.path), names);
    }
  }

  // What earlier runs used spares this one a second start.
  Strings used;
  for (const std::string& bytes : context.store.path_sets(job.key)) {
    for (const ObservedInput& input : decode<ObservedInputs>(bytes).value_or(ObservedInputs())) {
      const TreeEntry* top = job.view.lazy_top(input.name);
      if (input.kind == ObservedInput::Kind::Variable) {
        names.insert(input.name);
      } else if (top != nullptr && (top->path != input.name || !top->content.is_folder())) {
        used.push_back(top->path);
      }
    }
  }
  give(job, names, context.workspace);

  Strings unignored;
  for (const TreeEntry& entry : job.view.lazy) {
    if (!std::ranges::binary_search(job.view.ignored, entry.path)) {
      unignored.push_back(entry.path);
    }
  }
  if (!platform.is_local() || (!unignored.empty() && !platform.supports_tracing())) {
    const size_t unchanged = job.view.made.size();
    take_in(job, platform.is_local() ? Strings() : used, context);
    take_in(job, unignored, context);
    // A step that is not watched may use any of them.
    if (job.view.made.size() > unchanged && !platform.supports_tracing()) {
      throw changed_since_build_began(job.view.made.back().name);
    }
  }
}

bool meet_needs(Job& job, const Needs& needs, const BuildContext& context) {
  const bool has_new_files = take_in(job, needs.files, context);
  return give(job, {needs.variables.begin(), needs.variables.end()}, context.workspace) || has_new_files;
}

}  // namespace mlbuild
