#include "report/page_data.h"

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/units.h"
#include "lineage/packages.h"
#include "lineage/run_groups.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostClasses = 50;

/// The class names and counts in a report.json of the shape that torch_eval writes; else null.
Json confusion_in(const std::string& text) {
  const Json report = Json::parse(text, nullptr, false);
  try {
    const auto counts = report.at("confusion_matrix").get<std::vector<std::vector<double>>>();
    Strings classes;
    for (const Json& entry : report.at("classes")) {
      classes.push_back(entry.at("name").get<std::string>());
    }
    const auto fits = [&](const auto& list) { return list.size() == classes.size(); };
    if (!classes.empty() && classes.size() <= kMostClasses && fits(counts) &&
        std::ranges::all_of(counts, fits)) {
      return {{"classes", classes}, {"counts", counts}};
    }
    return nullptr;
  } catch (const Json::exception&) {
    return nullptr;  // The name is common, and the file may be about anything.
  }
}

Json confusion_json(Lineage& lineage, const Result& result, const BlobReader& read_blob) {
  constexpr std::string_view kName = "report.json";
  constexpr uint64_t kLargestFolder = 16 * kMiB;  // Spares reading the listing of every data set.
  for (const MadeOutput& output : result.outputs) {
    Digest file =
        output.content.is_file() && file_name(output.path) == kName ? output.content.digest : Digest{};
    if (output.content.is_folder() && output.content.size <= kLargestFolder) {
      const Tree tree = lineage.tree(output.content.digest).value_or(Tree{});
      const auto entry = std::ranges::find(tree, kName, &TreeEntry::path);
      file = entry == tree.end() ? Digest{} : entry->content.digest;
    }
    if (Json confusion = file ? confusion_in(read_blob(file).value_or("")) : Json(); !confusion.is_null()) {
      return confusion;
    }
  }
  return nullptr;
}

Json content_json(const std::string& name, const Content& content) {
  return {{"name", name}, {"size", content.size}, {"digest", content.digest.hex().substr(0, 12)}};
}

void add_files(Json& json, const TracedRun& traced, size_t most_sources) {
  const RunRecord& record = traced.run.record;
  json["sources"] = json["inputs"] = json["outputs"] = Json::array();
  size_t sources = 0;
  for (size_t i = 0; i < record.inputs.size(); ++i) {
    const UsedInput& input = record.inputs[i];
    if (!input.is_source()) {
      Json& item = json["inputs"].emplace_back(content_json(input.name, input.content));
      item["origin"] = input.origin;
      item["producer"] = traced.producers[i];
    } else if (++sources <= most_sources) {
      json["sources"].push_back(content_json(input.origin, input.content));
    }
  }
  json["moreSources"] = sources - json["sources"].size();
  for (const MadeOutput& output : record.result.outputs) {
    json["outputs"].push_back(content_json(output.path, output.content));
  }
}

/// Each row as a list of its first two columns.
template <class First, class Second>
Json pairs_of(sqlite::Database& database, std::string_view sql) {
  Json pairs = Json::array();
  sqlite::Rows rows = database.query(sql);
  for (std::pair<First, Second> row; rows.next(row.first, row.second);) {
    pairs.push_back(Json::array({row.first, row.second}));
  }
  return pairs;
}

}  // namespace

Json details_json(Lineage& lineage, const TracedRun& traced, const BlobReader& read_blob,
                  size_t most_sources) {
  const RunRecord& record = traced.run.record;
  Json json{{"id", record.result.run},
            {"error", record.error},
            {"who", record.user + "@" + record.host},
            {"commit", record.git.commit.substr(0, 12)},
            {"branch", record.git.branch},
            {"dirty", record.git.state == "dirty"},
            {"reasons", record.reasons},
            {"continues", traced.continues},
            {"command", ""},
            {"variables", Json::array()},
            {"confusion", confusion_json(lineage, record.result, read_blob)}};
  for (const Manifest::Field& field : Manifest(record.manifest).parse()) {
    if (field.kind == "command") {
      json["command"] = field.value;
    } else if (field.kind == "env") {
      json["variables"].push_back(Json::array({field.name, field.value}));
    }
  }
  json["facts"] =
      transformed(record.facts, [](const Fact& fact) { return Json::array({fact.name, fact.value}); });
  json["usage"] = transformed(traced.run.usage, [](const UsagePoint& point) {
    return Json::array({point.name, static_cast<double>(point.ms) / 1000, point.value});
  });
  add_files(json, traced, most_sources);
  return json;
}

