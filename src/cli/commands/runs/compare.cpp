#include <fmt/format.h>

#include <cmath>

#include "apply/git_export.h"
#include "base/first_few.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output/layout.h"
#include "cli/output/run_json.h"
#include "cli/output/run_text.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "cli/team_access.h"
#include "report/comparison.h"

namespace mlbuild::cli {
namespace {

// Of the text only: --json leaves nothing out.
constexpr size_t kMostOfOneKind = 30;
constexpr size_t kMostLinesOfDiff = 300;

RunNumber choose_run(const Workspace& workspace, Lineage& lineage, const std::string& text, Prefer prefer) {
  return names_file(lineage, text) ? look_up_makers(workspace, lineage, text)[0].run
                                   : look_up_run(workspace, lineage, text, prefer);
}

std::pair<RunNumber, RunNumber> runs_to_compare(const Workspace& workspace, Lineage& lineage,
                                                const Strings& operands) {
  const bool with_previous = operands.size() == 1;
  const Prefer prefer = with_previous ? Prefer::LastRun : Prefer::PresentOutputs;
  const RunNumber after = choose_run(workspace, lineage, operands.back(), prefer);
  const std::optional<RunNumber> before =
      with_previous ? lineage.previous_run(after) : choose_run(workspace, lineage, operands[0], prefer);
  if (!before) {
    throw failure(
        fmt::format("run {} is the first of {}", after, printable(lineage.summary(after).record.label)),
        "name a second run to compare it with");
  }
  return {*before, after};
}

Json value_json(const Difference& difference, const std::optional<std::string>& value) {
  if (!value) {
    return nullptr;
  }
  if (difference.kind == "metric") {
    return metric_json(parse_number(*value).value_or(std::nan("")));
  }
  return difference.kind == "param" ? param_json(*value) : Json(*value);
}

Json difference_json(const Difference& difference) {
  return {{"kind", difference.kind},
          {"name", difference.name},
          {"before", value_json(difference, difference.before)},
          {"after", value_json(difference, difference.after)},
          {"files", difference.files},
          {"diff", difference.diff}};
}

Json comparison_json(const Comparison& comparison) {
  return {{"before", run_summary_json(comparison.before)},
          {"after", run_summary_json(comparison.after)},
          {"differences", transformed(comparison.differences, difference_json)}};
}

std::string value_text(const Difference& difference, const std::optional<std::string>& value) {
  if (!value) {
    return "(none)";
  }
  if (const Content content = Manifest::content_in(*value); content.digest) {
    return value->substr(0, value->find(' ') + 1 + kShortDigest);
  }
  const bool is_digest =
      difference.kind == "host" || (difference.kind == "git" && difference.name == "commit");
  return printable(is_digest ? value->substr(0, kShortDigest) : *value);
}

std::string change_text(const Difference& difference) {
  const std::optional<double> before = parse_number(difference.before.value_or(""));
  const std::optional<double> after = parse_number(difference.after.value_or(""));
  if (difference.kind == "metric" && before && after) {
    return fmt::format("{} -> {}  ({:+.4g})", metric_text(*before), metric_text(*after), *after - *before);
  }
  return value_text(difference, difference.before) + " -> " + value_text(difference, difference.after);
}

template <class Lines>
void print_indented(const Lines& lines, size_t most) {
  for (size_t i = 0; i < std::min(lines.size(), most); ++i) {
    fmt::print("      {}\n", printable(replace_all(lines[i], "\t", "    ")));
  }
  if (lines.size() > most) {
    print_wrapped(fmt::format("      and {} more, which --json has", lines.size() - most), 4);
  }
}

void print_comparison(const Comparison& comparison) {
  print_wrapped(fmt::format("- {}\n+ {}", run_headline(comparison.before), run_headline(comparison.after)),
                4);
  std::map<std::string, size_t> counts;
  for (const Difference& difference : comparison.differences) {
    const size_t count = ++counts[difference.kind];
    if (count == kMostOfOneKind + 1) {
      print_wrapped(fmt::format("  {}: there are more, which --json has", printable(difference.kind)), 4);
    }
    if (count > kMostOfOneKind) {
      continue;
    }
    const bool diff_says_all = difference.kind == "command" && !difference.diff.empty();
    print_wrapped(fmt::format("  {}:{}", printable(trim(difference.kind + " " + difference.name)),
                              diff_says_all ? "" : " " + change_text(difference)),
                  4);
    print_indented(difference.files, kMostOfOneKind);
    print_indented(split(difference.diff, '\n'), kMostLinesOfDiff);
  }
  if (comparison.differences.empty()) {
    print_wrapped("  no difference in what went in or came out", 4);
  }
}

int print_patch(const Workspace& workspace, Lineage& lineage, RunNumber before, RunNumber after,
                bool as_json) {
  RegistryAccess access(workspace);
  apply::FileVersions versions(access.store);
  const apply::GitExport patch = apply::patch_between(before, after, lineage, workspace, versions);
  for (const std::string& line : shortened(patch.left_out, kMostOfOneKind)) {
    print_notice("note: " + line);
  }
  print_verbatim(as_json, {{"ok", true}, {"patch", patch.text}, {"left_out", patch.left_out}}, patch.text);
  return 0;
}

int run_compare(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  Lineage lineage = open_lineage(workspace, arguments.operands);
  const auto [before, after] = runs_to_compare(workspace, lineage, arguments.operands);
  fetch_team_code(workspace, lineage, {before, after});
  if (arguments.has("--patch")) {
    return print_patch(workspace, lineage, before, after, arguments.json());
  }
  const std::vector<Comparison> comparisons =
      compare_runs(lineage, before, after, small_blob_reader(workspace));
  if (arguments.json()) {
    print_json({{"ok", true}, {"comparisons", transformed(comparisons, comparison_json)}});
    return 0;
  }
  for (const Comparison& comparison : comparisons) {
    fmt::print("{}", &comparison == comparisons.data() ? "" : "\nupstream:\n");
    print_comparison(comparison);
  }
  return 0;
}

}  // namespace

CommandSpec compare_command() {
  return {
      .name = "compare",
      .summary = "Show how two runs differ",
      .operands = "[BEFORE] AFTER",
      .options = {{"--patch", "", "Print the changes to code and params as a patch for `git apply`"}},
      .examples = {"mlbuild compare 12 15", "mlbuild compare 12 best --patch | git apply",
                   "mlbuild compare //models:fashion_test",
                   "mlbuild compare old/model.safetensors //models:fashion_train"},
      .run = run_compare,
      .details =
          "Name a run by its number, a tag, its target's label, or a file that it made. Given only one, "
          "mlbuild "
          "compares it with the previous run of the same target.",
  };
}

}  // namespace mlbuild::cli
