#include "workspace/settings/settings_file.h"

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "workspace/declarations/declaration.h"
#include "workspace/settings/module.h"
#include "workspace/toml_file.h"

namespace mlbuild {
namespace {

constexpr std::string_view kFile = "workspace.toml";

uint64_t size_in(const Setting& setting) {
  const std::optional<uint64_t> size = parse_size(setting.string());
  if (!size) {
    throw setting.error("must be a size such as \"20G\"");
  }
  return *size;
}

std::string read_root(const Setting& section, const std::string& top) {
  const toml::node* node = section.table_of({"root"}).get("root");
  if (node == nullptr) {
    return top;
  }
  const Setting setting = section.part(*node, "root");
  std::string root = real_path(join_path(top, setting.string()));
  if (!status_of(root).is_folder() || !is_within(root, top)) {
    throw setting.error("must name a folder inside the workspace");
  }
  return root;
}

void read_cache(const Setting& section, CacheSettings& cache) {
  for (const auto& [key, setting] : section.entries({"max_size", "remote", "read_only", "project"})) {
    if (key == "max_size") {
      cache.max_size = size_in(setting);
    } else if (key == "remote") {
      cache.remote = setting.string();
    } else if (key == "project") {
      cache.project = setting.string();
    } else {
      cache.read_only = setting.boolean();
    }
  }
}

void read_outputs(const Setting& section, OutputSettings& outputs) {
  for (const auto& [key, setting] : section.entries({"place", "link_above"})) {
    if (key == "link_above") {
      outputs.link_above = size_in(setting);
    } else if (setting.string() == "all" || setting.string() == "requested") {
      outputs.only_requested = setting.string() == "requested";
    } else {
      throw setting.error(R"(must be "all" or "requested")");
    }
  }
}

std::string root_of_module(const std::string& top) {
  const std::string file = join_path(top, kFile);
  const toml::table document = status_of(file).exists() ? read_toml(file, file) : toml::table();
  const toml::node* section = document.get("workspace");
  return section != nullptr ? read_root({*section, file, "workspace"}, top) : top;
}

void read_module(std::string_view name, const Setting& table, Workspace& workspace) {
  ModuleSource source{std::string(name), "", "HEAD", table.location()};
  for (const auto& [key, setting] : table.entries({"git", "rev", "token"})) {
    (key == "git" ? source.url : key == "rev" ? source.revision : source.token_variable) = setting.string();
  }
  if (!source.token_variable.empty() && !source.url.starts_with("https://")) {
    throw table.error("has a `token`, which is sent only to an https URL");
  }
  if (source.url.empty()) {
    throw table.error("needs `git`, the repository's URL");
  }
  const Workspace owner{.top = workspace.top, .pins = workspace.pins};
  workspace.modules[source.name] = std::make_shared<const Lazy<std::string>>([source, owner] {
    owner.prepare_state_folder();
    return root_of_module(check_out(source, *owner.pins, owner.top, owner.state_folder() + "/modules"));
  });
}

std::vector<SshHost> read_hosts(const Setting& setting, int slots) {
  std::vector<SshHost> hosts;
  for (const toml::node& node : setting.array()) {
    SshHost& host = hosts.emplace_back(SshHost{node.is_table() ? "" : setting.part(node).string(), slots});
    if (node.is_table()) {
      for (const auto& [key, entry] : setting.part(node).entries({"host", "slots"})) {
        if (key == "host") {
          host.name = entry.string();
        } else {
          host.slots = entry.integer(1);
        }
      }
    }
    if (host.name.empty() || host.name.starts_with('-')) {
      throw setting.part(node).error("needs a host's name, as ssh takes it");
    }
  }
  return hosts;
}

std::string read_pod(const Setting& setting) {
  for (const auto& [key, entry] : setting.entries()) {
    if (key == "spec") {
      throw setting.error("is the pod's spec itself", "write pod.nodeSelector, not pod.spec.nodeSelector");
    }
    if (key == "metadata") {
      entry.table_of({"labels", "annotations"});
    } else if (key == "containers") {
      for (const toml::node& container : entry.array()) {
        entry.part(container).table();
      }
    }
  }
  std::string json = setting.value().json();
  if (!nlohmann::json::accept(json)) {
    throw setting.error("cannot hold nan or inf");
  }
  return json;
}

void read_executor_key(std::string_view key, const Setting& setting, ExecutorSettings& executor) {
  const std::map<std::string_view, std::string*> texts{{"setup", &executor.setup},
                                                       {"folder", &executor.folder},
                                                       {"partition", &executor.partition},
                                                       {"mlbuild", &executor.program},
                                                       {"start", &executor.start},
                                                       {"stop", &executor.stop},
                                                       {"gpu_type", &executor.gpu_type},
                                                       {"context", &executor.context},
                                                       {"namespace", &executor.kubernetes_namespace},
                                                       {"image", &executor.image}};
  if (texts.contains(key)) {
    *texts.at(key) = setting.string();
  } else if (key == "price_per_hour") {
    executor.price_per_hour = setting.number();
    if (!(executor.price_per_hour >= 0)) {
      throw setting.error("must be a number from 0");
    }
  } else if (key == "max_size") {
    executor.max_size = size_in(setting);
  } else if (key == "max_jobs") {
    executor.max_jobs = setting.integer(1);
  } else if (key == "min_gpus") {
    executor.min_gpus = setting.integer(0);
  } else if (key == "check_timeout") {
    executor.check_timeout = parse_duration(setting.string()).value_or(0);
    if (executor.check_timeout <= 0) {
      throw setting.error("must be a time such as \"2h\"");
    }
  } else if (key == "pod") {
    executor.pod = read_pod(setting);
  } else if (key == "account") {
    executor.sbatch_flags.push_back("--account=" + setting.string());
  } else if (key == "flags") {
    std::ranges::copy(setting.strings(), std::back_inserter(executor.sbatch_flags));
  } else if (key == "ssh") {
    executor.ssh = setting.strings();
  }
}

ExecutorSettings read_executor(std::string_view name, const Setting& table) {
  using Kind = ExecutorSettings::Kind;
  const auto has = [&](std::string_view key) { return table.table().contains(key); };
  const auto entry = [&](std::string_view key) { return table.part(*table.table().get(key), key); };
  const std::string kind = has("kind") ? entry("kind").string() : name == "local" ? "local" : "";
  const std::map<std::string, std::pair<Kind, Strings>> kinds{
      {"local", {Kind::Local, {}}},
      {"slurm",
       {Kind::Slurm,
        {"setup", "folder", "max_size", "partition", "account", "flags", "max_jobs", "gpu_type", "min_gpus",
         "check_timeout"}}},
      {"ssh",
       {Kind::Ssh, {"setup", "folder", "max_size", "hosts", "slots", "ssh", "mlbuild", "start", "stop"}}},
      {"kubernetes",
       {Kind::Kubernetes,
        {"setup", "context", "namespace", "image", "pod", "mlbuild", "max_jobs", "check_timeout"}}}};
  if ((name == "local") != (kind == "local") || !kinds.contains(kind)) {
    throw table.error(name == "local" ? "is this machine, and has no other kind"
                                      : R"(needs kind = "slurm", "ssh" or "kubernetes")");
  }
  ExecutorSettings executor{.name = std::string(name), .kind = kinds.at(kind).first};
  if (executor.kind == Kind::Kubernetes) {
    executor.max_jobs = 32;  // Each has a kubectl here, for its log.
  }
  Strings known = kinds.at(kind).second;
  known.insert(known.begin(), {"kind", "price_per_hour"});
  for (const auto& [key, setting] : table.entries(known)) {
    read_executor_key(key.str(), setting, executor);
  }
  if (has("hosts")) {
    executor.hosts = read_hosts(entry("hosts"), has("slots") ? entry("slots").integer(1) : 1);
  }
  if (executor.kind == Kind::Ssh && (executor.hosts.empty() || executor.ssh.empty())) {
    throw table.error("needs `hosts`, a list of names for ssh");
  }
  return executor;
}

void read_notify(const Setting& section, NotifySettings& notify) {
  for (const auto& [key, setting] : section.entries({"command", "webhook", "on", "after"})) {
    const std::string text = setting.string();
    if (key == "command" || key == "webhook") {
      (key == "command" ? notify.command : notify.webhook) = text;
    } else if (key == "on" && (text == "always" || text == "failure")) {
      notify.only_failures = text == "failure";
    } else if (key == "after" && parse_duration(text)) {
      notify.after_seconds = parse_duration(text).value_or(0);
    } else {
      throw setting.error(key == "on" ? R"(must be "always" or "failure")"
                                      : "must be a duration such as \"10m\"");
    }
  }
}

std::vector<Attribution> read_attributions(const Setting& section) {
  std::vector<Attribution> attributions;
  for (const auto& [subject, table] : section.entries()) {
    const std::string text(subject.str());
    Attribution attribution{contains(text, "//")    ? text.substr(0, text.find_last_not_of('/') + 1)
                            : text.starts_with(':') ? "//" + text
                                                    : normal_path(text)};
    for (const auto& [key, value] : table.entries({"license", "origin"})) {
      (key == "license" ? attribution.license : attribution.origin) = value.string();
    }
    attributions.push_back(std::move(attribution));
  }
  return attributions;
}

}  // namespace

void read_settings(Workspace& workspace) {
  const std::string path = join_path(workspace.top, kFile);
  const std::string bytes = recall(workspace.frozen, FrozenReads::Kind::Text, path,
                                   [&] { return read_toml_text(path, std::string(kFile)); });
  workspace.settings_digest = Digest::of(bytes);
  const toml::table document = parse_toml(bytes, std::string(kFile));
  for (const auto& [key, node] :
       Setting(document, kFile, "the file")
           .table_of({"workspace", "cache", "outputs", "modules", "executors", "notify", "attribution"})) {
    const Setting section(node, kFile, key.str());
    if (key == "workspace") {
      workspace.root = read_root(section, workspace.top);
    } else if (key == "cache") {
      read_cache(section, workspace.cache);
    } else if (key == "outputs") {
      read_outputs(section, workspace.outputs);
    } else if (key == "notify") {
      read_notify(section, workspace.notify);
    } else if (key == "attribution") {
      workspace.attributions = read_attributions(section);
    } else {
      for (const auto& [name, table] : section.entries()) {
        check_name(name.str(), location_of(name), "a module or an executor");
        if (key == "modules") {
          read_module(name.str(), table, workspace);
        } else {
          workspace.executors.push_back(read_executor(name.str(), table));
        }
      }
    }
  }
  CacheSettings& cache = workspace.cache;
  cache.remote = workspace.variables.find("MLBUILD_REMOTE_CACHE").value_or(cache.remote);
  if (const std::optional<std::string> text = workspace.variables.find("MLBUILD_REMOTE_CACHE_READ_ONLY")) {
    cache.read_only = !contains(Strings{"", "0", "false", "no"}, lowercase(*text));
  }
}

}  // namespace mlbuild