Json packages_json(Lineage& lineage, const RunRecord& record) {
  std::set<std::pair<std::string, std::string>> packages;
  for (const Manifest::Field& field : Manifest(record.manifest).parse()) {
    if (field.kind == "environment" && !field.value.empty()) {
      packages.emplace(field.name, field.value);
    }
  }
  const ObservedInputs host_inputs = lineage.host_inputs(record.result.host_inputs);
  for (const UsedPackage& package : packages_used(record, host_inputs)) {
    packages.emplace(package.name, package.version);
  }
  for (const ObservedInput& input : host_inputs) {
    if (input.state && input.kind == ObservedInput::Kind::Program) {
      packages.emplace(input.name, input.detail);
    }
  }
  return transformed(packages,
                     [](const auto& package) { return Json::array({package.first, package.second}); });
}

Json marks_json(Lineage& lineage) {
  sqlite::Database& database = lineage.database();
  const auto by_run = [&](const std::string& table, const std::string& column) {
    return pairs_of<RunNumber, std::string>(database, "SELECT number, marked." + column + " FROM " + table +
                                                          " AS marked CROSS JOIN run ON id = marked.run");
  };
  return {{"tags", by_run("tag", "name")},
          {"notes", by_run("note", "text")},
          {"hits", by_run("experiment_hit", "experiment")}};
}

Json contrasts_json(Lineage& lineage, const RunVersions::ParamsRemover& remove_params,
                    const RunNumbers& runs) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  Json json{{"versions", contrast_runs(lineage, remove_params, runs).versions}, {"seeds", Json::array()}};
  // It hops from name to name in the index.
  const Strings seeds = lineage.database().column<std::string>(
      "WITH RECURSIVE known(name) AS (SELECT min(name) FROM param UNION ALL "
      "SELECT (SELECT min(name) FROM param WHERE name > known.name) FROM known WHERE name IS NOT NULL) "
      "SELECT name FROM known WHERE name LIKE '%seed%' OR name LIKE '%random_state'");
  RunVersions versions(lineage, remove_params, seeds);
  for (const RunGroup& group :
       seeds.empty() ? std::vector<RunGroup>() : group_runs(lineage, versions, runs)) {
    json["seeds"].push_back(group.runs);
  }
  return json;
}

Json cost_json(Lineage& lineage, const RunNumbers* runs) {
  const std::string chosen = runs != nullptr ? Json(*runs).dump() : "";
  sqlite::Rows rows = lineage.database().query(
      "WITH held AS (SELECT substr(label, 1, instr(label || '[', '[') - 1) AS target, seconds, "
      "(SELECT value FROM fact WHERE run = number AND name = 'cpus') AS cpus, "
      "(SELECT value FROM fact WHERE run = number AND name = 'gpus') AS gpus, "
      "(SELECT value FROM fact WHERE run = number AND name = 'cost') AS money "
      "FROM run WHERE label NOT GLOB '*[[,]share-*' AND (?1 = '' OR number IN (SELECT value FROM "
      "json_each(?1)))) "
      "SELECT target, count(*), total(seconds), total(seconds * cpus), total(seconds * gpus), total(money) "
      "FROM held GROUP BY target ORDER BY 3 DESC LIMIT 12",
      {chosen});
  Json json = Json::array();
  std::string target;
  for (double count = 0, seconds = 0, cpu = 0, gpu = 0, money = 0;
       rows.next(target, count, seconds, cpu, gpu, money);) {
    json.push_back({{"target", target},
                    {"runs", count},
                    {"seconds", seconds},
                    {"cpu", cpu},
                    {"gpu", gpu},
                    {"money", money}});
  }
  return json;
}

}  // namespace mlbuild
