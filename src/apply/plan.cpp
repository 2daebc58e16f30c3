#include "apply/plan.h"

#include <fmt/format.h>

#include <ranges>

#include "action/credentials.h"
#include "action/recorded_action.h"
#include "apply/config_editor.h"
#include "apply/declaration_edits.h"
#include "base/encoding.h"
#include "base/first_few.h"
#include "base/unless_failed.h"
#include "cache/workspace_inputs.h"
#include "engine/inputs/readable_files.h"
#include "lineage/trace.h"
#include "workspace/declarations/notebook.h"
#include "workspace/declarations/package_set.h"
#include "workspace/declarations/sources.h"
#include "workspace/glob.h"

namespace mlbuild::apply {
namespace {

/// The runs of one target.
struct TargetRuns {
  Label label;
  std::vector<const RunRecord*> records;
  TargetToMatch match;
};

/// A file whose values are being edited.
struct EditedFile {
  ConfigEditor editor;
  Strings edits;
  bool loses_nothing = true;
  std::map<Strings, std::optional<Yaml>> settled;  ///< What earlier targets need of it.
};

bool matches_sources(const Target& target, const std::string& path) {
  const auto matches = [&](bool excludes) {
    return std::ranges::any_of(target.source_patterns, [&](const SourcePattern& pattern) {
      return pattern.excludes == excludes && glob_reach(pattern.path, path) == GlobReach::Whole;
    });
  };
  return matches(false) && !matches(true);
}

/// By run, the digest of what it used under `may_read`. The lineage has neither that nor the strong key.
std::map<std::string, Digest> stored_workspace_inputs(const StoreLayout& layout) {
  std::map<std::string, Digest> sets;
  layout.for_each("results", [&](const Digest& /*key*/, const std::string& path) {
    for (const RunRecord& record : read_results(path).value_or(std::vector<RunRecord>())) {
      sets[record.result.run] = record.result.workspace_inputs;
    }
  });
  return sets;
}

class Planner {
 public:
  Planner(Lineage& lineage, const Workspace& workspace, FileVersions& versions, const Strings& deleted)
      : lineage_(lineage), workspace_(workspace), versions_(versions) {
    for (const std::string& path : deleted) {
      deleted_.push_back({std::string(path_below(path, workspace.root)), {Content::Kind::File}, ""});
    }
  }

  Plan run(RunNumber number) {
    const std::vector<RunRecord> records = runs_behind(lineage_, number);
    for (const RunRecord& record : records) {
      want_files(record);
    }
    for (const TargetRuns& runs : group_by_target(records)) {
      match_target(runs);
    }
    for (const auto& [path, file] : edited_) {
      want_edited(path, file);
    }
    for (const std::string& path : {workspace_.top + "/workspace.toml", workspace_.lock_file()}) {
      want_as_it_is(path);
    }
    for (const std::string& path : added_) {
      if (!plan_.lost.contains(path) && !holds_wanted(path)) {
        plan_.files.try_emplace(path, PlannedFile{.is_read = true});
      }
    }
    if (!plan_.lost.empty()) {
      plan_.obstacles.push_back("neither git nor the store has the run's version of " +
                                first_few(transformed(plan_.lost, shown_path)));
    }
    sort_unique(plan_.obstacles);
    return std::move(plan_);
  }

 private:
  bool holds_wanted(const std::string& folder) const {
    for (auto next = plan_.files.lower_bound(folder + "/");
         next != plan_.files.end() && is_within(next->first, folder); ++next) {
      if (next->second.content.kind != Content::Kind::None) {
        return true;
      }
    }
    return false;
  }

  /// Whether a path from the root is among the user's own files, and no tracked data.
  bool is_code_place(const std::string& path) const {
    const auto holds_it = [&](const TrackedPath* data) { return is_within(path, data->path); };
    return !leaves_folder(normal_path(path)) && module_of(path).empty() &&
           std::ranges::none_of(split(path, '/'), is_never_a_source) &&
           std::ranges::none_of(workspace_.tracked_at(path), holds_it);
  }

