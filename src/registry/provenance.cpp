#include "registry/provenance.h"

#include <nlohmann/json.hpp>
#include <set>
#include <span>

#include "base/units.h"

namespace mlbuild {
namespace {

using Json = nlohmann::ordered_json;

void add_files(Json& list, const ProvenanceBundle& bundle, const std::string& name, const Content& content) {
  bundle.for_each_file(name, content, [&](const std::string& path, const Content& file) {
    const std::string sha256 = bundle.sha256_of(file);
    list.push_back(
        {{"name", path},
         {"digest", sha256.empty() ? Json{{"xxh3_128", file.digest.hex()}} : Json{{"sha256", sha256}}}});
  });
}

Json step_json(const ProvenanceBundle::Run& run) {
  Json step{{"label", run.record.label}, {"run", run.record.result.run}, {"params", Json::object()}};
  for (const auto& [kind, name, value] : Manifest(run.record.manifest).parse()) {
    if (kind == "param") {
      const Json parsed = Json::parse(value, nullptr, false);
      step["params"][name] = parsed.is_discarded() ? Json(value) : parsed;
    } else if (kind == "command") {
      step["command"] = value;
    } else if (kind == "conda" || kind == "pip") {
      step["packages"].push_back(value);
    } else if ((kind == "env" || kind == "environment" || kind == "resource") && !value.empty()) {
      step[kind][name] = value;
    }
  }
  return step;
}

Json dependencies_of(const ProvenanceBundle& bundle) {
  Json list = Json::array();
  std::set<std::pair<std::string, Digest>> seen;
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    const RunRecord& record = run.record;
    if (!record.git.commit.empty() && seen.emplace(record.git.commit + record.git.state, Digest()).second) {
      list.push_back({{"name", "git"},
                      {"digest", {{"gitCommit", record.git.commit}}},
                      {"annotations", {{"branch", record.git.branch}, {"state", record.git.state}}}});
    }
    for (const UsedInput& input : record.inputs) {
      if (seen.emplace(input.origin, input.content.digest).second) {
        add_files(list, bundle, input.origin, input.content);
      }
    }
  }
  return list;
}

}  // namespace

std::string slsa_statement(const ProvenanceBundle& bundle) {
  const RunRecord& made = bundle.runs.at(0).record;
  Json subjects = Json::array();
  for (const MadeOutput& output : made.result.outputs) {
    add_files(subjects, bundle, output.path, output.content);
  }
  if (subjects.empty()) {
    throw failure(printable(made.label) + " made no file, so there is nothing to attest");
  }
  const Json upstream = transformed(std::span(bundle.runs).subspan(1), step_json);
  Json facts{{"user", made.user}, {"host", made.host}};
  for (const Fact& fact : made.facts) {
    facts[fact.name] = fact.value;
  }

  Json statement{{"_type", "https://in-toto.io/Statement/v1"},
                 {"subject", subjects},
                 {"predicateType", "https://slsa.dev/provenance/v1"}};
  Json& definition = statement["predicate"]["buildDefinition"];
  definition["buildType"] = "urn:mlbuild:build-type:v1";
  definition["externalParameters"] = step_json(bundle.runs[0]);
  definition["internalParameters"] = {{"facts", facts}, {"upstream", upstream}};
  definition["resolvedDependencies"] = dependencies_of(bundle);
  Json& details = statement["predicate"]["runDetails"];
  details["builder"] = {{"id", "urn:mlbuild:builder"}, {"version", {{"mlbuild", MLBUILD_VERSION}}}};
  details["metadata"] = {
      {"invocationId", made.result.run},
      {"startedOn", time_text(made.started_ms)},
      {"finishedOn", time_text(made.started_ms + static_cast<int64_t>(made.result.seconds * 1000))}};
  return statement.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Strings unhashed_files(const ProvenanceBundle& bundle) {
  Strings names;
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    const auto look = [&](const std::string& name, const Content& content) {
      bundle.for_each_file(name, content, [&](const std::string& /*path*/, const Content& file) {
        if (bundle.sha256_of(file).empty() && !contains(names, name)) {
          names.push_back(name);
        }
      });
    };
    for (const UsedInput& input : run.record.inputs) {
      look(input.origin, input.content);
    }
    for (const MadeOutput& output : run.record.result.outputs) {
      look(run.record.label + "#" + output.name, output.content);
    }
  }
  return names;
}

}  // namespace mlbuild
