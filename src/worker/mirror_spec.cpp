#include "worker/mirror_spec.h"

#include "environment/host/access.h"
#include "worker/outputs/client_reports.h"

namespace mlbuild {
namespace {

void leave_out(std::string_view path, SandboxSpec& spec) {
  spec.mirrors.push_back({std::string(path)});
}

/// A folder that may hold thousands of modules is mounted.
void show_in_place(const std::string& folder, const std::string& name, const HostView& view,
                   SandboxSpec& spec) {
  if (!view.shows(folder)) {
    spec.mirrors.push_back({folder, Mirror::Kind::Host, folder, name, true});
    if (status_of(folder).is_folder()) {
      spec.host.push_back({folder, true});
    }
  }
}

void add_workspace_surroundings(const std::string& folder, const HostView& view, SandboxSpec& spec) {
  const std::string root(path_below(spec.workspace, view.workspace_top()));
  const auto name_of_path = [&](const std::string& path) {
    return outside_name("//" + normal_path(join_path(root, path)));
  };
  if (spec.view.hides(".git")) {
    for (const char* path : {".git", "../.git", "../../.git"}) {
      leave_out(path_from(spec.work_tree, path), spec);
    }
  }
  for (const std::string path : {".git", "..", "../.."}) {
    spec.mirrors.push_back({path_from(spec.work_tree, path), Mirror::Kind::Host,
                            path_from(spec.workspace, path), name_of_path(path)});
  }
  for (const Strings* places : {&spec.view.outputs, &spec.view.given}) {
    for (const std::string& place : *places) {
      if (leaves_folder(place)) {
        leave_out(path_from(spec.work_tree, place), spec);
      }
    }
  }
  for (const std::string& path : spec.view.installations) {
    const std::string real = join_path(spec.workspace, path);
    show_in_place(real, name_of_path(path), view, spec);
    if (spec.isolation != Isolation::Namespaces) {
      const std::string place = join_path(join_path(folder, kWorkTree), path);
      make_folders(std::string(parent_path(place)));
      make_link(real, place);
    }
  }
}

void add_python_folders(const Attempt& attempt, const std::string& home, const HostView& view,
                        SandboxSpec& spec, StepVariables& variables) {
  const std::optional<std::string> chosen = attempt.variables.find("PYTHONUSERBASE");
  if (const std::string base = normal_path(chosen.value_or(home + "/.local"));
      base.starts_with('/') && !attempt.variables.find("PYTHONNOUSERSITE")) {
    variables.try_emplace("PYTHONUSERBASE", base);
    show_in_place(base + "/lib", outside_name(chosen ? base + "/lib" : "~/.local/lib"), view, spec);
  }
}

void add_machine(const std::string& folder, const HostView& view, SandboxSpec& spec) {
  const bool has_own_root = spec.isolation == Isolation::Namespaces;
  spec.mirrors.push_back({"/", Mirror::Kind::WithoutDotFiles, "/", outside_name("/"), !has_own_root});
  // These differ between equal machines, or change by themselves.
  for (const char* path :
       {"/proc", "/sys", "/dev", "/run", "/var/run", "/var/cache", "/var/lib/dbus", "/var/lib/sss"}) {
    leave_out(path, spec);
  }
  spec.mirrors.push_back(
      {"/run/media", Mirror::Kind::Host, "/run/media", outside_name("/run/media"), !has_own_root});
  if (!has_own_root) {
    return;
  }
  spec.outside = join_path(folder, kOutsideTree);
  make_folders(spec.outside + "/var/tmp");
  Strings tops{"/run/media"};
  std::ranges::transform(list_folder("/"), std::back_inserter(tops),
                         [](const FolderEntry& entry) { return "/" + entry.name; });
  for (const std::string& top : tops) {
    if (!view.shows(top) &&
        !contains(Strings{"/proc", "/dev", "/run", "/tmp", std::string(spec.top())}, top) &&
        status_of(top).is_folder()) {
      spec.host.push_back({top, false});
    }
  }
}

}  // namespace

void add_mirrors(const Attempt& attempt, const std::string& folder, const SandboxSite& site,
                 SandboxSpec& spec, StepVariables& variables) {
  const std::string top(spec.top());
  spec.mirrors = {{spec.work_tree, Mirror::Kind::Workspace, spec.workspace}};
  // The step's folder stands for the second folder above the workspace, but for mlbuild's own entries.
  for (const std::string_view name : std::initializer_list<std::string_view>{
           kInputTree, kOutputTree, kScratchTree, kTmpTree, kOutsideTree, kParamsFile, kMetricsFile,
           kWarningsFile, kHypertuneFile, kOtherMlflowStore, "overlays", "gpu", "hosts", "step", "kept"}) {
    leave_out(join_path(top, name), spec);
  }
  for (const char* ending : {"", "-journal", "-wal", "-shm"}) {
    leave_out(join_path(top, kMlflowDatabase) + ending, spec);
  }
  const std::string home = real_path(attempt.variables.find("HOME").value_or(""));
  spec.mirrors.push_back({join_path(top, kHomeTree),
                          home.empty() ? Mirror::Kind::None : Mirror::Kind::WithoutDotFiles, home,
                          outside_name("~")});
  if (!spec.workspace.empty()) {
    add_workspace_surroundings(folder, site.view, spec);
  }
  leave_out(top, spec);
  if (!attempt.job.action.is_in_image()) {
    add_machine(folder, site.view, spec);
    for (const std::string& path : spec.unwatched) {
      leave_out(path, spec);
    }
    leave_out(site.store.layout().folder(), spec);
    if (!site.temporary_link.empty()) {
      leave_out(parent_path(site.temporary_link), spec);
    }
  }
  if (!attempt.environment) {
    add_python_folders(attempt, home.empty() ? "." : home, site.view, spec, variables);
  }
  std::ranges::stable_sort(spec.host, {}, &HostFolder::path);
  std::ranges::stable_sort(spec.mirrors, std::greater(),
                           [](const Mirror& mirror) { return mirror.place.size(); });
}

}  // namespace mlbuild