  /// The runs come latest first, and a later run's version of a file wins: the earlier was a hit with it.
  void want_file(const std::string& name, const Content& content, const std::string& commit) {
    const std::string path = resolved_path(workspace_.on_disk(name));
    if (!is_code_place(name) || plan_.files.contains(path) || plan_.lost.contains(path)) {
      return;
    }
    const std::string copy = content.is_file() ? versions_.find_copy(path, content, commit) : path;
    if (!is_within(path, workspace_.root) || !is_code_place(std::string(path_below(path, workspace_.root)))) {
      if (copy != path) {
        plan_.obstacles.push_back(printable(name) +
                                  " has changed, and is a link out of the workspace's code");
      }
    } else if (copy.empty()) {
      plan_.lost.insert(path);
    } else {
      plan_.files[path] = {.content = content.is_file() ? content : Content{Content::Kind::Folder},
                           .copy = copy,
                           .is_read = true};
    }
  }

  void want_as_it_is(const std::string& place) {
    const std::string path = resolved_path(place);
    if (const Content content = versions_.present(path); content.is_file()) {
      plan_.files.try_emplace(path, PlannedFile{content, path});
    }
  }

  /// Notes that the run had nothing at a path from the root. Links are left alone.
  void note_added(const std::string& name) {
    const std::string path = workspace_.on_disk(name);
    if (!is_code_place(name) || is_mlbuilds_own(file_name(name)) || resolved_path(path) != path ||
        link_status_of(path).is_link()) {
      return;
    }
    added_.insert(path);
    for (const FolderEntry& entry :
         status_of(path).is_folder() ? list_folder(path) : std::vector<FolderEntry>()) {
      note_added(join_path(name, entry.name));
    }
  }

  void want_folder(const UsedInput& folder, const std::string& commit) {
    const std::string path = workspace_.on_disk(folder.origin);
    const Scan now = scan_source(path, versions_.store().digests());
    if (!folder.is_source() && now.content == folder.content) {
      return;
    }
    const std::shared_ptr<const Tree> stored = versions_.store().get_tree(folder.content.digest);
    const std::optional<Tree> tree = stored ? *stored : lineage_.tree(folder.content.digest);
    if (!tree) {
      plan_.lost.insert(path);
      return;
    }
    want_file(folder.origin, folder.content, commit);
    for (const TreeEntry& entry : *tree) {
      want_file(join_path(folder.origin, entry.path), entry.content, commit);
    }
    for (const TreeEntry& entry : now.tree ? *now.tree : Tree()) {
      if (find_entry(*tree, entry.path) == nullptr) {
        note_added(join_path(folder.origin, entry.path));
      }
    }
    for (const TreeEntry& entry : deleted_) {
      if (is_within(entry.path, folder.origin) &&
          find_entry(*tree, path_below(entry.path, folder.origin)) == nullptr) {
        note_added(entry.path);
      }
    }
  }

  /// The store has only its code cells. The run's commit may have the rest.
  void want_notebook(const UsedInput& cells, const std::string& commit) {
    const std::string path = resolved_path(workspace_.on_disk(cells.name));
    const auto has_its_code = [&](const std::optional<Content>& version) {
      return version && version->is_file() &&
             unless_failed([&] {
               return Digest::of(code_cells_of(read_file(versions_.find_copy(path, *version)), path));
             }) == cells.content.digest;
    };
    const std::optional<Content> now = versions_.present(path);
    const std::optional<Content> whole = has_its_code(now) ? now : versions_.committed(path, commit);
    want_file(cells.name, has_its_code(whole) ? *whole : cells.content, commit);
  }

  void require_data_versions(const Action& action) {
    for (const Named<std::string>& version : action.data_versions) {
      const std::vector<const TrackedPath*> now = workspace_.tracked_at(version.name);
      if (now.size() == 1 && now[0]->version == version.value) {
        want_as_it_is(join_path(workspace_.top, tracking_file(version.name)));
      } else {
        plan_.obstacles.push_back(fmt::format("{} read another version of tracked data, {}@{}",
                                              printable(action.label), printable(version.name),
                                              version.value.substr(0, 12)));
      }
    }
  }

