#include "engine/repeat/differences.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "base/first_few.h"
#include "base/path.h"
#include "formats/mapped_file.h"
#include "formats/safetensors.h"
#include "graph/target.h"
#include "store/run_folders.h"

namespace mlbuild {
namespace {

std::string listed(const Strings& items) {
  constexpr size_t kMostNamed = 20;
  return join(shortened(items, kMostNamed), ", ");
}

template <class T>
double read_as(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof(T));
  return static_cast<double>(value);
}

double read_bfloat16(const char* bytes) {
  return std::bit_cast<float>(static_cast<uint32_t>(read_as<uint16_t>(bytes)) << 16);
}

double read_half(const char* bytes) {
  const auto bits = static_cast<int>(read_as<uint16_t>(bytes));
  const int exponent = bits >> 10 & 31;
  const double size =
      exponent == 0 ? std::ldexp(bits & 1023, -24) : std::ldexp(1024 + (bits & 1023), exponent - 25);
  return exponent == 31 ? NAN : bits >> 15 != 0 ? -size : size;
}

struct Element {
  size_t size;
  double (*read)(const char*);
};

/// A type that is not known is compared byte by byte.
Element element_of(const std::string& type) {
  const std::map<std::string, Element> known{{"F64", {8, read_as<double>}},  {"F32", {4, read_as<float>}},
                                             {"F16", {2, read_half}},        {"BF16", {2, read_bfloat16}},
                                             {"I64", {8, read_as<int64_t>}}, {"I32", {4, read_as<int32_t>}},
                                             {"I16", {2, read_as<int16_t>}}, {"I8", {1, read_as<int8_t>}}};
  return known.contains(type) ? known.at(type) : Element{1, read_as<uint8_t>};
}

std::string compare_tensor(const formats::StoredTensor& before, const formats::StoredTensor& now) {
  if (before.type != now.type || before.shape != now.shape) {
    return "has another type or shape";
  }
  const Element element = element_of(now.type);
  const size_t size = std::min(before.bytes.size(), now.bytes.size());
  uint64_t count = 0;
  double largest = 0;
  for (size_t at = 0; at + element.size <= size; at += element.size) {
    if (std::memcmp(&before.bytes[at], &now.bytes[at], element.size) != 0) {
      ++count;
      const double gap = std::abs(element.read(&before.bytes[at]) - element.read(&now.bytes[at]));
      largest = std::isnan(gap) || gap > largest ? gap : largest;
    }
  }
  return count == 0 ? ""
                    : fmt::format("differs in {} of {} values, by up to {:.3g}", count, size / element.size,
                                  largest);
}

/// Which tensors of two safetensors files differ, and by how much. Empty if either is not such a file.
Strings tensor_differences(const std::string& before, const std::string& now) {
  Strings differences;
  try {
    const formats::MappedFile old_file(before);
    const formats::MappedFile new_file(now);
    const auto old_tensors = formats::parse_safetensors(old_file.bytes()).tensors;
    const auto new_tensors = formats::parse_safetensors(new_file.bytes()).tensors;
    auto all = old_tensors;
    all.insert(new_tensors.begin(), new_tensors.end());
    for (const auto& [name, tensor] : all) {
      const std::string change = !old_tensors.contains(name)   ? "is new"
                                 : !new_tensors.contains(name) ? "is gone"
                                                               : compare_tensor(tensor, new_tensors.at(name));
      if (!change.empty()) {
        differences.push_back(fmt::format("tensor {} {}", printable(name), change));
      }
    }
  } catch (const std::exception&) {
    return {};
  }
  return differences;
}

std::string tensors_text(const std::string& path, const Content& before, const Content& now, Store& store) {
  const bool readable =
      path.ends_with(".safetensors") && before.is_file() && now.is_file() && store.has_blob(before.digest);
  const Strings tensors =
      readable ? tensor_differences(store.layout().blob(before.digest), store.layout().blob(now.digest))
               : Strings();
  return tensors.empty() ? "" : " (" + listed(tensors) + ")";
}

std::string files_text(const Tree& before, const Tree& now, Store& store) {
  Strings files = tree_differences(before, now);
  for (const TreeEntry& entry : before) {
    const auto line = entry.path.ends_with(".safetensors")
                          ? std::ranges::find(files, printable(entry.path) + " changed")
                          : files.end();
    if (line != files.end()) {
      *line += tensors_text(entry.path, entry.content,
                            std::ranges::find(now, entry.path, &TreeEntry::path)->content, store);
    }
  }
  return ": " + listed(files);
}

}  // namespace

Strings output_differences(const Result& now, const Result& earlier, Store& store) {
  const auto tree_of = [&](const Content& content) {
    return content.is_folder() ? store.get_tree(content.digest) : nullptr;
  };
  Strings differences;
  for (size_t i = 0; i < named_outputs(now.outputs).size(); ++i) {
    const MadeOutput& output = earlier.outputs.at(i);
    const Content& content = now.outputs[i].content;
    if (content == output.content) {
      continue;
    }
    const std::shared_ptr<const Tree> old_tree = tree_of(output.content);
    const std::shared_ptr<const Tree> tree = tree_of(content);
    differences.push_back(fmt::format("output {} ({}) differs{}", output.name, printable(output.path),
                                      old_tree && tree
                                          ? files_text(*old_tree, *tree, store)
                                          : tensors_text(output.path, output.content, content, store)));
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
  if (earlier != nullptr && !earlier->continues.empty()) {
    causes.emplace_back("the first run was resumed from a checkpoint");
  } else if (earlier != nullptr && earlier->result.host_inputs != now.result.host_inputs) {
    causes.emplace_back("it used other programs or libraries of the host");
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

void require_same(RunRecord& record, const Result& expected, Store& store) {
  const Strings differences = output_differences(record.result, expected, store);
  std::vector<MadeOutput> outputs = std::exchange(record.result.outputs, {});
  record.facts.push_back({"check_of", expected.run});
  if (differences.empty()) {
    std::set<Digest> known;
    for (const MadeOutput& output : expected.outputs) {
      known.insert(output.content.digest);
    }
    std::erase_if(outputs, [&](const MadeOutput& output) { return known.contains(output.content.digest); });
  }
  const std::string left = join_path(run_folder(store.layout(), record.result.run), kLeftovers);
  for (const MadeOutput& output : outputs) {
    remove_tree(join_path(left, output.path));
    make_folders(std::string(parent_path(join_path(left, output.path))));
    store.get_copy(output.content, join_path(left, output.path));
  }
  if (differences.empty()) {
    return;
  }
  const std::optional<RunRecord> earlier = store.record_of(expected);
  throw failure("--check: " + join(differences, "; "), likely_causes(record, earlier ? &*earlier : nullptr));
}

}  // namespace mlbuild
