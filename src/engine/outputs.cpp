#include "engine/outputs.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "os/scrape.h"

namespace mlbuild {
namespace {

Scan scan_declared(const Output& output, const std::string& folder, FileDigests& digests) {
  const std::string subject = fmt::format("output {} ({})", output.name, printable(output.path));
  for (std::string_view above = output.path; !above.empty();) {
    if (link_status_of(join_path(folder, above)).is_link()) {
      throw failure(fmt::format("{} is a link to nothing that the step was given or wrote", subject),
                    "copy the file there instead");
    }
    above = parent_path(above);
  }
  const std::string path = join_path(folder, output.path);
  Scan scan = link_status_of(folder).is_folder() ? scan_output(path, digests) : Scan();
  if (scan.content.kind == Content::Kind::None) {
    throw failure(fmt::format("the step did not write its {}", subject),
                  fmt::format("write it to ${{{{outputs.{}}}}}, or to {} in the working folder", output.name,
                              printable(output.path)));
  }
  if (output.shape != Output::Shape::Either &&
      scan.content.is_folder() != (output.shape == Output::Shape::Folder)) {
    throw failure(fmt::format("{} is declared as a {}, and is not one", subject,
                              scan.content.is_folder() ? "file" : "folder"),
                  "an output whose path ends in / is a folder");
  }
  return scan;
}

}  // namespace

std::vector<Scan> scan_outputs(const Target& target, const std::string& folder, FileDigests& digests) {
  std::vector<Scan> scans;
  scans.reserve(target.outputs.size());
  for (const Output& output : target.outputs) {
    scans.push_back(scan_declared(output, folder, digests));
  }
  return scans;
}

std::optional<double> reported_value(const Result& result, std::string_view name) {
  if (const Metric* metric = find_named(result.metrics, name)) {
    return metric->value;
  }
  const Fact* param = find_named(result.logged_params, name);
  return param != nullptr ? parse_number(param->value) : std::nullopt;
}

void add_scraped_metrics(const Target& target, Result& result, Store& store) {
  for (const Named<Gate>& gate : target.expect) {
    const std::optional<double> value = reported_value(result, gate.name);
    if (value && find_named(result.metrics, gate.name) == nullptr) {
      put_named(result.metrics, {gate.name, *value});
    }
  }
  if (target.scrape.empty() || !result.log) {
    return;
  }
  const std::string log = store.get_bytes(result.log).value_or("");
  for (const Named<std::string>& pattern : target.scrape) {
    if (const std::optional<double> value = scrape_last(log, pattern.value)) {
      put_named(result.metrics, {pattern.name, *value});
    }
  }
}

Strings missed_gates(const Target& target, const Result& result) {
  Strings misses;
  for (const Named<Gate>& gate : target.expect) {
    const Metric* metric = find_named(result.metrics, gate.name);
    if (metric == nullptr || !gate.value.passes(metric->value)) {
      misses.push_back(
          fmt::format("expected {} {}, but it {}", printable(gate.name), gate.value.text(),
                      metric != nullptr ? fmt::format("is {}", metric->value) : "was not reported"));
    }
  }
  return misses;
}

}  // namespace mlbuild