  void want_files(const RunRecord& record) {
    const Action action = action_of(record);
    require_data_versions(action);
    Strings excerpts;
    for (const UsedInput& file : action.files) {
      if (file.is_excerpt) {
        excerpts.push_back(file.name);
      }
      if (file.is_excerpt && file.name.ends_with(".ipynb")) {
        want_notebook(file, record.git.commit);
      }
    }
    for (const UsedInput& input : record.inputs) {
      const bool is_own_path = input.producer.empty() && !input.is_from_hub() && !input.is_from_bucket() &&
                               is_code_place(input.origin);
      if (!is_own_path || (input.is_source() ? contains(excerpts, input.name) : names_share(record.label))) {
        continue;
      }
      if (input.content.is_folder()) {
        want_folder(input, record.git.commit);
      } else {
        want_file(input.origin, input.content, record.git.commit);
      }
    }
    if (action.readable && record.status != RunStatus::Done && record.inputs.size() == action.files.size()) {
      plan_.obstacles.push_back(printable(record.label) +
                                " ended before it could record which files it read");
    }
  }

  /// A trial of a sweep is a run of the sweep's template.
  std::span<DeclaredTarget> declaration_of(Label& label) {
    label.name = std::string(label.declared_name());
    if (module_of(label.package).empty() && !status_of(build_file(label.package)).exists()) {
      return {};
    }
    const std::vector<DeclaredTarget*> all =
        packages_.match({Pattern::Scope::Package, {label.package, "all"}});
    if (std::ranges::none_of(all,
                             [&](auto* each) { return each->target.label.declared_name() == label.name; })) {
      return {};
    }
    const std::span<DeclaredTarget> found = packages_.find(label, {});
    const Named<Value>* varied = find_named(found[0].target.params, "target");
    if (found[0].target.kind != Target::Kind::Sweep || varied == nullptr) {
      return found;
    }
    want_as_it_is(build_file(label.package));
    const std::optional<OutputLabel> named = parse_label(varied->value.text, label.package);
    label = named ? named->label : label;
    return named ? packages_.find(label, varied->location) : std::span<DeclaredTarget>();
  }

  std::vector<TargetRuns> group_by_target(const std::vector<RunRecord>& records) {
    // The parts of an input that is a whole matrix are named after the members.
    std::set<std::string> read_whole;
    for (const RunRecord& record : records) {
      for (const UsedInput& input : record.inputs) {
        const std::optional<OutputLabel> made =
            input.producer.empty() ? std::nullopt : parse_label(input.origin, "");
        if (made && !made->label.member().empty() && contains(input.name, made->label.member())) {
          read_whole.insert(input.producer);
        }
      }
    }
    std::vector<TargetRuns> groups;
    for (const RunRecord& record : records) {
      const std::optional<OutputLabel> parsed = parse_label(record.label, "");
      if (!parsed || names_share(record.label)) {
        continue;
      }
      Label label = parsed->label;
      const std::span<DeclaredTarget> members = declaration_of(label);
      if (members.empty()) {
        plan_.obstacles.push_back(label.text() + " is no longer declared");
        continue;
      }
      if (&record == records.data()) {
        const bool has_member =
            std::ranges::any_of(members, [&](auto& each) { return each.target.label == parsed->label; });
        plan_.label = has_member ? parsed->label : label;
      }
      const auto known = std::ranges::find(groups, label, &TargetRuns::label);
      TargetRuns& group =
          known != groups.end() ? *known : groups.emplace_back(TargetRuns{label, {}, {members}});
      group.records.push_back(&record);
      group.match.runs.push_back(action_of(record));
      group.match.is_read_whole = group.match.is_read_whole || read_whole.contains(record.result.run);
    }
    return groups;
  }

  std::string build_file(const std::string& package) const {
    return workspace_.on_disk(join_path(package, "BUILD.toml"));
  }

