#include "worker/environment_spec.h"

#include <fmt/format.h>
#include <mntent.h>

#include <memory>

#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

constexpr std::string_view kSystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
constexpr std::string_view kAfterSetUp = R"(exec "$@")";

void show(SandboxSpec& spec, const std::string& source, const std::string& target) {
  spec.mounts.push_back({source, target, false});
  spec.unwatched.push_back(target);
}

bool has_bash(const std::string& root) {
  return link_status_of(root + "/usr/bin/bash").exists() ||
         link_status_of(root + "/usr/local/bin/bash").exists() ||
         (link_status_of(root + "/bin").is_folder() && link_status_of(root + "/bin/bash").exists());
}

/// All of a container but its volumes, which no key covers. The GPU's driver is one, and stays.
std::vector<HostFolder> folders_of_own_image() {
  Strings volumes;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"), endmntent);
  while (const mntent* entry = table ? getmntent(table.get()) : nullptr) {
    const std::string_view place = entry->mnt_dir;
    if (place != "/" && !is_within(place, "/sys") && !contains(place, "nvidia") &&
        status_of(entry->mnt_dir).is_folder()) {
      volumes.emplace_back(place);
    }
  }
  std::vector<HostFolder> folders;
  for (const FolderEntry& entry : list_folder("/")) {
    const std::string path = "/" + entry.name;
    if (contains(volumes, path) || contains(Strings{"run", "tmp", "mlbuild", "mlbuild-pod"}, entry.name) ||
        !status_of(path).is_folder()) {
      continue;
    }
    folders.push_back({path, true});
    for (const std::string& volume : volumes) {
      if (is_within(volume, path)) {
        folders.push_back({volume, false});
      }
    }
  }
  return folders;
}

}  // namespace

void pass_variables(const Strings& names, const Variables& callers, StepVariables& variables) {
  for (const std::string& name : names) {
    if (const std::optional<std::string> value = callers.find(name)) {
      variables[name] = *value;
    }
  }
}

void enter_environment(const InstalledEnvironment& environment, SandboxSpec& spec, StepVariables& variables) {
  const std::string& root = environment.image_root;
  const std::string& prefix = environment.prefix;
  variables["PATH"] = kSystemPath;
  for (const std::string& variable : environment.variables) {
    const std::string name = variable.substr(0, variable.find('='));
    if (name != "HOME" && name != "CUDA_VISIBLE_DEVICES" && !name.starts_with("MLBUILD_") &&
        name != variable) {
      variables[name] = variable.substr(name.size() + 1);
    }
  }
  std::string set_up;
  const bool lacks_bash =
      !root.empty() && !has_bash(root) && (prefix.empty() || !status_of(prefix + "/bin/bash").exists());
  if (root == "/") {
    spec.host = folders_of_own_image();
    spec.unwatched.emplace_back("/");
  } else if (!root.empty()) {
    if (spec.isolation != Isolation::Namespaces) {
      throw failure("a step in an image needs namespaces, which are denied here", "see `mlbuild doctor`");
    }
    spec.image = root;
    spec.host = {{"/sys", true}};
    spec.unwatched.emplace_back("/");
    if (status_of(root + "/.singularity.d/env").is_folder()) {
      set_up +=
          R"(_path=$PATH; for _f in /.singularity.d/env/[19][0-4]-*.sh; do [ ! -e "$_f" ] || . "$_f"; done; )";
      set_up += prefix.empty() ? "" : R"(PATH=${_path%%:*}:$PATH; )";
    }
  }
  if (lacks_bash && spec.command.size() >= 5 && spec.command[0] == "bash" && spec.command[2] == "pipefail") {
    spec.command[4].insert(0, "(set -o pipefail) 2>/dev/null && set -o pipefail; ");
    spec.command.erase(spec.command.begin(), spec.command.begin() + 4);
    spec.command.insert(spec.command.begin(), {"sh", "-euc"});
    variables["SHELL"] = "/bin/sh";
  }
  if (!prefix.empty()) {
    show(spec, prefix, prefix);
    variables["PATH"].insert(0, prefix + "/bin:");
    variables[status_of(prefix + "/conda-meta").exists() ? "CONDA_PREFIX" : "VIRTUAL_ENV"] = prefix;
    if (!list_folder(prefix + "/etc/conda/activate.d").empty()) {
      set_up +=
          R"(for _f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -e "$_f" ] || . "$_f"; done; )";
    }
  }
  if (!set_up.empty()) {
    spec.command.insert(spec.command.begin(),
                        {lacks_bash ? "sh" : "bash", "-c", set_up + std::string(kAfterSetUp), "activate"});
  }
}

void extend_search_path(const std::string& name, const std::string& folder, SandboxSpec& spec,
                        StepVariables& variables) {
  // The environment's scripts may replace the variable, or give it their value only if it has none.
  if (spec.command.size() > 3 && spec.command[3] == "activate" && spec.command[2].ends_with(kAfterSetUp)) {
    std::string& script = spec.command[2];
    script.insert(script.size() - kAfterSetUp.size(),
                  fmt::format("export {0}=\"${{{0}:+${0}:}}\"{1}; ", name, shell_word(folder)));
    return;
  }
  std::string& value = variables[name];
  value += value.empty() ? folder : ":" + folder;
}

void pass_network_settings(const HostView& view, const Variables& callers, SandboxSpec& spec,
                           StepVariables& variables) {
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}) {
    pass_variables({name, lowercase(name)}, callers, variables);
  }
  Strings files =
      spec.image.empty() ? Strings{real_path("/etc/resolv.conf")} : Strings{"/etc/resolv.conf", "/etc/hosts"};
  for (const char* name : {"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
                           "PIP_CERT", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}) {
    pass_variables({name}, callers, variables);
    files.push_back(normal_path(callers.find(name).value_or("")));
  }
  sort_unique(files);
  for (const std::string& path : files) {
    if (path.size() > 1 && path.starts_with('/') && (!spec.image.empty() || !view.shows(path)) &&
        status_of(path).exists()) {
      show(spec, path, path);
    }
  }
}

}  // namespace mlbuild
