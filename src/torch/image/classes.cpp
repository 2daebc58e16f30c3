#include "image/classes.h"

#include <algorithm>
#include <map>
#include <set>

#include "step/files.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

/// For each class folder, the names of the folders below it that hold images. The empty name stands for
/// itself.
using Subfolders = std::map<std::string, std::set<std::string>>;

/// The folders that all of the sorted `names` share, with a final slash.
std::string shared_folders(const std::vector<std::string>& names) {
  const std::string shared(names.front().begin(), std::ranges::mismatch(names.front(), names.back()).in1);
  return shared.substr(0, shared.rfind('/') + 1);
}

/// For example "train" for TrainingSet or seg_train, and empty for a name that says nothing of a split.
std::string split_word(std::string folder) {
  static const RE2 camel_case("([a-z])([A-Z])");
  static const RE2 word(
      R"((?:^|[^a-z])(train|trn|fit|test|tst|val|dev|eval|pred|infer|unlabell?ed|hold.?out|held.?out|)"
      R"((?:fold|split|part|batch|shard|chunk|subset|set)[-_ ]?\d+))"
      R"((?:ing|id|idation|uation|ict|ictions?|ence)?(?:sets?|data|images|imgs|split)?(?:[^a-z]|$))");
  RE2::GlobalReplace(&folder, camel_case, R"(\1_\2)");
  std::string found;
  RE2::PartialMatch(fold(folder), word, &found);
  return found;
}

/// Why the first folders may be splits or batches, if they may.
std::optional<std::string> find_splits(const Subfolders& subfolders) {
  std::map<std::string, std::string> folder_by_word;
  std::map<std::string, std::string> folder_by_subfolder;
  std::optional<std::string> split;
  std::optional<std::string> shared;
  const auto flat = std::ranges::find(subfolders, std::set<std::string>{""}, &Subfolders::value_type::second);
  for (auto [folder, below] : subfolders) {
    if (below.erase("") == 0 && below.size() > 1 && flat != subfolders.end()) {
      split = fmt::format(
          "the folder {} has only folders and {} has only images, so they may be splits, not classes", folder,
          flat->first);
    }
    // One such name alone may be a class: train is a vehicle too.
    if (const std::string word = split_word(folder); !word.empty()) {
      folder_by_word.emplace(word, folder);
      if (folder_by_word.size() > 1) {
        return fmt::format("the folders {} and {} look like splits, not classes",
                           folder_by_word.begin()->second, folder_by_word.rbegin()->second);
      }
      if (below.size() > 1 || word.starts_with("unlabel")) {
        split = fmt::format("the folder {} looks like a split, not a class", folder);
      }
    }
    for (const std::string& name : below) {
      if (const auto [first, is_new] = folder_by_subfolder.emplace(fold(name), folder);
          first->second != folder) {
        shared =
            fmt::format("the folders {} and {} both have a folder {}, so they may be splits, not classes",
                        first->second, folder, name);
      }
    }
  }
  // With one name below them all, as in cat/images and dog/images, only the first folders can be the classes.
  return shared && folder_by_subfolder.size() > 1 ? shared : split;
}

void check_class_folders(const std::vector<std::string>& names, const std::vector<std::string>& labels,
                         const std::string& root) {
  Subfolders subfolders;
  for (size_t index = 0; index < names.size(); ++index) {
    std::set<std::string>& below = subfolders[labels[index]];
    const fs::path rest = names[index].substr(root.size() + labels[index].size() + 1);
    below.insert(rest.parent_path().filename());
  }
  if (const auto reason = find_splits(subfolders)) {
    std::string skipped;
    for (auto depth = std::ranges::count(root, '/'); depth > 0; --depth) {
      skipped += "[^/]+/";
    }
    throw Error(
        "{}; give one of them as the input, pool them with the param label_pattern = '([^/]+)/[^/]+$' to "
        "label each image by its own folder, or set label_pattern = '^{}([^/]+)/' if they are the classes",
        *reason, skipped);
  }
}

}  // namespace

ImageLabeller::ImageLabeller(const Params& params) : match_case_(params.find<bool>("match_case")) {
  const auto text = params.find<std::string>("label_pattern");
  if (!text) {
    return;
  }
  const RE2& pattern = pattern_.emplace(*text, RE2::Quiet);
  if (!pattern.ok()) {
    throw Error("param label_pattern is not an RE2 pattern: {}", pattern.error());
  }
  if (pattern.NumberOfCapturingGroups() != 1) {
    throw Error("param label_pattern needs exactly one group, around the label, as in '^(cat|dog)'");
  }
}

std::string ImageLabeller::label_of(const std::string& name, const std::string& root) const {
  std::string label;
  if (pattern_) {
    const bool sees_folders = pattern_->pattern().find('/') != std::string::npos;
    RE2::PartialMatch(sees_folders ? name : display_name(name), *pattern_, &label);
  } else if (const size_t end = name.find('/', root.size());
             name.starts_with(root) && end != std::string::npos) {
    label = name.substr(root.size(), end - root.size());
  }
  return label;
}

std::vector<std::string> ImageLabeller::labels(const std::vector<std::string>& names,
                                               const std::vector<std::string>& broken) const {
  const std::string root = shared_folders(names);
  std::vector<std::string> labels;
  for (const std::string& name : names) {
    const std::string& label = labels.emplace_back(label_of(name, root));
    if (label.empty() && pattern_) {
      throw Error("{}: param label_pattern, '{}', finds no label in this name", name, pattern_->pattern());
    }
    if (label.empty()) {
      throw Error(
          "{} is not in a class folder; give each of two or more classes a folder, or set the param "
          "label_pattern to take labels from file names",
          name);
    }
    if (!is_utf8(label)) {
      throw Error("{}: the name of its class is not UTF-8; rename it", name);
    }
  }
  if (!pattern_) {
    check_class_folders(names, labels, root);
  }

  const auto key_of = [&](const std::string& label) {
    // As in a table, a single letter keeps its case.
    return match_case_.value_or(false) || is_one_character(label) ? label : fold(label);
  };
  std::map<std::string, std::string> classes;
  for (std::string& label : labels) {
    const std::string& first = classes.try_emplace(key_of(label), label).first->second;
    if (first != label && !match_case_) {
      throw Error(
          "\"{}\" and \"{}\" could be one class or two; set the param match_case to true to keep them apart, "
          "or to false to merge them",
          first, label);
    }
    label = first;
  }
  for (const std::string& name : broken) {
    if (const std::string label = label_of(name, root); !label.empty() && !classes.contains(key_of(label))) {
      throw Error("every image of the class \"{}\" is broken, such as {}; mend them, or remove the class",
                  label, name);
    }
  }
  return labels;
}

}  // namespace mlbuild::trainer