  /// If a run read the whole file too, the edits start from that version.
  EditedFile& edited(const std::string& place) {
    const std::string path = resolved_path(place);
    if (!edited_.contains(path)) {
      const auto whole = plan_.files.find(path);
      const std::string text = read_file(whole != plan_.files.end() ? whole->second.copy : path);
      edited_.emplace(path, EditedFile{{text, params_format_of(place).value(), shown_path(path)}});
    }
    return edited_.at(path);
  }

  void make_edits(const std::string& path, const std::vector<ConfigEdit>& edits, bool is_recorded = false) {
    EditedFile& file = edited(path);
    for (const ConfigEdit& edit : edits) {
      const auto refuse = [&](std::string_view cause) {
        plan_.obstacles.push_back(
            fmt::format("in {}, {} {}", shown_path(path), printable(join(edit.keys, ".")), cause));
      };
      const auto [settled, is_new] = file.settled.try_emplace(edit.keys, edit.value);
      const std::optional<Yaml>& other = settled->second;
      if (!is_new && (other && edit.value ? !is_spelled_alike(*other, *edit.value) : other || edit.value)) {
        refuse("would need two values, as the runs read different ones");
        continue;
      }
      if (edit.is_met) {
        continue;
      }
      const std::string before = file.editor.text();
      if (edit.is_masked) {
        refuse("was another credential, which apply does not write");
      } else if (!(edit.value ? file.editor.set(edit.keys, *edit.value, edit.after)
                              : file.editor.remove(edit.keys))) {
        refuse("cannot be edited in place");
      } else if (file.editor.text() != before && !edit.text.empty()) {
        file.edits.push_back(edit.text);
        file.loses_nothing = file.loses_nothing && (edit.loses_nothing || is_recorded);
      }
    }
  }

  void want_edited(const std::string& path, const EditedFile& edited) {
    const auto [entry, is_new] = plan_.files.try_emplace(path, PlannedFile{versions_.present(path), path});
    PlannedFile& file = entry->second;
    if (Digest::of(edited.editor.text()) == file.content.digest) {
      return;
    }
    if (!is_within(path, workspace_.root) || file.is_read) {
      plan_.obstacles.push_back(shown_path(path) + (file.is_read
                                                        ? " was also read whole, without the run's overrides"
                                                        : " is a link out of the workspace"));
      return;
    }
    const Content::Kind kind = file.content.kind;
    file.content = versions_.keep_text(edited.editor.text());
    file.copy = versions_.find_copy(path, file.content);
    file.content.kind = kind;
    file.edits = edited.edits;
    file.loses_nothing = edited.loses_nothing;
  }

  /// Notes the files that have come to match its globs. Says no if its `srcs` itself has changed.
  bool match_sources(const Target& target, const Action& run, const std::string& commit) {
    Target now = target;
    now.inputs.clear();
    now.read_patterns.clear();
    std::erase_if(now.source_patterns, [&](const SourcePattern& pattern) {
      return !pattern.excludes &&
             (!module_of(pattern.path).empty() || expand_glob(workspace_.root, pattern.path).empty());
    });
    resolve_sources(now, packages_.at(target.label.package), workspace_);
    Strings wanted;
    for (const UsedInput& file : run.files) {
      if (file.is_source() && !file.is_excerpt && !matches_sources(target, file.name)) {
        return false;
      }
      wanted.push_back(file.is_source() ? file.name : "/");
    }
    const auto is_wanted = [&](const std::string& path) {
      return std::ranges::any_of(wanted, [&](const std::string& source) { return is_within(path, source); });
    };
    std::erase_if(now.sources, [&](const std::string& path) { return contains(wanted, path); });
    for (const SourcePattern& pattern : target.source_patterns) {
      const auto is_below = [&](const std::string& source) { return is_within(source, pattern.path); };
      if (!pattern.excludes && !contains(pattern.path, "*") && std::ranges::none_of(wanted, is_below)) {
        return false;
      }
    }
    for (const std::string& path : now.sources) {
      const auto is_below = [&](const std::string& source) { return is_within(source, path); };
      if (is_wanted(path) || std::ranges::any_of(wanted, is_below) ||
          versions_.committed(workspace_.on_disk(path), commit)) {
        return false;
      }
    }
    for (const TreeEntry& entry : deleted_) {
      if (matches_sources(target, entry.path) && !is_wanted(entry.path)) {
        now.sources.push_back(entry.path);
      }
    }
    std::ranges::for_each(now.sources, std::bind_front(&Planner::note_added, this));
    return true;
  }

