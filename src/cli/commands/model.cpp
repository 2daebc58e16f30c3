#include <fmt/format.h>

#include "base/path.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/registry_access.h"
#include "os/process/interrupt.h"
#include "registry/mlflow_export.h"
#include "registry/model_card.h"
#include "registry/serving.h"
#include "registry/signature.h"

namespace mlbuild::cli {
namespace {

int list(const Arguments& arguments) {
  const Strings& names = arguments.operands;
  const RegistryFile registry = read_registry_file(Workspace::find().registry_file());
  if (!names.empty() && !registry.contains(names[0])) {
    throw failure("nothing is registered as " + quote(names[0]));
  }
  std::vector<Strings> rows{{"version", "aliases", "target", "registered", "by"}};
  Json versions = Json::array();
  for (const auto& [name, entry] : registry) {
    for (const auto& [number, version] : entry.versions) {
      const Strings aliases = entry.aliases_of(number);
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
                            {"signed_by", version.signed_by.empty() ? Json() : Json(version.signed_by)},
                            {"files", version.files}});
      }
    }
  }
  print_verbatim(arguments.json(), {{"ok", true}, {"versions", versions}},
                 versions.empty() ? "nothing is registered\n" : table_text(rows, width_of(stdout)));
  return 0;
}

int answer(const Arguments& arguments, const Registry::Found& found, const std::string& text) {
  print_answer(
      arguments.json(),
      {{"ok", true}, {"name", found.name}, {"version", found.number}, {"files", found.version.files}},
      printable(text));
  return 0;
}

/// Makes a command of work on the version that the first operand names.
auto on_version(int (*work)(const Arguments&, RegistryAccess&, const Registry::Found&)) {
  return [work](const Arguments& arguments) {
    const Workspace workspace = Workspace::find();
    catch_interrupts();
    RegistryAccess access(workspace);
    return work(arguments, access, access.registry.find(arguments.operands[0]));
  };
}

int alias(const Arguments& arguments, RegistryAccess& access, const Registry::Found& found) {
  const bool removes = arguments.has("--remove");
  access.registry.set_alias(found.name, arguments.operands[1], removes ? "" : found.reference());
  return answer(arguments, found,
                fmt::format("{}@{} is {}", found.name, arguments.operands[1],
                            removes ? "gone" : "now " + found.reference()));
}

int get(const Arguments& arguments, RegistryAccess& access, const Registry::Found& found) {
  const std::string folder = arguments.value("--to").value_or(fmt::format("{}-{}", found.name, found.number));
  const ProvenanceBundle bundle = access.registry.obtain(found.reference());
  std::vector<MadeOutput> files = bundle.runs[0].record.result.outputs;
  const FileLock contents = access.store.layout().lock_contents(FileLock::Mode::Shared);
  if (!found.version.signature.empty()) {
    const std::string text = signature_file(found, bundle);
    files.push_back(
        {"", std::string(kSignatureFile), {Content::Kind::File, access.store.put_bytes(text), text.size()}});
  }
  lay_out(files, access.store, absolute_path(folder));
  return answer(arguments, found, fmt::format("{} is in {}", found.reference(), folder));
}

EcdsaKey given_key(const Arguments& arguments, EcdsaKey::Part part) {
  const std::optional<std::string> path = arguments.value("--key");
  if (!path) {
    throw usage_error(
        fmt::format("give the {} key with --key PEM", part == EcdsaKey::Part::Public ? "public" : "private"));
  }
  return {*path, part};
}

int sign(const Arguments& arguments, RegistryAccess& access, const Registry::Found& found) {
  const EcdsaKey key = given_key(arguments, EcdsaKey::Part::Private);
  access.registry.set_signature(found, key.fingerprint(),
                                sign_version(found, access.registry.provenance(found.reference()), key));
  return answer(arguments, found,
                fmt::format("signed {} with the key {:.16}; commit registry.toml", found.reference(),
                            key.fingerprint()));
}

int verify_registered(const Arguments& arguments, RegistryAccess& access, const Registry::Found& found) {
  const EcdsaKey key = given_key(arguments, EcdsaKey::Part::Public);
  verify_version(found, access.registry.obtain(found.reference()), access.store, key);
  return answer(arguments, found,
                fmt::format("{} is as the key {:.16} signed it, with its record", found.reference(),
                            key.fingerprint()));
}

int verify(const Arguments& arguments) {
  const std::string& path = arguments.operands[0];
  if (!status_of(path).exists()) {
    if (!Registry::is_reference(path)) {
      throw failure("there is no " + printable(path));
    }
    return on_version(verify_registered)(arguments);
  }
  const EcdsaKey key = given_key(arguments, EcdsaKey::Part::Public);
  const SignedModel model =
      verify_files(path, arguments.value("--signature").value_or(join_path(path, kSignatureFile)), key);
  print_answer(
      arguments.json(),
      {{"ok", true},
       {"name", model.name},
       {"files", model.files},
       {"key", key.fingerprint()},
       {"record_sha256", model.record_sha256.empty() ? Json() : Json(model.record_sha256)}},
      printable(fmt::format("{} is as the key {:.16} signed it: {} of {}{}", path, key.fingerprint(),
                            counted(model.files, "file"), model.name,
                            model.record_sha256.empty() ? "" : ", with the record " + model.record_sha256)));
  return 0;
}

