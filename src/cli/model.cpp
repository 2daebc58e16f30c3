#include <fmt/format.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/model_register.h"
#include "cli/registry_access.h"
#include "cli/request.h"
#include "cli/run_text.h"
#include "os/interrupt.h"
#include "registry/mlflow_export.h"

namespace mlbuild::cli {
namespace {

int list(const Arguments& arguments, const Strings& names) {
  const RegistryFile registry = read_registry_file(Workspace::find().registry_file());
  if (!names.empty() && !registry.contains(names[0])) {
    throw failure("nothing is registered as " + quote(names[0]));
  }
  std::vector<Strings> rows{{"version", "aliases", "target", "registered", "by"}};
  Json versions = Json::array();
  for (const auto& [name, entry] : registry) {
    for (const auto& [number, version] : entry.versions) {
      Strings aliases;
      for (const auto& [alias, target] : entry.aliases) {
        aliases.insert(aliases.end(), target == number ? 1 : 0, alias);
      }
      if (names.empty() || names[0] == name) {
        rows.push_back({fmt::format("{}@{}", name, number), join(aliases, ","), printable(version.label),
                        printable(version.registered), printable(version.by)});
        versions.push_back({{"name", name},
                            {"version", number},
                            {"aliases", aliases},
                            {"label", version.label},
                            {"run", version.run},
                            {"registered", version.registered},
                            {"by", version.by},
                            {"files", version.files}});
      }
    }
  }
  if (arguments.json()) {
    print_json({{"ok", true}, {"versions", versions}});
  } else {
    fmt::print("{}\n", versions.empty() ? "nothing is registered" : join(aligned_lines(rows), "\n"));
  }
  return 0;
}

int answer(const Arguments& arguments, const Registry::Found& found, const std::string& text) {
  if (arguments.json()) {
    print_json(
        {{"ok", true}, {"name", found.name}, {"version", found.number}, {"files", found.version.files}});
  } else {
    fmt::print("{}\n", printable(text));
  }
  return 0;
}

int alias(const Arguments& arguments, const Strings& operands) {
  const Workspace workspace = Workspace::find();
  RegistryAccess access(workspace);
  const Registry::Found found = access.registry.find(operands[0]);
  const bool removes = arguments.has("--remove");
  access.registry.set_alias(found.name, operands[1], removes ? "" : found.reference());
  return answer(
      arguments, found,
      fmt::format("{}@{} is {}", found.name, operands[1], removes ? "gone" : "now " + found.reference()));
}

int get(const Arguments& arguments, const Strings& operands) {
  const Workspace workspace = Workspace::find();
  RegistryAccess access(workspace);
  const Registry::Found found = access.registry.find(operands[0]);
  const std::string folder = arguments.value("--to").value_or(fmt::format("{}-{}", found.name, found.number));
  lay_out(access.registry.obtain(found.reference()).runs[0].record.result.outputs, access.store,
          absolute_path(folder));
  return answer(arguments, found, fmt::format("{} is in {}", found.reference(), folder));
}

int export_model(const Arguments& arguments, const Strings& operands) {
  const std::string format = arguments.value("--format").value_or("mlflow");
  if (format != "mlflow") {
    throw usage_error("there is no format " + quote(format), choice_hint(format, {"mlflow"}));
  }
  const Workspace workspace = Workspace::find();
  RegistryAccess access(workspace);
  const Registry::Found found = access.registry.find(operands[0]);
  const std::string folder =
      arguments.value("--to").value_or(fmt::format("{}-{}-{}", found.name, found.number, format));
  catch_interrupts();
  export_to_mlflow(access.registry, found, access.store, absolute_path(folder));
  if (arguments.json()) {
    print_json({{"ok", true},
                {"name", found.name},
                {"version", found.number},
                {"run", found.version.run},
                {"format", format},
                {"folder", absolute_path(folder)}});
  } else {
    fmt::print("{} is in {}, as an MLflow model\n", found.reference(), printable(folder));
  }
  return 0;
}

int push(const Arguments& arguments, const Strings& operands) {
  const Workspace workspace = Workspace::find();
  RegistryAccess access(workspace);
  const Registry::Found found = access.registry.find(operands[0]);
  if (!access.registry.push(found.reference())) {
    throw failure("there is no shared cache that can be written",
                  workspace.cache.remote.empty() ? "set `remote` under [cache] in workspace.toml"
                  : workspace.cache.read_only    ? "it is set to be read-only"
                                                 : "");
  }
  return answer(arguments, found, found.reference() + " is in the shared cache");
}

struct Verb {
  std::string name;
  std::string operands;
  size_t fewest;
  size_t most;
  std::function<int(const Arguments&, const Strings&)> run;
};

int model(const Arguments& arguments) {
  const std::vector<Verb> verbs{
      {"register", "LABEL|RUN NAME", 2, 2,
       [](const Arguments& given, const Strings& operands) {
         return register_model(given, operands[0], operands[1]);
       }},
      {"list", "[NAME]", 0, 1, list},
      {"alias", "NAME@VERSION ALIAS", 2, 2, alias},
      {"get", "NAME@VERSION", 1, 1, get},
      {"export", "NAME@VERSION", 1, 1, export_model},
      {"push", "NAME@VERSION", 1, 1, push},
  };
  const Verb* verb = find_named(verbs, arguments.operands[0]);
  if (verb == nullptr) {
    throw usage_error("model cannot " + quote(arguments.operands[0]),
                      choice_hint(arguments.operands[0], names_of(verbs)));
  }
  const Strings operands(arguments.operands.begin() + 1, arguments.operands.end());
  if (operands.size() < verb->fewest || operands.size() > verb->most) {
    throw usage_error(fmt::format("model {} takes {}", verb->name, verb->operands),
                      "see `mlbuild model --help`");
  }
  return verb->run(arguments, operands);
}

}  // namespace

CommandSpec model_command() {
  return {"model",
          "Register models and data as numbered versions, and get them back",
          "register|list|alias|get|export|push [LABEL|RUN] [NAME@VERSION]",
          1,
          CommandSpec::kAny,
          {{"--to", "DIR", "Where get or export writes; by default NAME-VERSION or NAME-VERSION-mlflow"},
           {"--format", "FORMAT", "What export writes; mlflow is the default, and the only one"},
           {"--remove", "", "Remove the alias"},
           kSetOption,
           kExactOption,
           {"--executor", "NAME", "Where register builds"}},
          {"mlbuild model register //models:fashion_train fashion", "mlbuild model register 12 fashion",
           "mlbuild model list", "mlbuild model alias fashion@3 production",
           "mlbuild model get fashion@production --to model",
           "mlbuild model export fashion@production --format mlflow"},
          model};
}

}  // namespace mlbuild::cli