  /// What the step would be shown now, apart from ignored and large files.
  Tree shown_to(const Target& target, const Action& run) {
    ReadableFiles files = scan_readable(workspace_, target.read_patterns, git_, versions_.store().digests());
    WorkspaceView& view = files.view;
    view.given =
        transformed(run.files, [](const UsedInput& file) { return file.is_source() ? file.name : "/"; });
    for (const ActionInput& input : run.inputs) {
      view.given.push_back(input.at.empty() ? "/" : input.at);
    }
    for (const Output& output : run.outputs) {
      view.outputs.push_back(output.place_from(run.package));
    }
    Tree shown = *files.tree;
    std::ranges::copy_if(deleted_, std::back_inserter(shown),
                         [&](const TreeEntry& entry) { return view.covers(entry.path); });
    std::erase_if(shown, [&](const TreeEntry& entry) {
      return view.hides(entry.path) || view.leads_to_own_place(entry.path);
    });
    return assemble_tree(std::move(shown)).tree;
  }

  /// A step also depends on the names that it listed, and on the files that it looked for in vain.
  void match_names_seen(const Target& target, const RunRecord& record, const Action& run) {
    const auto set = workspace_inputs_.get().find(record.result.run);
    const std::optional<std::string> bytes =
        set != workspace_inputs_.get().end() ? versions_.store().get_bytes(set->second) : std::nullopt;
    const std::optional<ObservedInputs> inputs = decode<ObservedInputs>(bytes.value_or(""));
    if (!inputs) {
      return;
    }
    const Tree seen = used_part(*inputs, shown_to(target, run));
    for (const TreeEntry& entry : seen) {
      if (find_entry(*run.readable, entry.path) == nullptr && entries_below(seen, entry.path).empty()) {
        note_added(entry.path);
      }
    }
    for (const TreeEntry& entry : *run.readable) {
      const std::string path = workspace_.on_disk(entry.path);
      if (link_status_of(path).exists() || plan_.files.contains(path) ||
          entry.content.kind == Content::Kind::Link) {
        continue;
      }
      if (const auto content =
              entry.content.is_folder() ? entry.content : versions_.committed(path, record.git.commit)) {
        want_file(entry.path, *content, record.git.commit);
      }
    }
  }

  void match_params_file(const TargetToMatch& match, const ParamsFile& file) {
    const Action& run = match.runs[0];
    const UsedInput* excerpt = find_named(run.files, file.path);
    if (excerpt == nullptr || !excerpt->is_excerpt) {
      plan_.obstacles.push_back(
          fmt::format("{} took no params from {}", printable(run.label), printable(file.path)));
      return;
    }
    // A result from the shared cache may have come without it.
    const std::string path = workspace_.on_disk(file.path);
    const std::string copy = versions_.find_copy(path, excerpt->content);
    const std::string text = copy.empty() ? file.text_for(run.params) : read_file(copy);
    if (Digest::of(text) != excerpt->content.digest) {
      plan_.lost.insert(path);
    } else if (module_of(file.path).empty()) {
      std::vector<ConfigEdit> edits =
          params_file_edits(match, file, parse_params(text, file.document.format, file.path).root);
      // An alias has to be given its value again if its anchor changes.
      for (ConfigEdit& edit : edits) {
        edit.is_met = edit.text.empty() && (edit.is_masked || file.document.format == ParamsFormat::Toml);
      }
      make_edits(path, edits);
    }
  }

  /// Whether the lineage has the step as it is declared now, so that `apply` can bring that back.
  bool is_recorded(const Target& target, const Yaml& table) {
    constexpr int kMostTried = 200;
    std::optional<RunNumber> run = lineage_.last_run(target.label.text());
    for (int tried = 0; run && tried < kMostTried; ++tried, run = lineage_.previous_run(*run)) {
      const Action action = action_of(lineage_.run(*run).record);
      const auto was_given = [&](const SourcePattern& pattern) {
        return std::ranges::any_of(action.files, [&](const UsedInput& file) {
          return pattern.excludes || glob_reach(pattern.path, file.name) == GlobReach::Whole;
        });
      };
      if (step_edits(target, action, table, workspace_).empty() &&
          std::ranges::all_of(target.source_patterns, was_given)) {
        return true;
      }
    }
    return false;
  }