int card(const Arguments& arguments, RegistryAccess& access, const Registry::Found& found) {
  ProvenanceBundle bundle = access.registry.provenance(found.reference());
  if (!bundle.is_public) {
    make_public(bundle, access.workspace, access.store);
  }
  const std::string text = model_card(found, bundle);
  print_verbatim(arguments.json(),
                 {{"ok", true}, {"name", found.name}, {"version", found.number}, {"card", text}}, text);
  return 0;
}

int export_model(const Arguments& arguments, RegistryAccess& access, const Registry::Found& found) {
  const std::string format = arguments.value("--format").value_or("mlflow");
  if (format != "mlflow" && format != "docker") {
    throw usage_error("there is no format " + quote(format), choice_hint(format, {"mlflow", "docker"}));
  }
  const std::string folder =
      arguments.value("--to").value_or(fmt::format("{}-{}-{}", found.name, found.number, format));
  (format == "mlflow" ? export_to_mlflow : export_to_docker)(access.registry, found, access.store,
                                                             absolute_path(folder));
  print_answer(
      arguments.json(),
      {{"ok", true},
       {"name", found.name},
       {"version", found.number},
       {"run", found.version.run},
       {"format", format},
       {"folder", absolute_path(folder)}},
      fmt::format("{} is in {}, {}", found.reference(), printable(folder),
                  format == "mlflow" ? "as an MLflow model" : "with a Dockerfile and kubernetes.yaml"));
  return 0;
}

int push(const Arguments& arguments, RegistryAccess& access, const Registry::Found& found) {
  if (!access.registry.push(found.reference())) {
    throw_if_interrupted();
    throw access.unwritable_cache_error();
  }
  return answer(arguments, found, found.reference() + " is in the shared cache");
}

}  // namespace

CommandSpec model_command() {
  return {
      .name = "model",
      .summary = "Register models and data as numbered versions, and get them back",
      .examples = {"mlbuild model register //models:fashion_train fashion",
                   "mlbuild model alias fashion@1 production",
                   "mlbuild model get fashion@production --to model"},
      .details = "A version is written NAME@3, NAME@latest or NAME@ALIAS.",
      .subcommands = {register_command(),
                      {.name = "list",
                       .summary = "List the registered versions and their aliases",
                       .operands = "[NAME]",
                       .examples = {"mlbuild model list", "mlbuild model list fashion"},
                       .run = list},
                      {.name = "alias",
                       .summary = "Give a version a name, such as production",
                       .operands = "NAME@VERSION ALIAS",
                       .options = {{"--remove", "", "Remove the alias"}},
                       .examples = {"mlbuild model alias fashion@3 production",
                                    "mlbuild model alias --remove fashion@3 production"},
                       .run = on_version(alias)},
                      {.name = "get",
                       .summary = "Copy a version's files into a folder",
                       .operands = "NAME@VERSION",
                       .options = {{"--to", "DIR", "The folder; by default, NAME-VERSION"}},
                       .examples = {"mlbuild model get fashion@production --to model"},
                       .run = on_version(get)},
                      {.name = "sign",
                       .summary = "Sign a version's files and its record",
                       .operands = "NAME@VERSION",
                       .options = {{"--key", "PEM", "The private key"}},
                       .examples = {"mlbuild model sign fashion@3 --key ~/keys/release.pem"},
                       .run = on_version(sign)},
                      {.name = "verify",
                       .summary = "Check that a folder or a version is what was signed",
                       .operands = "FOLDER|NAME@VERSION",
                       .options = {{"--key", "PEM", "The public key"},
                                   {"--signature", "FILE",
                                    "The folder's signature; by default, its model.sig"}},
                       .examples = {"mlbuild model verify model --key release.pub"},
                       .run = verify},
                      {.name = "card",
                       .summary = "Print a version's model card, in Markdown",
                       .operands = "NAME@VERSION",
                       .examples = {"mlbuild model card fashion@production"},
                       .run = on_version(card)},
                      model_serve_command(),
                      {.name = "export",
                       .summary = "Write a version as an MLflow model, or for an image",
                       .operands = "NAME@VERSION",
                       .options = {{"--to", "DIR", "The folder; by default, NAME-VERSION-FORMAT"},
                                   {"--format", "FORMAT", "mlflow, which is the default, or docker"}},
                       .examples = {"mlbuild model export fashion@production --format mlflow"},
                       .run = on_version(export_model)},
                      {.name = "push",
                       .summary = "Upload a version's files to the shared cache",
                       .operands = "NAME@VERSION",
                       .examples = {"mlbuild model push fashion@3"},
                       .run = on_version(push)}},
      .ignores_stray_options = true,
  };
}

}  // namespace mlbuild::cli
