#include "worker/step_spec.h"

#include <algorithm>

#include "base/path.h"
#include "cache/variable_inputs.h"
#include "environment/host/access.h"
#include "graph/command.h"
#include "os/gpu/gpu_driver.h"
#include "os/gpu/gpus.h"
#include "worker/environment_spec.h"
#include "worker/mirror_spec.h"
#include "worker/node.h"
#include "worker/outputs/client_reports.h"
#include "worker/script_checkpoint.h"
#include "worker/staging/hub_cache.h"

namespace mlbuild {
namespace {

std::string params_json(const Action& action) {
  const Value table{.type = Value::Type::Table,
                    .items = transformed(action.params, &Named<Value>::value),
                    .keys = names_of(action.params)};
  return table.json() + "\n";
}

class SpecBuilder {
 public:
  SpecBuilder(const Attempt& attempt, const std::string& folder, const SandboxSite& site)
      : attempt_(attempt), folder_(folder), site_(site) {}

  SandboxSpec build(const Staged& staged) {
    spec_.isolation = site_.isolation;
    spec_.anchor = site_.anchor;
    spec_.host = site_.view.folders();
    spec_.peers = job_.node != nullptr ? job_.node->place.peers : Peers::None;
    spec_.network = action_.network || spec_.peers == Peers::Elsewhere;
    const bool may_resume = attempt_.checkpoint && action_.script_checkpoint;
    const auto resume = may_resume ? resume_arguments(action_, attempt_.checkpoint->folder) : std::nullopt;
    spec_.command = command_line(action_.command, values_, resume.value_or(Strings()));
    spec_.working_folder = join_path(join_path(inside_, kWorkTree), action_.package);
    spec_.output_tree = join_path(inside_, kOutputTree);
    spec_.watched_tree = action_.readable ? join_path(inside_, kWorkTree) : "";
    spec_.own_folders = {inside_, "/tmp", "/var/tmp", "/run"};
    spec_.unwatched = {"/proc", "/sys", "/dev"};
    spec_.notes_all_missing = names_share(action_.label);
    spec_.durable_digests = attempt_.checkpoint ? site_.store.digests().path() : "";

    share(folder_, inside_, true);
    for (const Mount& mount : staged.mounts) {
      spec_.mounts.emplace_back(mount).target = join_path(inside_, mount.target);
      // A discovery run is to find out which of what it is shown the step reads.
      if (!mount.overlay.empty() && !job_.is_discovery) {
        spec_.mounted_folders.push_back(spec_.mounts.back().target);
      }
    }
    set_standard_variables();
    if (attempt_.environment) {
      enter_environment(*attempt_.environment, spec_, variables_);
    }
    add_checkpoint();
    add_named_caches();
    add_node_variables();
    if (spec_.network) {
      pass_network_settings(site_.view, attempt_.variables, spec_, variables_);
      spec_.devices = {"/dev/infiniband", "/dev/gdrdrv"};  // Without them, NCCL falls back to TCP.
    } else if (!spec_.image.empty()) {
      // Container runtimes write this file, so an image has none, or an empty one.
      write_file(join_path(folder_, "hosts"), "127.0.0.1 localhost\n::1 localhost\n", 0444);
      share(join_path(folder_, "hosts"), "/etc/hosts", false);
    }
    set_declared_variables();
    add_trainer();
    add_python_hook();
    if (!job_.gpus.empty()) {
      add_gpus(GpuDriver::find(attempt_.variables));
    }
    add_view(staged);
    add_plain_command();
    for (const auto& [name, value] : variables_) {
      spec_.environment.push_back(name + "=" + value);
    }
    return std::move(spec_);
  }

 private:
  /// A name that the action lacks is an optional param that was not given.
  Strings value_of(std::string_view placeholder) const {
    const std::string_view name = placeholder.substr(placeholder.find('.') + 1);
    if (placeholder.starts_with("params.") || placeholder.starts_with('-')) {
      return words_of_param(placeholder, action_.params).value_or(Strings{""});
    }
    if (const ActionInput* input = find_named(action_.inputs, name);
        input != nullptr && placeholder.starts_with("inputs.")) {
      return {input->file_name.empty() ? "" : join_path(inside_, input_place(*input))};
    }
    if (const Output* output = find_named(action_.outputs, name);
        output != nullptr && placeholder.starts_with("outputs.")) {
      return {join_path(join_path(inside_, kOutputTree), output->path)};
    }
    return {action_.rule_package ? join_path(join_path(inside_, kWorkTree), *action_.rule_package) : ""};
  }

