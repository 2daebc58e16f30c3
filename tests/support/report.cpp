#include "support/report.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "support/catch.h"

namespace mlbuild::test {
namespace {

using nlohmann::json;

json parse_document(std::string_view text) {
  json document = json::parse(text, nullptr, false);
  if (document.is_discarded()) {
    FAIL("not one JSON document:\n" << text);
  }
  return document;
}

std::string name_in(const std::string& label) {
  return label.substr(label.find(':') + 1);
}

TargetReport read_target(const json& entry) {
  TargetReport target;
  target.status = entry.at("status").get<std::string>();
  target.reasons = join(entry.value("reasons", Strings()), "\n");
  target.hints = join(entry.value("hints", Strings()), "\n");
  target.warnings = join(entry.value("warnings", Strings()), "\n");
  target.error = entry.value("error", "");
  target.outputs = entry.value("outputs", target.outputs);
  const json metrics = entry.value("metrics", json::object());
  for (const auto& [name, value] : metrics.items()) {
    target.metrics[name] = value.is_number() ? value.get<double>() : std::nan("");
  }
  return target;
}

}  // namespace

json json_of(const Outcome& outcome) {
  INFO(outcome.err);
  return parse_document(outcome.out);
}

std::string json_at(std::string_view document, const std::string& pointer) {
  const json whole = parse_document(document);
  const json::json_pointer place(pointer);
  if (!whole.contains(place)) {
    return {};
  }
  const json& value = whole.at(place);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Report::Report(const Outcome& outcome) : err(outcome.err) {
  INFO(outcome.out << err);
  const json document = json_of(outcome);
  ok = document.at("ok").get<bool>();
  CHECK(ok == (outcome.status == 0));
  if (document.contains("build") && document.at("build").is_number()) {
    build = document.at("build").get<long>();
  }
  for (const auto& [label, entry] : document.at("targets").items()) {
    targets[label] = read_target(entry);
  }

  // The report must not be the only witness that nothing ran.
  for (const std::string_view line : split(err, '\n')) {
    if (!contains(line, "<began ")) {
      continue;
    }
    const bool owned = std::ranges::any_of(targets, [&](const auto& target) {
      const std::string name = name_in(target.first);
      const bool ran = target.second.status == "ran" || target.second.status == "failed";
      // A trial runs its template's command.
      return ran && (contains(name, "[trial-") ||
                     contains(line, start_mark(name.substr(0, name.find_first_of("[{")))));
    });
    if (!owned && outcome.status != 130) {
      FAIL_CHECK("a step ran, and the report does not say so: " << line);
    }
  }
}

const TargetReport& Report::operator[](const std::string& label) const {
  if (!targets.contains(label)) {
    FAIL(label << " is not in the report:\n" << err);
  }
  return targets.at(label);
}

std::string Report::with_status(std::string_view status) const {
  Strings names;
  for (const auto& [label, target] : targets) {
    if (target.status == status) {
      names.push_back(name_in(label));
    }
  }
  std::ranges::sort(names);
  return join(names, " ");
}

size_t Report::starts(std::string_view name) const {
  return occurrences(err, start_mark(name));
}

std::string start_mark(std::string_view name) {
  return "<began " + std::string(name) + ">";
}

}  // namespace mlbuild::test
