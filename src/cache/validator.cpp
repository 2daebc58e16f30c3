#include "cache/validator.h"

#include <unordered_set>

#include "base/encoding.h"
#include "base/path.h"
#include "cache/file_order.h"
#include "cache/manifest_changes.h"
#include "metrics/logger_files.h"

namespace mlbuild {
namespace {

using Subject = Change::Subject;

/// Whether the step may have written a folder output in its working folder, where it was not looked for.
bool may_lack_files(const Result& result) {
  return !result.searched_working_folder && std::ranges::any_of(result.outputs, [](const MadeOutput& output) {
    return output.content.is_folder() && output.content.size == 0;
  });
}

/// Whether a metric may be that of the last fold alone, as far as the outputs show.
bool has_merged_folds(const Result& result, Store& store) {
  if (result.keeps_folds_apart || result.metrics.empty()) {
    return false;
  }
  Tree files;
  for (const MadeOutput& output : result.outputs) {
    if (!output.content.is_folder()) {
      files.push_back({.path = output.path, .content = output.content});
    } else if (const std::shared_ptr<const Tree> tree = store.get_tree(output.content.digest)) {
      for (const TreeEntry& entry : *tree) {
        files.emplace_back(entry).path = join_path(output.path, entry.path);
      }
    }
  }
  return has_folds(files,
                   [&](const TreeEntry& file) { return store.get_bytes(file.content.digest).value_or(""); });
}

Changes faults_of(const Result& result, const World& world, Store& store) {
  Changes faults;
  const auto add_if = [&](bool condition, const char* text) {
    if (condition) {
      faults.push_back({.subject = Subject::Result, .text = text});
    }
  };
  add_if(world.job != nullptr && world.job->exact && !result.accepted_from.empty(),
         "--exact ignores accepted edits");
  add_if(may_lack_files(result),
         "its result has an empty folder, from when outputs were not taken from the working folder");
  add_if(has_merged_folds(result, store), "its result is from when the metrics of several folds were merged");
  // A guess at what a step used is not good enough where it can be traced.
  add_if(!result.observed && world.host->supports_tracing(),
         "its result was made where what it used could not be watched");
  return faults;
}

/// One file may have been both looked at and read, and a resumed run has the inputs of each attempt.
template <class Item, class Text>
void drop_repeats(std::vector<Item>& items, const Text& text_of) {
  std::unordered_set<std::string> seen;
  std::erase_if(items, [&](const Item& item) { return !seen.insert(std::invoke(text_of, item)).second; });
}

}  // namespace

InputSet InputSet::of(std::shared_ptr<const ObservedInputs> inputs) {
  return inputs ? InputSet{Digest::of(encode(*inputs)), std::move(inputs)} : InputSet();
}

Validity Validator::validate(const Evidence& evidence, const World& world, Detail detail) const {
  Validity validity;
  Changes& changes = validity.changes;
  const auto add = [&](Changes more) { std::ranges::move(more, std::back_inserter(changes)); };
  const auto goes_on = [&] { return detail == Detail::AllChanges || changes.empty(); };
  const auto is_at_hand = [&](const InputSet& set, Subject subject, const char* what) {
    if (set.digest && !set.inputs) {
      changes.push_back({subject, Change::Kind::Lost, "", std::string("the record of ") + what + " is lost"});
    }
    return set.inputs != nullptr;
  };

  if (evidence.manifest != nullptr) {
    add(manifest_changes(*evidence.manifest, *world.job, store_));
  }
  if (evidence.result != nullptr) {
    add(faults_of(*evidence.result, world, store_));
  }
  for (const RecordedRead& read : evidence.reads) {
    if (goes_on() && (read.answer == RecordedRead::kFailed || (*world.read_again)(read) != read.answer)) {
      changes.push_back({.subject = Subject::Read, .name = read.subject});
    }
  }
  const bool shows_workspace = world.job != nullptr && world.job->action.readable;
  if (goes_on() && shows_workspace && is_at_hand(evidence.workspace, Subject::Observed, "what it read")) {
    Validity edits = analyzer_.analyze(*evidence.workspace.inputs, *world.job, detail);
    drop_repeats(edits.changes, &Change::text);
    drop_repeats(edits.harmless, std::identity());
    add(std::move(edits.changes));
    validity.harmless = std::move(edits.harmless);
  }
  if (goes_on() && is_at_hand(evidence.host, Subject::Host, "what it used of the host")) {
    for (std::string& text : world.host->host_differences(evidence.host.digest, *evidence.host.inputs)) {
      changes.push_back({.subject = Subject::Host, .text = std::move(text)});
    }
  }
  if (changes.empty() && evidence.file_order &&
      evidence.file_order !=
          Digest::of(encode(order_now(*world.job, evidence.workspace.inputs.get(), store_)))) {
    changes.push_back(
        {.subject = Subject::Source, .text = "it asks for files' times, and their order changed"});
  }
  return validity;
}

}  // namespace mlbuild
