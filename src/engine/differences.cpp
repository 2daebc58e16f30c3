#include "engine/differences.h"

#include <fmt/format.h>

#include "base/path.h"
#include "engine/tensor_differences.h"
#include "graph/target.h"

namespace mlbuild {
namespace {

constexpr size_t kMostNamed = 20;

std::string listed(Strings items) {
  if (items.size() > kMostNamed) {
    items[kMostNamed - 1] = fmt::format("and {} more", items.size() - kMostNamed + 1);
    items.resize(kMostNamed);
  }
  return join(items, ", ");
}

std::string tensors_text(const Content& before, const std::string& now, Store& store) {
  const bool readable = now.ends_with(".safetensors") && before.is_file() && store.has_blob(before.digest);
  const Strings tensors = readable ? tensor_differences(store.layout().blob(before.digest), now) : Strings();
  return tensors.empty() ? "" : " (" + listed(tensors) + ")";
}

}  // namespace

Strings output_differences(const std::vector<Scan>& scans, const std::string& folder, const Result& earlier,
                           Store& store) {
  Strings differences;
  for (size_t i = 0; i < scans.size(); ++i) {
    const MadeOutput& output = earlier.outputs.at(i);
    if (scans[i].content == output.content) {
      continue;
    }
    const std::string path = join_path(folder, output.path);
    std::string details = tensors_text(output.content, path, store);
    if (const std::shared_ptr<const Tree> tree =
            scans[i].tree ? store.get_tree(output.content.digest) : nullptr) {
      Strings files = tree_differences(*tree, *scans[i].tree);
      for (const TreeEntry& entry : *tree) {
        const auto line = entry.path.ends_with(".safetensors")
                              ? std::ranges::find(files, printable(entry.path) + " changed")
                              : files.end();
        if (line != files.end()) {
          *line += tensors_text(entry.content, join_path(path, entry.path), store);
        }
      }
      details = ": " + listed(files);
    }
    differences.push_back(
        fmt::format("output {} ({}) differs{}", output.name, printable(output.path), details));
  }
  return differences;
}

std::string likely_causes(const RunRecord& now, const RunRecord* earlier) {
  const auto fact = [](const RunRecord& record, std::string_view name) {
    const Fact* found = find_named(record.facts, name);
    return found != nullptr ? found->value : "";
  };
  Strings causes;
  for (const char* name : {"processor", "cpus", "gpus", "executor", "sandbox"}) {
    if (earlier != nullptr && fact(*earlier, name) != fact(now, name)) {
      causes.push_back(fmt::format("{} was {}, and is now {}", name, printable(fact(*earlier, name)),
                                   printable(fact(now, name))));
    }
  }
  if (earlier != nullptr && earlier->continues.empty() &&
      earlier->result.host_inputs != now.result.host_inputs) {
    causes.emplace_back("it used other programs or libraries of the host");
  }
  if (earlier != nullptr && !earlier->continues.empty()) {
    causes.emplace_back("the first run was resumed from a checkpoint");
  }
  if (fact(now, "gpus") != "0") {
    causes.emplace_back("some GPU kernels do not repeat");
  }
  if (fact(now, "cpus") != "1") {
    causes.push_back(fmt::format("it has {} threads, whose order may vary", fact(now, "cpus")));
  }
  causes.emplace_back("a clock, or randomness without a seed");
  return "likely causes: " + join(causes, "; ");
}

}  // namespace mlbuild
