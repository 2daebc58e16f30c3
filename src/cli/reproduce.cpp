#include <fmt/format.h>

#include <map>
#include <set>

#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/registry_access.h"
#include "cli/request.h"
#include "cli/run_lookup.h"
#include "cli/terminal.h"
#include "engine/describer.h"
#include "engine/reasons.h"
#include "engine/recorded_action.h"
#include "engine/run.h"
#include "lineage/trace.h"
#include "os/interrupt.h"
#include "os/machine.h"

namespace mlbuild::cli {
namespace {

/// The run and those that made its inputs, each after its producers.
std::vector<RunRecord> runs_to_repeat(Lineage& lineage, RunNumber last) {
  std::vector<RunRecord> order;
  std::set<RunNumber> seen{0, last};
  for (std::vector<TracedRun> path{trace_run(lineage, last)}; !path.empty();) {
    const RunNumbers& producers = path.back().producers;
    const auto next = std::ranges::find_if(producers, [&](RunNumber run) { return seen.insert(run).second; });
    if (next != producers.end()) {
      path.push_back(trace_run(lineage, *next));
    } else {
      order.push_back(std::move(path.back().run.record));
      path.pop_back();
    }
  }
  return order;
}

class Reproduction {
 public:
  Reproduction(const Workspace& workspace, Lineage& lineage, Spawner& spawner)
      : workspace_(workspace),
        lineage_(lineage),
        context_(places_of(workspace), {}, spawner, terminal_, history_) {}

  Json steps = Json::array();

  Store& store() { return context_.store; }

  /// Before anything runs.
  void require_inputs(const std::vector<RunRecord>& records) {
    std::set<Digest> made;
    Strings gone;
    for (const RunRecord& record : records) {
      for (const UsedInput& input : record.inputs) {
        if (!made.contains(input.content.digest) && !restore(input.content, "") && !scan_of(input)) {
          gone.push_back(fmt::format("{} ({}), which {} read", printable(input.origin),
                                     size_text(input.content.size), printable(record.label)));
        }
      }
      for (const MadeOutput& output : record.result.outputs) {
        made.insert(output.content.digest);
      }
    }
    if (!gone.empty()) {
      throw failure("these inputs are gone or have changed: " + join(gone, "; "),
                    "large inputs are not copied into the store; put the same bytes back at that path");
    }
  }

  /// Says whether it made the same bytes. `outputs` are those that it made.
  bool repeat(const RunRecord& record, bool is_last, std::vector<MadeOutput>& outputs) {
    RecordedAction recorded(record);
    const auto is_at_hand = [&](const MadeOutput& output) {
      return restore(output.content, usual_place(record, output, workspace_));
    };
    const bool fetches = recorded.target.kind == Target::Kind::Fetch;
    if (fetches && !is_last) {
      context_.shared.find(recorded.action.manifest, [&](const RunRecord& shared) {
        return context_.shared.supply(shared.result.run, record.result.outputs.at(0).content);
      });
    }
    // This also brings in the old outputs, to compare with.
    if (std::ranges::count_if(record.result.outputs, is_at_hand) == std::ssize(record.result.outputs) &&
        fetches && !is_last) {
      tell(record, "kept", {}, {});
      return true;
    }
    const Strings changes = complete(recorded, record);
    const Strings gpus(
        context_.gpus->begin(),
        context_.gpus->begin() + std::min<ptrdiff_t>(recorded.action.gpus, std::ssize(context_.gpus.get())));
    RunRequest request{recorded.action, who_, gpus, {}, true, &record.result, RunRequest::Delivery::Blobs};
    request.earlier = &record;
    request.run = random_name(32);
    const RemovalGuard log(join_path(workspace_.log_folder(), request.run));
    Cache cache(context_);
    const TargetReport report = run_once(context_, cache, request);
    terminal_.target_finished(report);
    throw_if_interrupted();
    if (!report.usable) {
      throw failure(fmt::format("{} could not be run again: {}", printable(record.label), report.error),
                    join(changes, "; "));
    }
    outputs = report.result->outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      remade_[record.result.outputs[i].content.digest] = outputs[i].content;
    }
    Strings notes = report.hints;
    notes.insert(notes.begin(), changes.begin(), changes.end());
    tell(record, report.differences.empty() ? "same" : "differs", report.differences, notes);
    return report.differences.empty();
  }

 private:
  void tell(const RunRecord& record, const std::string& verdict, const Strings& differences,
            const Strings& notes) {
    steps.push_back(
        {{"label", record.label}, {"verdict", verdict}, {"differences", differences}, {"notes", notes}});
  }

  /// Says whether the store's blobs have all of it now.
  bool restore(const Content& content, const std::string& spare) {
    const auto restore_file = [&](const Digest& digest, const std::string& path) {
      return store().put_copy(store().layout().source(digest), digest) ||
             (!spare.empty() && store().put_copy(path, digest));
    };
    if (!content.is_folder()) {
      return restore_file(content.digest, spare);
    }
    const std::optional<Tree> tree = lineage_.tree(content.digest);
    return tree && store().put_bytes(encode(*tree)) == content.digest &&
           std::ranges::all_of(*tree, [&](const TreeEntry& entry) {
             return !entry.content.is_file() ||
                    restore_file(entry.content.digest, join_path(spare, entry.path));
           });
  }

