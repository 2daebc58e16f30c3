#include "registry/model_card.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "registry/materials.h"

namespace mlbuild {
namespace {

constexpr size_t kMostCardRows = 40;

/// Users' text, which must stay text in a paragraph or a table.
std::string card_text(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    escaped += contains("\\`*_[]<>|&~$", std::string_view(&letter, 1)) ? std::string{'\\', letter}
                                                                       : std::string{letter};
  }
  return escaped;
}

/// Nothing if there are no rows.
std::string card_section(std::string_view title, const Strings& heads, const std::vector<Strings>& rows) {
  std::string text = fmt::format("\n## {}\n\n| {} |\n|{}|\n", title, join(heads, " | "),
                                 join(Strings(heads.size(), "---"), "|"));
  for (const Strings& row : std::span(rows).first(std::min(rows.size(), kMostCardRows))) {
    text += fmt::format("| {} |\n", join(transformed(row, card_text), " | "));
  }
  if (rows.size() > kMostCardRows) {
    text += fmt::format("\nThere are {} more. The bill of materials lists them all.\n",
                        rows.size() - kMostCardRows);
  }
  return rows.empty() ? "" : text;
}

/// JSON is YAML too.
std::string yaml_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// The repositories that addresses with this start name, as a YAML list under `key`.
std::string hub_list(std::string_view key, const std::vector<Material>& materials, Material::Kind kind,
                     std::string_view start) {
  Strings names;
  for (const Material& material : materials) {
    if (material.kind == kind && material.name.starts_with(start)) {
      const std::string rest = material.name.substr(start.size());
      names.push_back(
          yaml_string(rest.substr(0, std::min(rest.find('@'), rest.find('/', rest.find('/') + 1)))));
    }
  }
  sort_unique(names);
  return names.empty() ? "" : fmt::format("{}: [{}]\n", key, join(names, ", "));
}

std::string front_matter(const Registry::Found& found, const ProvenanceBundle& bundle,
                         const std::vector<Material>& materials) {
  std::string results;
  for (const ProvenanceBundle::Test& test : bundle.tests) {
    std::string metrics;
    for (const Metric& metric : test.metrics) {
      if (std::isfinite(metric.value)) {
        metrics +=
            fmt::format("    - {{ type: {}, value: !!float {} }}\n", yaml_string(metric.name), metric.value);
      }
    }
    if (!metrics.empty()) {
      results += fmt::format(
          "  - task: {{ type: other }}\n    dataset: {{ type: {0}, name: {0} }}\n    metrics:\n{1}",
          yaml_string(test.label), metrics);
    }
  }
  return fmt::format("---\ntags: [mlbuild]\n{}{}{}---\n",
                     hub_list("base_model", materials, Material::Kind::Weights, "hf://"),
                     hub_list("datasets", materials, Material::Kind::Data, "hf://datasets/"),
                     results.empty() ? ""
                                     : fmt::format("model-index:\n- name: {}\n  results:\n{}",
                                                   yaml_string(found.name), results));
}

std::string commit_text(const GitState& git) {
  return git.commit.empty() ? "from no git commit"
                            : fmt::format("from the commit {}{}", card_text(git.commit),
                                          git.state == "clean" ? "" : " with uncommitted changes");
}

/// torch_eval reads the training's own files, and so compares the samples in them.
std::string overlap_remark(const ProvenanceBundle::Test& test) {
  const std::string label = card_text(test.label);
  const Metric* samples = find_named(test.metrics, "train_overlap");
  if (samples != nullptr && samples->value > 0) {
    return fmt::format("**{} tested on {} of the training part,** which may make its figures too good.",
                       label, counted(static_cast<size_t>(samples->value), "sample"));
  }
  if (test.shared_files == 0) {
    return label + " read no data file that the training read.";
  }
  if (samples != nullptr) {
    return label + " tested on no sample of the training part.";
  }
  const size_t unnamed = test.shared_files - test.shared_paths.size();
  return fmt::format(
      "**{} and the training both read {}:** {}{}. If it was tested on samples that it was trained on, "
      "its figures are too good.",
      label, counted(test.shared_files, "data file"), card_text(join(test.shared_paths, ", ")),
      unnamed > 0 ? fmt::format(" and {} more", unnamed) : "");
}

std::string results_section(const ProvenanceBundle& bundle) {
  const RunRecord& made = bundle.runs.at(0).record;
  std::vector<Strings> rows;
  std::string remarks;
  const auto add_rows = [&](const std::string& label, const Metrics& metrics) {
    for (const Metric& metric : metrics) {
      rows.push_back({label, metric.name, metric_text(metric.value)});
    }
  };
  for (const ProvenanceBundle::Test& test : bundle.tests) {
    add_rows(test.label, test.metrics);
    remarks += fmt::format("\n{} {} ran it {}, as the run `{}`.\n", overlap_remark(test),
                           card_text(test.user), commit_text(test.git), card_text(test.run));
  }
  add_rows(made.label, made.result.metrics);
  return card_section("Results", {"Reported by", "Metric", "Value"}, rows) +
         (bundle.tests.empty() ? "\nThe record holds no test of this version.\n" : remarks);
}

std::string materials_section(std::string_view title, const std::vector<Material>& materials,
                              Material::Kind kind, const ProvenanceBundle& bundle) {
  const auto or_unknown = [](const std::string& text) { return text.empty() ? "unknown" : text; };
  std::vector<Strings> rows;
  for (const Material& material : materials) {
    const std::string sha256 =
        material.version.empty() ? bundle.sha256_of(material.content) : material.version;
    if (material.kind == kind) {
      rows.push_back({material.name, (sha256.empty() ? material.content.digest.hex() : sha256).substr(0, 12),
                      or_unknown(material.license), or_unknown(material.origin)});
    }
  }
  return card_section(title, {"Name", "Version", "Licence", "Origin"}, rows);
}

}  // namespace

