#include "ui/models.h"

#include <ranges>

#include "engine/gates.h"
#include "registry/gates.h"
#include "registry/registry_file.h"
#include "report/json_text.h"

namespace mlbuild::ui {

using Json = nlohmann::json;

std::string models_json(const Workspace& workspace, Lineage* lineage) {
  Json models = Json::array();
  for (const auto& [name, entry] : read_registry_file(workspace.registry_file())) {
    for (const auto& [number, version] : std::views::reverse(entry.versions)) {
      models.push_back({{"name", name},
                        {"version", number},
                        {"aliases", entry.aliases_of(number)},
                        {"label", version.label},
                        {"run", lineage != nullptr ? lineage->run_with_id(version.run).value_or(0) : 0},
                        {"registered", version.registered},
                        {"by", version.by}});
    }
  }
  return compact_text(models);
}

std::string gates_json(const Workspace& workspace, Lineage& lineage, RunNumber run,
                       const std::string& label) {
  Json gates = Json::array();
  visit_gated_results(workspace, lineage, lineage.run(run), label,
                      [&](const Target& target, const Result* result) {
                        for (const GateResult& gate : evaluate_gates(target, result)) {
                          gates.push_back({{"target", target.label.text()},
                                           {"text", gate.text},
                                           {"value", gate.value},
                                           {"passes", gate.passes}});
                        }
                      });
  return compact_text(gates);
}

}  // namespace mlbuild::ui