  /// The user's own copy, if it is as it was.
  std::optional<Scan> scan_of(const UsedInput& input) {
    const std::string path = usual_place(input, workspace_);
    Scan scan = path.empty() ? Scan() : scan_source(path, context_.digests);
    if (scan.content == input.content) {
      return scan;
    }
    // A folder's small files may have been edited, and its large ones never stored.
    return input.content.is_folder() && restore(input.content, path) ? std::optional(Scan()) : std::nullopt;
  }

  /// Returns how this machine's part differs from the record's.
  Strings complete(RecordedAction& recorded, const RunRecord& record) {
    Target& target = recorded.target;
    Action& action = recorded.action;
    if (target.kind == Target::Kind::Fetch) {
      Strings urls;
      for (const Fact& fact : record.facts) {
        if (fact.name.starts_with("url")) {
          urls.push_back(quote(fact.value));
        } else if (fact.name == "secret") {
          target.secrets = {fact.value};
        }
      }
      put_named(target.params, {"urls", Value::from_json("[" + join(urls, ", ") + "]").value(), {}});
      target.outputs = {
          {record.result.outputs.at(0).name, record.result.outputs[0].path, Output::Shape::Either, {}}};
      return {};
    }
    target.checkpoint = find_named(record.facts, "checkpoint") != nullptr;
    if (const Fact* caches = find_named(record.facts, "caches")) {
      for (const std::string_view name : split(caches->value, ',')) {
        if (is_name(trim(name))) {
          target.caches.emplace_back(trim(name));
        }
      }
    }
    for (Material& material : action.materials) {
      const UsedInput& input = *material.recorded;
      if (restore(input.content, "")) {
        continue;
      }
      if (const std::optional<Scan> scan = scan_of(input); scan && scan->content == input.content) {
        material = {.input = material.input,
                    .path = material.path,
                    .origin = usual_place(input, workspace_),
                    .scan = *scan,
                    .recorded = material.recorded};
      } else if (!scan && remade_.contains(input.content.digest)) {
        material.scan.content = remade_.at(input.content.digest);
      }
    }
    for (const std::string& name : target.pass_env) {
      if (const std::optional<std::string> value = environment_variable(name)) {
        action.passed[name] = *value;
      }
    }
    action.gpus = std::min(action.gpus, static_cast<int>(context_.gpus->size()));
    action.trainer = target.environment == Target::Environment::Trainer ? &context_.trainer.get() : nullptr;
    action.manifest = manifest_of(action);
    return manifest_differences(Manifest(record.manifest), action, store());
  }

  const Workspace& workspace_;
  Lineage& lineage_;
  Terminal terminal_{{}};
  UnrecordedHistory history_;
  BuildContext context_;
  Operator who_ = Operator::find();
  std::map<Digest, Content> remade_;
};

void print_steps(const Json& steps) {
  for (const Json& step : steps) {
    fmt::print("{:<8}{}\n", step["verdict"].get<std::string>(), printable(step["label"].get<std::string>()));
    for (const char* list : {"differences", "notes"}) {
      for (const Json& line : step[list]) {
        fmt::print("        {}\n", line.get<std::string>());
      }
    }
  }
}

int reproduce(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Spawner spawner;
  const std::string subject = resolve_registered(workspace, arguments.operands[0]);
  if (subject != arguments.operands[0]) {
    RegistryAccess(workspace).registry.obtain(arguments.operands[0]);
  }
  Lineage lineage = open_lineage(workspace);
  const RunNumber last = look_up_maker(workspace, lineage, subject);
  const std::vector<RunRecord> records = runs_to_repeat(lineage, last);

  catch_interrupts();
  Reproduction reproduction(workspace, lineage, spawner);
  reproduction.require_inputs(records);
  bool same = false;
  std::vector<MadeOutput> outputs;
  for (const RunRecord& record : records) {
    same = reproduction.repeat(record, &record == &records.back(), outputs);
  }
  if (const std::optional<std::string> folder = arguments.value("--to")) {
    lay_out(outputs, reproduction.store(), absolute_path(*folder));
  }
  // A step that differs upstream would have changed all below it, had they not been given their recorded
  // inputs.
  same = same && std::ranges::none_of(reproduction.steps,
                                      [](const Json& step) { return step["verdict"] == "differs"; });
  if (arguments.json()) {
    print_json({{"ok", same}, {"run", last}, {"steps", reproduction.steps}});
  } else {
    print_steps(reproduction.steps);
    fmt::print("{} {}\n", printable(arguments.operands[0]),
               same ? "was reproduced, byte for byte" : "was not reproduced exactly");
  }
  return same ? 0 : 1;
}

}  // namespace

CommandSpec reproduce_command() {
  return {"reproduce",
          "Build something again from its record alone, and compare the bytes",
          "FILE|LABEL|NAME@VERSION",
          1,
          1,
          {{"--to", "DIR", "Keep what was made, in this folder"}},
          {"mlbuild reproduce fashion@3", "mlbuild reproduce ~/Downloads/model.safetensors"},
          reproduce};
}

}  // namespace mlbuild::cli