std::string model_card(const Registry::Found& found, const ProvenanceBundle& bundle) {
  const RunRecord& made = bundle.runs.at(0).record;
  const std::vector<Material> materials = materials_of(bundle);
  std::string card = front_matter(found, bundle, materials);
  card += fmt::format(
      "\n# {}\n\n{} made it with {} at {}, {}.\n\nThe run is `{}`, and the SHA-256 of its record is `{}`.\n",
      card_text(found.reference()), card_text(made.user), card_text(made.label), time_text(made.started_ms),
      commit_text(made.git), printable(made.result.run), found.version.record_sha256);
  card += results_section(bundle);
  card += materials_section("Data", materials, Material::Kind::Data, bundle);
  card += materials_section("Pretrained weights", materials, Material::Kind::Weights, bundle);

  std::vector<Strings> params;
  std::vector<Strings> steps;
  for (const ProvenanceBundle::Run& run : bundle.runs) {
    for (const auto& [name, value] : params_of(run.record)) {
      params.push_back({run.record.label, name, value});
    }
    const auto fact_text = [](const Fact& fact) { return fact.name + ": " + fact.value; };
    steps.push_back({run.record.label, join(transformed(compute_of(run.record), fact_text), ", ")});
  }
  card += card_section("Params", {"Target", "Param", "Value"}, params);
  card += card_section("Compute", {"Target", "Used"}, steps);
  card += card_section("Packages", {"Package", "Version"},
                       transformed(packages_of(bundle), [](const UsedPackage& package) {
                         return Strings{package.name, package.version};
                       }));
  std::vector<Strings> files;
  for (const MadeOutput& output : made.result.outputs) {
    bundle.for_each_file(output.path, output.content, [&](const std::string& path, const Content& file) {
      files.push_back({path, size_text(file.size), bundle.sha256_of(file)});
    });
  }
  return card + card_section("Files", {"File", "Size", "SHA-256"}, files);
}

}  // namespace mlbuild
