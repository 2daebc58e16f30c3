#include "cli/output/ci_reports.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "cli/output/run_text.h"
#include "engine/gates.h"

namespace mlbuild::cli {
namespace {

enum class Verdict : uint8_t { Passed, Failed, Skipped };

std::vector<GateResult> gates_of(const TargetReport& report) {
  return evaluate_gates(*report.target, report.result ? &*report.result : nullptr);
}

double seconds_of(const TargetReport& report) {
  return report.started_at > 0 ? report.finished_at - report.started_at : 0;
}

/// Line by line, so that control characters, which XML cannot hold, become escapes and line breaks stay.
std::string xml(std::string_view text) {
  Strings lines;
  for (const std::string_view line : split(text, '\n')) {
    std::string safe = printable(line);
    for (const auto& [from, to] : {std::pair("&", "&amp;"),
                                   {"<", "&lt;"},
                                   {">", "&gt;"},
                                   {"\"", "&quot;"},
                                   {"\xEF\xBF\xBE", "?"},
                                   {"\xEF\xBF\xBF", "?"}}) {
      safe = replace_all(safe, from, to);
    }
    lines.push_back(std::move(safe));
  }
  return join(lines, "&#10;");
}

std::string markdown(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    const bool is_inner_underscore =
        letter == '_' && !safe.empty() && std::isalnum(static_cast<unsigned char>(safe.back())) != 0;
    safe += letter == '<'                                                  ? "&lt;"
            : letter == '&'                                                ? "&amp;"
            : contains("\\`*_[]|~$", {&letter, 1}) && !is_inner_underscore ? std::string{'\\', letter}
                                                                           : std::string(1, letter);
  }
  return safe;
}

std::string log_tail(const TargetReport& report) {
  const std::string log = report.log_path.empty() ? "" : try_read_file(report.log_path).value_or("");
  return log.substr(log.size() - std::min<size_t>(log.size(), 16 * kKiB));
}

std::string baseline_markdown(const BuildSummary& summary, const RevisionMetrics& baseline) {
  std::string rows;
  for (const TargetReport* report : summary.reports) {
    const Metrics* earlier = baseline.find(report->label);
    for (const Metric& metric : report->result && !report->is_trial ? report->result->metrics : Metrics()) {
      const Metric* before = earlier != nullptr ? find_named(*earlier, metric.name) : nullptr;
      rows += fmt::format("| {} | {} | {} | {} | {} |\n", markdown(report->label), markdown(metric.name),
                          metric_text(metric.value), baseline.value_text(report->label, metric.name),
                          before != nullptr ? fmt::format("{:+.4g}", metric.value - before->value) : "");
    }
  }
  return rows.empty()
             ? ""
             : fmt::format("\n| Target | Metric | Value | At {} ({}) | Change |\n|---|---|---|---|---|\n{}",
                           markdown(baseline.revision), baseline.commit.substr(0, kShortDigest), rows);
}

}  // namespace

std::string junit_xml(const BuildSummary& summary, bool stale_fails) {
  std::string cases;
  std::vector<Verdict> verdicts;
  const auto add = [&](const TargetReport& report, const std::string& name, double seconds, Verdict verdict,
                       const std::string& body) {
    cases += fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
                         xml("//" + report.target->label.package), xml(name), seconds, body);
    verdicts.push_back(verdict);
  };
  for (const TargetReport* report : summary.reports) {
    const std::string label = report->label;
    const std::string reasons =
        xml(fmt::format("{}\n{}", name_of(report->status), join(report->reasons, "\n")));
    if (report->status == Status::Failed && !report->is_trial) {
      add(*report, label, seconds_of(*report), Verdict::Failed,
          fmt::format("<failure message=\"{}\">{}</failure>", xml(report->error),
                      xml(log_tail(*report) + "\n" + join(report->hints, "\n"))));
    } else if (stale_fails && report->status == Status::Stale) {
      add(*report, label, 0, Verdict::Failed, "<failure message=\"" + reasons + "\"/>");
    } else if (report->usable) {
      add(*report, label, seconds_of(*report), Verdict::Passed, "<system-out>" + reasons + "</system-out>");
    } else {
      add(*report, label, seconds_of(*report), Verdict::Skipped, "<skipped message=\"" + reasons + "\"/>");
    }
    for (const GateResult& gate : report->is_trial ? std::vector<GateResult>() : gates_of(*report)) {
      const std::string name = label + " expects " + gate.text;
      if (gate.passes) {
        add(*report, name, 0, Verdict::Passed, "");
      } else if (gate.value.empty()) {
        add(*report, name, 0, Verdict::Skipped, "<skipped/>");
      } else {
        add(*report, name, 0, Verdict::Failed, "<failure message=\"it is " + xml(gate.value) + "\"/>");
      }
    }
  }
  const std::string counts = fmt::format(R"(name="mlbuild" tests="{}" failures="{}" errors="0" skipped="{}")",
                                         verdicts.size(), std::ranges::count(verdicts, Verdict::Failed),
                                         std::ranges::count(verdicts, Verdict::Skipped));
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0}>\n{1}  "
      "</testsuite>\n</testsuites>\n",
      counts, cases);
}

std::string summary_markdown(const BuildSummary& summary, const std::string& line, bool stale_fails) {
  std::string steps = "| Target | Status | Time | Metrics | Why |\n|---|---|---|---|---|\n";
  std::string gates;
  for (const TargetReport* report : summary.reports) {
    const std::string label = markdown(report->label);
    Strings metrics;
    for (const Metric& metric : report->result ? report->result->metrics : Metrics()) {
      metrics.push_back(metric.name + " " + metric_text(metric.value));
    }
    steps += fmt::format("| {} | {} | {} | {} | {} |\n", label, name_of(report->status),
                         report->started_at > 0 ? duration_text(seconds_of(*report)) : "",
                         markdown(join(metrics, ", ")),
                         markdown(report->error.empty() ? join(report->reasons, "; ") : report->error));
    for (const GateResult& gate : gates_of(*report)) {
      gates += fmt::format("| {} | {} | {} | {} |\n", label, markdown(gate.text), gate.value,
                           gate.passes          ? "passed"
                           : gate.value.empty() ? "not judged"
                                                : "**missed**");
    }
  }
  if (summary.baseline != nullptr) {
    steps += baseline_markdown(summary, *summary.baseline);
  }
  return fmt::format(
      "## mlbuild: {}\n\n{}\n\n{}{}", stale_fails ? "failed" : name_of(summary.counts.status), line, steps,
      gates.empty() ? "" : "\n| Target | Gate | Value | Verdict |\n|---|---|---|---|\n" + gates);
}

void write_report_file(const std::string& path, const std::string& text) {
  make_folders(std::string(parent_path(absolute_path(path))));
  write_file(path, text);
}

}  // namespace mlbuild::cli