  /// Shows a host path to the step. Returns where the step finds it: at `target`, if there are mounts.
  std::string share(const std::string& source, const std::string& target, bool writable) {
    spec_.mounts.push_back({source, target, writable});
    return mounts_ ? target : source;
  }

  std::string mount_unwatched(const std::string& source, const std::string& target, bool writable) {
    return spec_.unwatched.emplace_back(share(source, target, writable));
  }

  void set_standard_variables() {
    write_file(join_path(folder_, kParamsFile), params_json(action_), 0444);
    const std::string scratch = join_path(inside_, kScratchTree);
    share(join_path(folder_, kTmpTree), "/tmp", true);
    variables_ = {
        {"PATH", join(site_.view.search_path(), ":")},
        {"HOME", join_path(inside_, kHomeTree)},
        {"TMPDIR", scratch},
        // The same as C.UTF-8 throughout, for which every program would load a dozen files.
        {"LANG", "C"},
        {"LC_CTYPE", "C.UTF-8"},
        {"SHELL", "/bin/bash"},
        // Without these, programs ask the user database, which may be a service that a step cannot reach.
        {"USER", "mlbuild"},
        {"LOGNAME", "mlbuild"},
        {"PYTHONUNBUFFERED", "1"},
        {"TZ", "UTC"},
        {"CUDA_VISIBLE_DEVICES", join(job_.gpus, ",")},
        {"MLBUILD_ROOT", join_path(inside_, kWorkTree)},
        {"MLBUILD_PARAMS", join_path(inside_, kParamsFile)},
        {"MLBUILD_METRICS", join_path(inside_, kMetricsFile)},
        {"MLBUILD_WARNINGS", join_path(inside_, kWarningsFile)},
        {"MLFLOW_TRACKING_URI", "sqlite:///" + join_path(inside_, kMlflowDatabase)},
        {"MLFLOW_DISABLE_TELEMETRY", "true"},
        {"CLOUD_ML_HP_METRIC_FILE", join_path(inside_, kHypertuneFile)},
    };
    for (const char* name : {"MLBUILD_CPUS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                             "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS"}) {
      variables_[name] = std::to_string(job_.threads());
    }
    spec_.scratch = {variables_["HOME"] + "/.", scratch + "/"};
    if (!site_.temporary_link.empty()) {
      make_link(variables_["TMPDIR"], site_.temporary_link);
      variables_["TMPDIR"] = site_.temporary_link;
    }
    if (!job_.gpus.empty()) {
      pass_variables({"CUDA_DEVICE_ORDER"}, attempt_.variables, variables_);
    }
    if (!action_.environment) {
      variables_.merge(site_.view.step_variables());
      set_up_uv();
    }
    if (action_.readable) {
      variables_["MLBUILD_SNAPSHOT"] = "1";
    }
    if (!job_.view.unshown_git.empty()) {
      variables_["WANDB_DISABLE_GIT"] = "true";
    }
    if (!action_.overridden_keys.empty()) {
      variables_["MLBUILD_OVERRIDDEN"] = join(action_.overridden_keys, "\n");
    }
    if (!action_.network) {
      variables_["WANDB_MODE"] = "offline";
      variables_["WANDB_ERROR_REPORTING"] = "false";
    }
    if (!cached_repositories(action_).empty()) {
      variables_["HF_HUB_OFFLINE"] = "1";
    }
  }

  /// Whether the step is shown the project of its own venv, if it has one, and another besides.
  bool sees_several_uv_projects() const {
    const HostView& host = site_.view;
    const Strings& venvs = job_.view.installations;
    const auto is_another = [&](const TreeEntry& entry) {
      return file_name(entry.path) == "pyproject.toml" &&
             path_from(site_.root, parent_path(entry.path)) != host.uv_project();
    };
    return action_.readable && !job_.is_remote && site_.observes && !venvs.empty() && host.has_uv() &&
           !attempt_.variables.find("UV_PROJECT_ENVIRONMENT") &&
           (host.uv_venv().empty() || contains(venvs, relative_path(host.uv_venv(), site_.root))) &&
           std::ranges::any_of(*action_.readable, is_another);
  }

  /// Without namespaces the step's folder lies in the workspace, so uv walks up to the originals of its
  /// files.
  void set_up_uv() {
    if (sees_several_uv_projects()) {
      // Each `uv run` then finds its project and venv as it does by hand.
      variables_.erase("UV_PROJECT_ENVIRONMENT");
      variables_.erase("UV_PYTHON");
      variables_["UV_NO_SYNC"] = "1";
      if (const std::string top = join_path(site_.view.workspace_top(), "pyproject.toml");
          !mounts_ && status_of(top).exists()) {
        mount_unwatched(top, top, false);
      }
    } else if (!mounts_ && variables_.contains("UV_NO_SYNC")) {
      variables_["UV_NO_PROJECT"] = "1";
    }
    if (!mounts_ && variables_.contains("UV_NO_SYNC")) {
      variables_["UV_NO_CONFIG"] = "1";
    }
  }

  void add_view(const Staged& staged) {
    spec_.work_tree = join_path(inside_, kWorkTree);
    spec_.view = job_.view;
    spec_.workspace = job_.is_remote ? "" : site_.root;
    // A step that is reproduced, or runs on another machine, has no workspace to compare with.
    if (!job_.readable_folder.empty() && !job_.is_remote) {
      spec_.workspace_name =
          outside_name("//" + std::string(path_below(site_.root, site_.view.workspace_top())));
    }
    if (!action_.readable || !site_.observes) {
      return;
    }
    spec_.refuses_input = job_.refuses_input;
    spec_.git_files = job_.git_files;
    for (const std::string& path : staged.snapshot->changed()) {
      spec_.view.lazy.push_back({path, {Content::Kind::File}, ""});
      spec_.view.made.push_back({path, "", {}});
    }
    std::ranges::sort(spec_.view.lazy, {}, &TreeEntry::path);
    for (const Named<Digest>& variable : job_.view.variables) {
      if (find_named(job_.credentials.passed, variable.name) == nullptr &&
          !declares_variable(action_, variable.name)) {
        spec_.withheld.push_back(variable.name);
      }
    }
    add_mirrors(attempt_, folder_, site_, spec_, variables_);
  }

  void add_checkpoint() {
    if (attempt_.checkpoint) {
      const std::string kept = mount_unwatched(attempt_.checkpoint->folder, join_path(inside_, "kept"), true);
      variables_["MLBUILD_CHECKPOINT"] = spec_.checkpoint = join_path(kept, "checkpoint");
      variables_["MLBUILD_METRICS"] = join_path(kept, kMetricsFile);
    }
  }

  /// torchrun takes each of its options from the variable PET_OPTION.
  void add_node_variables() {
    if (job_.node != nullptr || action_.gpus > 1) {
      variables_["PET_NPROC_PER_NODE"] = std::to_string(std::max(action_.gpus, 1));
    }
    if (job_.node == nullptr) {
      return;
    }
    const NodePlace& place = job_.node->place;
    for (const auto& [name, value] : StepVariables{{"MASTER_ADDR", place.address},
                                                   {"MASTER_PORT", std::to_string(place.port)},
                                                   {"NODE_RANK", std::to_string(place.rank)},
                                                   {"NNODES", std::to_string(action_.nodes)}}) {
      variables_[name] = variables_["PET_" + name] = value;
    }
  }

  /// Each is where tools look for it by themselves: in ~/.cache.
  void add_named_caches() {
    for (const std::string& name : action_.caches) {
      const std::string cache = site_.store.layout().named_cache(name);
      make_folders(cache);
      touch_file(cache);
      mount_unwatched(cache, join_path(inside_, "home/.cache/" + name), true);
      if (!mounts_) {
        make_folders(join_path(folder_, "home/.cache"));
        make_link(cache, join_path(folder_, "home/.cache/" + name));
      }
    }
  }

  void set_declared_variables() {
    for (const Named<std::string>& variable : job_.credentials.passed) {
      variables_[variable.name] = variable.value;
    }
    if (const auto path = variables_.find("PYTHONPATH"); path != variables_.end() && action_.readable) {
      path->second =
          replace_all(":" + path->second, "://", ":" + join_path(inside_, kWorkTree) + "/").substr(1);
    }
    pass_variables(action_.secrets, attempt_.variables, variables_);
    for (const Named<std::string>& variable : action_.env) {
      variables_[variable.name] = fill_placeholders(variable.value, values_);
    }
  }

  void add_trainer() {
    const Trainer* trainer = attempt_.trainer;
    if (trainer == nullptr) {
      return;
    }
    const std::string program =
        mount_unwatched(trainer->program, "/run/mlbuild/trainer/bin/mlbuild-torch", false);
    mount_unwatched(trainer->library_folder, "/run/mlbuild/trainer/lib/mlbuild", false);
    spec_.unwatched.emplace_back(parent_path(parent_path(program)));
    variables_["PATH"].insert(0, std::string(parent_path(program)) + ":");
    for (const std::string& folder : trainer->folders) {
      mount_unwatched(folder, folder, false);
    }
    if (!trainer->libtorch_folder.empty()) {
      variables_["MLBUILD_LIBTORCH"] = trainer->libtorch_folder;
    }
  }

  void add_python_hook() {
    std::string& path = variables_["PYTHONPATH"];
    path =
        mount_unwatched(site_.python_hook, "/run/mlbuild/python", false) + (path.empty() ? "" : ":" + path);
  }

  /// Gives the step the GPUs' devices, and the driver's files if its programs would not find them. Those go
  /// behind the step's own search paths, which must be complete. Other libraries in their folder would make a
  /// result depend on the caller's LD_LIBRARY_PATH, which is not in the key.
  void add_gpus(const GpuDriver& driver) {
    std::ranges::move(gpu_devices(), std::back_inserter(spec_.devices));
    if (driver.files.empty() || (driver.loader_finds_it && spec_.image.empty())) {
      return;
    }
    const std::string place = spec_.image.empty() ? join_path(inside_, "gpu") : "/run/mlbuild/gpu";
    if (spec_.image.empty()) {
      // A link is watched to its end, so a file that the step loads through one is a host input as any other.
      make_folders(join_path(folder_, "gpu"));
      for (const auto& [name, path] : driver.files) {
        const std::string real = real_path(path);
        make_link(real, join_path(folder_, "gpu/" + name));
        if (!site_.view.shows(real)) {
          share(real, real, false);
        }
      }
    } else {
      for (const auto& [name, path] : driver.files) {
        share(path, join_path(place, name), false);
      }
      if (!driver.wsl_folder.empty()) {
        share(driver.wsl_folder, driver.wsl_folder, false);
      }
    }
    extend_search_path("LD_LIBRARY_PATH", place, spec_, variables_);
    extend_search_path("PATH", place, spec_, variables_);
  }

  /// bash takes longer to start than many programs take to run.
  void add_plain_command() {
    const auto concerns_bash = [](const auto& variable) {
      return variable.first.starts_with("BASH") ||
             contains(Strings{"SHELLOPTS", "EXECIGNORE", "POSIXLY_CORRECT", "PWD", "OLDPWD", "SHLVL", "_"},
                      variable.first);
    };
    // An environment may have put its activation before the script.
    if (spec_.command == command_line(action_.command, values_) &&
        std::ranges::none_of(variables_, concerns_bash)) {
      spec_.plain = plain_command(action_.command, values_);
    }
  }

  const Attempt& attempt_;
  const Job& job_ = attempt_.job;
  const Action& action_ = job_.action;
  const std::string& folder_;
  const SandboxSite& site_;
  bool mounts_ = site_.isolation == Isolation::Namespaces;
  std::string inside_ = mounts_ ? "/mlbuild" : folder_;
  PlaceholderValues values_ = [this](std::string_view name) { return value_of(name); };
  SandboxSpec spec_;
  StepVariables variables_;
};

}  // namespace

SandboxSpec describe_sandbox(const Attempt& attempt, const std::string& folder, const Staged& staged,
                             const SandboxSite& site) {
  return SpecBuilder(attempt, folder, site).build(staged);
}

}  // namespace mlbuild
