#include "cli/building/grid.h"

#include <fmt/format.h>

#include <set>

#include "action/credentials.h"
#include "graph/sweep_plan.h"

namespace mlbuild::cli {
namespace {

constexpr size_t kMostCombinations = 10'000;
constexpr size_t kMostTargetsInGrid = 1'000'000;

/// Commas in brackets or quotes are part of a value.
Strings values_of(const Override& axis) {
  Strings values(1);
  int depth = 0;
  char quote_mark = 0;
  for (const char letter : axis.value) {
    if (quote_mark != 0) {
      quote_mark = letter == quote_mark ? '\0' : quote_mark;
    } else if ((letter == '"' || letter == '\'') && (values.back().empty() || depth > 0)) {
      quote_mark = letter;
    } else {
      depth +=
          static_cast<int>(letter == '[' || letter == '{') - static_cast<int>(letter == ']' || letter == '}');
    }
    if (letter == ',' && depth <= 0 && quote_mark == 0) {
      values.emplace_back();
    } else if (letter != ' ' || !values.back().empty()) {
      values.back() += letter;
    }
  }
  if (contains(values, "")) {
    throw axis.error(values.size() == 1 ? "it has no values" : "one of its values is empty",
                     "separate values with commas, as in lr=0.1,0.01; the empty text is written '\"\"'");
  }
  if (std::set(values.begin(), values.end()).size() < values.size()) {
    throw axis.error("it has a value twice");
  }
  return values;
}

bool is_set_on(const Override& given, const Target& target) {
  const auto names = [&](const Label& label) {
    return given.label.package == label.package && given.label.name == label.declared_name();
  };
  return names(target.label) || (target.sweep && names(target.sweep->trial.label));
}

}  // namespace

Grid::Grid(const Arguments& arguments, const Workspace& workspace) {
  const std::vector<Pattern> request = patterns_of(arguments, workspace);
  std::vector<Override> overrides = overrides_of(arguments, workspace);
  const auto first_axis = std::ssize(overrides);
  std::vector<Strings> axes;
  size_t count = 1;
  for (const std::string& text : arguments.values("--grid")) {
    axes.push_back(values_of(overrides.emplace_back(Override::parse("--grid", text, workspace))));
    axis_names_.push_back(text.substr(0, text.find('=')));
    count *= axes.back().size();
    if (count > kMostCombinations) {
      throw usage_error(
          fmt::format("the grid has more than {} combinations, which is the limit", kMostCombinations),
          "a sweep searches a larger space");
    }
  }
  add_labels(overrides, request, workspace);
  for (auto axis = overrides.begin() + first_axis; axis != overrides.end(); ++axis) {
    const auto is_same = [&](const Override& other) {
      return other.label == axis->label && other.key == axis->key;
    };
    if (const auto other = std::find_if(overrides.begin(), axis, is_same); other != axis) {
      throw axis->error(printable(other->text) + " sets that too");
    }
  }
  for (size_t index = 0; index < count; ++index) {
    size_t stride = count;
    for (size_t i = 0; i < axes.size(); ++i) {
      stride /= axes[i].size();
      overrides[first_axis + i].value = axes[i][index / stride % axes[i].size()];
    }
    PackageSet packages(workspace, overrides);
    add(load_graph(workspace, packages, request,
                   arguments.has("--keep-going") ? LoadPurpose::KeepGoing : LoadPurpose::Build),
        {overrides.begin() + first_axis, overrides.end()});
  }
  sort_unique(graph.requested);
  sort_unique(graph.matrices);
}

void Grid::add(const Graph& combination, const std::vector<Override>& values) {
  std::vector<std::set<size_t>> axes_of;
  std::vector<TargetId> ids;
  std::set<size_t> used;
  const auto renumber = [&](std::vector<TargetId>& list) {
    std::ranges::transform(list, list.begin(), [&](TargetId id) { return ids[id]; });
  };
  for (const Target* loaded : combination.targets) {
    std::set<size_t> axes;
    for (const TargetId dependency : loaded->dependencies()) {
      axes.insert(axes_of[dependency].begin(), axes_of[dependency].end());
    }
    for (size_t axis = 0; axis < values.size(); ++axis) {
      if (is_set_on(values[axis], *loaded)) {
        axes.insert(axis);
        used.insert(axis);
      }
    }
    Target target = *loaded;
    const auto setting = [&](size_t axis) { return axis_names_[axis] + "=" + values[axis].value; };
    target.combination = join(Masker().words(transformed(axes, setting)), ",");
    axes_of.push_back(std::move(axes));
    const auto [entry, is_new] = ids_.try_emplace(target.title(), static_cast<TargetId>(targets_.size()));
    ids.push_back(entry->second);
    if (is_new) {
      std::ranges::for_each(target.inputs, renumber, &Input::producers);
      graph.targets.push_back(&targets_.emplace_back(std::move(target)));
    }
  }
  for (size_t axis = 0; axis < values.size(); ++axis) {
    if (!used.contains(axis)) {
      throw values[axis].error("this request does not need " + values[axis].label.text());
    }
  }
  if (targets_.size() > kMostTargetsInGrid) {
    throw usage_error(
        fmt::format("the grid has more than {} targets, which is the limit", kMostTargetsInGrid));
  }
  std::vector<TargetId> requested = combination.requested;
  renumber(requested);
  graph.requested.insert(graph.requested.end(), requested.begin(), requested.end());
  for (const std::vector<TargetId>& matrix : combination.matrices) {
    renumber(graph.matrices.emplace_back(matrix));
  }
}

}  // namespace mlbuild::cli