  void match_target(const TargetRuns& runs) {
    const Target& target = runs.match.target();
    const Action& run = runs.match.runs[0];
    if (!module_of(target.label.package).empty()) {
      return;
    }
    const std::string path = build_file(target.label.package);
    const Yaml* declared = edited(path).editor.find({runs.label.name});
    const Yaml table = declared != nullptr ? *declared : Yaml();
    std::vector<ConfigEdit> edits = param_edits(runs.match, table, workspace_);
    const bool has_other_rule =
        run.rule != target.rule || (target.rule_package && run.command.words != target.command.words &&
                                    !holds_mask(join(run.command.words, " ")));
    if ((runs.records[0]->action && has_other_rule) || (run.readable && target.read_patterns.empty()) ||
        (target.kind == Target::Kind::Fetch && !edits.empty())) {
      plan_.obstacles.push_back(runs.label.text() +
                                " had another rule, download or `may_read`, which the record does not hold");
      return;
    }
    if (target.kind == Target::Kind::Fetch) {
      return;
    }
    std::ranges::move(step_edits(target, run, table, workspace_), std::back_inserter(edits));
    if (!match_sources(target, run, runs.records[0]->git.commit) && !target.rule_package &&
        target.notebook.empty()) {
      edits.push_back(sources_edit(target, run));
    }
    make_edits(path, edits,
               std::ranges::all_of(edits, &ConfigEdit::loses_nothing) || is_recorded(target, table));
    for (const std::shared_ptr<const ParamsFile>& file : target.params_files) {
      match_params_file(runs.match, *file);
    }
    if (run.readable) {
      match_names_seen(target, *runs.records[0], run);
    }
    if (target.rule_package && module_of(*target.rule_package).empty()) {
      want_as_it_is(build_file(*target.rule_package));
    }
    for (const EnvironmentPart& part : target.environment_parts) {
      if (is_code_place(part.text)) {
        want_as_it_is(workspace_.on_disk(part.text));
      }
    }
  }

  Lineage& lineage_;
  const Workspace& workspace_;
  FileVersions& versions_;
  Tree deleted_;
  PackageSet packages_{workspace_, {}};
  GitIgnore git_{workspace_.root};
  Lazy<std::map<std::string, Digest>> workspace_inputs_{
      [this] { return stored_workspace_inputs(versions_.store().layout()); }};
  std::map<std::string, EditedFile> edited_;
  std::set<std::string> added_;
  Plan plan_;
};

}  // namespace

Plan plan_for(RunNumber run, Lineage& lineage, const Workspace& workspace, FileVersions& versions,
              const Strings& deleted) {
  return Planner(lineage, workspace, versions, deleted).run(run);
}

std::vector<RunRecord> runs_behind(Lineage& lineage, RunNumber run) {
  RunNumbers numbers{run};
  std::set<RunNumber> seen{0, run};
  std::vector<RunRecord> records;
  while (records.size() < numbers.size()) {
    TracedRun traced = trace_run(lineage, numbers[records.size()]);
    for (size_t i = 0; i < traced.producers.size(); ++i) {
      // A registered version is not built.
      if (!traced.run.record.inputs[i].origin.starts_with("registry:") &&
          seen.insert(traced.producers[i]).second) {
        numbers.push_back(traced.producers[i]);
      }
    }
    std::vector<MadeOutput>& outputs = records.emplace_back(std::move(traced.run.record)).result.outputs;
    std::ranges::move(traced.run.unnamed_outputs, std::back_inserter(outputs));
  }
  std::ranges::stable_sort(records | std::views::drop(1), std::greater(), &RunRecord::started_ms);
  return records;
}

}  // namespace mlbuild::apply
