#include "cli/output/run_text.h"

#include <fmt/format.h>

#include <cmath>

#include "base/units.h"
#include "cli/output/layout.h"

namespace mlbuild::cli {
namespace {

constexpr size_t kHeadingWidth = 12;

void add_manifest(Details& details, const std::string& manifest) {
  Strings packages;
  for (const Manifest::Field& field : Manifest(manifest).parse()) {
    if (field.kind == "command") {
      for (const std::string_view line : split(field.value, '\n')) {
        details.add("command", replace_all(line, "\t", "    "));
      }
    } else if (field.kind == "conda" || field.kind == "pip") {
      packages.push_back(field.value.substr(field.kind == "conda" ? field.value.find("::") + 2 : 0));
    } else if (field.kind == "env") {
      details.add("variables", field.name + "=" + field.value);
    } else if (field.kind == "pass_env" || field.kind == "secret") {
      details.add("variables", field.name + (field.kind == "secret" ? " (a secret)" : " (from the caller)"));
    } else if (field.kind == "tool" || (field.kind == "environment" && !field.value.empty())) {
      details.add(field.kind, field.value.empty() ? field.name : field.name + ": " + field.value);
    }
  }
  details.add_list("packages", packages, " ");
}

void add_inputs(Details& details, const TracedRun& traced) {
  constexpr size_t kMostSources = 50;
  const std::vector<UsedInput>& inputs = traced.run.record.inputs;
  size_t sources = 0;
  for (const UsedInput& input : inputs) {
    if (input.role == "source" && ++sources <= kMostSources) {
      details.add("sources", fmt::format("{}  {}", input.origin, content_text(input.content)));
    }
  }
  if (sources > kMostSources) {
    details.add("sources", fmt::format("and {} more, which --json lists", sources - kMostSources));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const UsedInput& input = inputs[i];
    if (input.role != "source") {
      details.add("inputs",
                  fmt::format("{} = {}  {}{}", input.name, input.origin, content_text(input.content),
                              producer_text(input, traced.producers[i])));
    }
  }
  add_versions_and_checkpoints(details, traced);
}

std::string host_inputs_text(const ObservedInputs& inputs) {
  Strings pieces;
  size_t files = 0;
  for (const ObservedInput& input : inputs) {
    if (input.kind == ObservedInput::Kind::Program && input.state) {
      pieces.push_back(input.detail);
    }
    files += input.kind == ObservedInput::Kind::File && input.state ? 1 : 0;
  }
  if (files > 0) {
    pieces.push_back(counted(files, "file") + ", which --json lists");
  }
  return join(pieces, ", ");
}

}  // namespace

void Details::add(std::string_view heading, const std::string& text) {
  if (!text.empty()) {
    const bool repeats = heading == heading_;
    // The rest of a long line is indented, so that it does not look like another item.
    lines_.push_back({fmt::format("{:<{}}{}", repeats ? "" : heading, kHeadingWidth, printable(text)),
                      repeats ? 2 : kHeadingWidth + 2});
    heading_ = heading;
  }
}

void Details::add_list(std::string_view heading, const Strings& items, std::string_view separator) {
  if (const std::string text = join(items, separator); !text.empty()) {
    add(heading, text);
    lines_.back().hang = kHeadingWidth;
  }
}

void Details::print(size_t indent, size_t width) const {
  for (const Line& line : lines_) {
    fmt::print("{}\n", wrapped(std::string(indent, ' ') + line.text, width, line.hang));
  }
}

std::string producer_text(const UsedInput& input, RunNumber producer) {
  if (producer != 0) {
    return fmt::format("  from run {}", producer);
  }
  return input.producer.empty() ? "" : "  from a run that is not recorded here";
}

void add_versions_and_checkpoints(Details& details, const TracedRun& traced) {
  for (const Fact& fact : traced.run.record.facts) {
    if (fact.name.starts_with(kDataFact)) {
      details.add("versions", fact.name.substr(kDataFact.size()) + "@" + fact.value.substr(0, 12));
    }
  }
  for (const RunNumber earlier : traced.continues) {
    details.add("continues", fmt::format("the checkpoint of run {}", earlier));
  }
}

std::string run_number_text(const StoredRun& run) {
  return std::to_string(run.number) + (run.tags.empty() ? "" : " (" + join(run.tags, ", ") + ")");
}

std::string run_headline(const StoredRun& run) {
  const RunRecord& record = run.record;
  Strings pieces{record.label,
                 "run " + run_number_text(run),
                 std::string(name_of(record.status)),
                 time_text(record.started_ms),
                 run_duration_text(run),
                 record.user.empty() ? record.host : record.user + "@" + record.host};
  std::erase(pieces, "");
  return printable(join(pieces, "  "));
}

std::string run_duration_text(const StoredRun& run) {
  const double seconds = run.record.result.seconds;
  return std::isnan(seconds) ? "" : duration_text(seconds);
}

Strings param_texts(const StoredRun& run) {
  return transformed(run.params,
                     [](const auto& param) { return printable(param.first + "=" + param.second); });
}

Strings metric_texts(const StoredRun& run) {
  return transformed(run.record.result.metrics, [](const Metric& metric) {
    return printable(metric.name) + "=" + metric_text(metric.value);
  });
}

std::string version_text(int version) {
  return fmt::format("v{}", version);
}

std::string versions_note(RunNumber one, RunNumber other) {
  return fmt::format("these ran on different code or data; see `mlbuild compare {} {}`", std::min(one, other),
                     std::max(one, other));
}

Strings usage_texts(const StoredRun& run) {
  std::map<std::string, std::vector<UsagePoint>> by_name;
  for (const UsagePoint& point : run.usage) {
    by_name[point.name].push_back(point);
  }
  return transformed(by_name, [](const auto& entry) {
    const std::vector<UsagePoint>& points = entry.second;
    const auto text = [&](double value) {
      return points[0].is_in_bytes() ? size_text(static_cast<uint64_t>(value))
             : entry.first == "gpu"  ? fmt::format("{:.0f}%", value)
                                     : fmt::format("{:.1f}", value);
    };
    double sum = 0;
    for (const UsagePoint& point : points) {
      sum += point.value;
    }
    return fmt::format("{} {} (peak {})", printable(entry.first),
                       text(sum / static_cast<double>(points.size())),
                       text(std::ranges::max(points, {}, &UsagePoint::value).value));
  });
}

std::string git_text(const GitState& git) {
  if (git.state.empty()) {
    return {};
  }
  std::string text = git.commit.empty() ? "no commit yet" : git.commit.substr(0, kShortDigest);
  if (!git.branch.empty()) {
    text += " on " + git.branch;
  }
  return printable(git.state == "dirty" ? text + ", with uncommitted changes" : text);
}

std::string content_text(const Content& content) {
  return fmt::format("{}{}  {}", content.is_folder() ? "folder of " : "", size_text(content.size),
                     content.digest.hex().substr(0, kShortDigest));
}

void add_all_details(Details& details, const TracedRun& traced, const ObservedInputs& host_inputs) {
  const RunRecord& record = traced.run.record;
  details.add("error", record.error);
  details.add("experiment", traced.run.experiment);
  details.add("note", traced.run.note);
  details.add("commit", git_text(record.git));
  add_manifest(details, record.manifest);
  details.add_list("params", param_texts(traced.run));
  add_inputs(details, traced);
  details.add("host", host_inputs_text(host_inputs));
  Strings facts;
  for (const Fact& fact : record.facts) {
    const std::optional<uint64_t> bytes = fact.name == "peak_memory" ? parse_size(fact.value) : std::nullopt;
    if (!fact.name.starts_with(kDataFact)) {
      facts.push_back(fact.name + "=" + (bytes ? size_text(*bytes) : fact.value));
    }
  }
  details.add_list("facts", facts);
  details.add_list("usage", usage_texts(traced.run));
  for (const MadeOutput& output : record.result.outputs) {
    details.add("outputs",
                fmt::format("{} = {}  {}", output.name, output.path, content_text(output.content)));
  }
  for (const MadeOutput& output : traced.run.unnamed_outputs) {
    details.add("outputs", fmt::format("{}  {}", printable(output.path), content_text(output.content)));
  }
  details.add_list("metrics", metric_texts(traced.run));
}

}  // namespace mlbuild::cli
