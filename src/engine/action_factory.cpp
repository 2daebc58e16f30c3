#include "engine/action_factory.h"

#include <fmt/format.h>

#include "base/path.h"
#include "engine/lfs_pointers.h"
#include "os/net/http.h"
#include "workspace/declarations/notebook.h"
#include "workspace/glob.h"
#include "workspace/params/params_file.h"

namespace mlbuild {
namespace {

constexpr double kFreshSeconds = 1;

int cpus_for(const Target& target, Executor& executor) {
  const int cpus = target.resources.cpus == Resources::kAllCpus ? executor.all_cpus() : target.resources.cpus;
  // Slurm would keep such a job pending for ever.
  if (const int most = cpus > 1 ? executor.most_cpus() : 0; most > 0 && cpus > most) {
    throw failure(fmt::format("it asks for {} CPUs, and no node of {} has more than {}", cpus,
                              executor.settings().name, most));
  }
  return cpus;
}

int gpus_for(const Target& target, Executor& executor) {
  const int wanted = target.resources.gpus;
  if (wanted == 0) {
    return 0;
  }
  const bool has_cuda = target.environment != Target::Environment::Trainer || executor.trainer().cuda;
  // Here, all the nodes share one machine's.
  const int sharers = executor.settings().kind == ExecutorSettings::Kind::Local ? target.resources.nodes : 1;
  if (wanted == Resources::kGpuIfAny) {
    return has_cuda && executor.gpus() >= sharers ? 1 : 0;
  }
  const auto refuse = [&](std::string_view cause, std::string_view hint) {
    return declaration_error(target.location,
                             fmt::format("{} asks for {}, but {}", target.label.text(),
                                         counted(static_cast<size_t>(wanted) * sharers, "GPU"), cause),
                             std::string(hint));
  };
  if (!has_cuda) {
    throw refuse("the trainer's libtorch has no CUDA", kCudaTrainerHint);
  }
  if (!executor.may_add_machines() && wanted * sharers > executor.gpus()) {
    const ExecutorSettings& settings = executor.settings();
    throw refuse(fmt::format("{} offers {}",
                             settings.kind == ExecutorSettings::Kind::Local ? "this machine"
                                                                            : "the executor " + settings.name,
                             executor.gpus()),
                 "gpus = \"auto\" takes one if it can, and otherwise none");
  }
  return wanted;
}

/// The part of an action that its declaration alone decides.
Action declared_part(const Target& target) {
  Action action{.kind = target.kind == Target::Kind::Fetch ? Action::Kind::Fetch : Action::Kind::Command,
                .package = target.package(),
                .rule_package = target.rule_package,
                .command = target.command,
                .params = target.params,
                .outputs = target.outputs,
                .env = target.env,
                .secrets = target.secrets,
                .tools = target.tools,
                .network = target.network,
                .label = target.label.text(),
                .rule = target.rule,
                .memory = target.resources.memory,
                .caches = target.caches,
                .checkpoint = target.checkpoint && target.kind == Target::Kind::Command,
                .grows = target.grows,
                .timeout = target.timeout,
                .cache = target.cache,
                .each = target.each,
                .nodes = target.kind == Target::Kind::Command ? target.resources.nodes : 1};
  for (const std::string& name : target.pass_env) {
    action.pass_env.push_back({name, "", {}});
  }
  if (target.environment == Target::Environment::Trainer) {
    action.trainer.emplace();
  }
  return action;
}

/// A pattern adds the caller's variables that it matches, other than secrets and those that mlbuild sets.
void expand_passed_patterns(Action& action, const Variables& variables) {
  for (const std::string& pattern : names_of(action.pass_env)) {
    if (!contains(pattern, "*")) {
      continue;
    }
    for (const auto& [name, value] : variables.all()) {
      const bool is_own = name.starts_with("MLBUILD_") || name == "CUDA_VISIBLE_DEVICES" || name == "HOME" ||
                          name == "TMPDIR" || name == "PATH";
      if (name_matches(pattern, name) && !is_own && !contains(action.secrets, name)) {
        put_named(action.pass_env, {name, "", {}});
      }
    }
  }
}

/// Only bytes with the right checksum are taken, so where they come from is not in the key.
void set_urls_apart(Job& job) {
  job.credentials.urls = find_named(job.action.params, "urls")->value.words();
  std::ranges::transform(job.credentials.urls, std::back_inserter(job.action.urls), url_for_display);
  std::erase_if(job.action.params, [](const Named<Value>& param) { return param.name == "urls"; });
}

}  // namespace

void bind_job(Job& job, const Variables& variables, Secrets known, Executor& executor) {
  expand_passed_patterns(job.action, variables);
  job.credentials.masked.clear();
  std::ranges::move(job.secrets(variables), std::back_inserter(known));
  Masker masker(std::move(known));
  masker.search(job.action);
  for (Named<std::string>& variable : job.action.pass_env) {
    const std::optional<std::string> value = variables.find(variable.name);
    variable.value = value ? Digest::of(*value).hex() : std::string(Action::kUnset);
    if (value) {
      job.credentials.passed.push_back({variable.name, *value, {}});
      masker.text(variable.name, *value);
    }
  }
  job.credentials.masked = std::move(masker.found);
  if (job.action.trainer) {
    job.action.trainer = executor.trainer().identity;
  }
  job.derive_key();
}

void ActionFactory::check(const Target& target, Executor& executor) {
  if (!target.environment_parts.empty()) {
    environments_.check(target.environment_parts);
  }
  executor.check(target);
  try {
    if (target.environment == Target::Environment::Trainer) {
      executor.trainer();
    }
    gpus_for(target, executor);
  } catch (const Error& error) {
    // A remote executor's trouble fails its targets later, so that the build's reports and notice tell of it.
    if (error.kind() != Error::Kind::Failure || executor.settings().kind == ExecutorSettings::Kind::Local) {
      throw;
    }
  }
}

Scan ActionFactory::scan(const std::string& path, bool afresh) {
  if (!afresh && has_folders_) {
    const std::lock_guard lock(mutex_);
    const auto known = folders_.find(path);
    if (known != folders_.end() && known->second.second > clock_.steady_seconds() - kFreshSeconds) {
      return known->second.first;
    }
  }
  Scan found = scan_source(path, store_.digests());
  if (found.tree) {
    const std::lock_guard lock(mutex_);
    folders_[path] = {found, clock_.steady_seconds()};
    has_folders_ = true;
  }
  return found;
}

void ActionFactory::add_own_file(Job& job, UsedInput file, bool afresh) {
  LocalFile& local = job.local.emplace_back(LocalFile{workspace_.on_disk(file.origin), {}, false});
  local.scan = scan(local.path, afresh);
  if (is_within(local.path, workspace_.state_folder() + "/modules")) {
    refuse_lfs_pointers(local, file.origin);
  }
  const DataSources::Resolved resolved = data_.resolve(file.origin, local.scan);
  if (resolved.content.kind == Content::Kind::None) {
    throw failure(resolved.has_absent_part
                      ? fmt::format("{} has no {}", workspace_.tracked_at(file.origin).at(0)->text(),
                                    printable(file.origin))
                      : printable(local.path) + " is gone, or is a link to nothing");
  }
  if (resolved.has_absent_part) {
    local = {local.path};
  }
  for (const Named<std::string>& version : resolved.versions) {
    put_named(job.action.data_versions, version);
  }
  file.content = resolved.content;
  job.action.files.push_back(std::move(file));
}

void ActionFactory::add_excerpt(Job& job, const std::string& path, const std::string& text) {
  // Steps are staged from one shelf, and the other keeps the file for the lineage.
  Masker masker(credentials_.get());
  masker.search(job.action);
  const mode_t mode = masker.found.empty() ? store_.mode_for_copy(workspace_.on_disk(path)) : S_IRUSR;
  store_.put_bytes(text, Store::Shelf::Sources, mode);
  const Content content{Content::Kind::File, store_.put_bytes(text, Store::Shelf::Blobs, mode), text.size()};
  job.action.files.push_back({"source", path, path, content, "", true});
  job.local.emplace_back();
}

void ActionFactory::add_input(Job& job, const Input& input, std::span<const TargetReport> built,
                              bool afresh) {
  // A folder of several things is named after the input, so that renaming a target reruns nothing.
  std::string& name =
      job.action.inputs.emplace_back(ActionInput{input.name, input.absent ? "" : input.name, input.at})
          .file_name;
  const auto add_stored = [&](const MadeOutput& output, bool stands_alone, std::string_view member,
                              const std::string& origin, const Result& result) {
    name = stands_alone ? file_name(output.path) : input.name;
    job.action.files.push_back(
        {"input", stands_alone ? input.name : join_path(input.name, join_path(member, output.path)), origin,
         output.content, result.run});
  };
  if (!input.absent && !input.registered.empty()) {
    const Result result = registered(input.registered);
    for (const MadeOutput& output : result.outputs) {
      add_stored(output, result.outputs.size() == 1, "", "registry:" + input.registered, result);
      job.local.emplace_back();
    }
  } else if (!input.absent && !input.address.empty()) {
    const Hub::Pinned pinned = data_.pin(input.address);
    name = pinned.name;
    job.action.files.push_back({"input", input.name, pinned.origin, pinned.content, ""});
    job.local.emplace_back();
  } else if (input.is_path()) {
    add_own_file(job, {"input", input.name, input.path}, afresh);
    if (const std::string_view own = file_name(input.path); !own.empty() && own != "..") {
      name = own;
    }
  }
  for (const TargetId id : input.producers) {
    const TargetReport& producer = built[id];
    const Label& label = producer.target->label;
    const std::string_view member = input.label->label.member().empty() ? label.member() : "";
    const bool picks_one = !input.label->output.empty() || producer.result->outputs.size() == 1;
    for (const MadeOutput& output : producer.result->outputs) {
      if (input.label->output.empty() || output.name == input.label->output) {
        add_stored(output, picks_one && member.empty(), member, producer.label + "#" + output.name,
                   *producer.result);
        job.local.push_back({outputs_.path_of(label, output.path)});
      }
    }
  }
}

void ActionFactory::add_readable(Job& job, const Target& target, bool afresh) {
  Strings entries;
  for (const SourcePattern& pattern : target.read_patterns) {
    entries.push_back((pattern.excludes ? "!" : " ") + pattern.path);
  }
  std::unique_lock lock(mutex_);
  auto [all, scanned_at] = readable_[entries];
  lock.unlock();
  if (afresh || !all.tree || scanned_at < clock_.steady_seconds() - kFreshSeconds) {
    const ReadableFiles files = scan_readable(workspace_, target.read_patterns, store_.digests());
    all = {{Content::Kind::Folder, files.digest}, files.tree};
    lock.lock();
    readable_[entries] = {all, clock_.steady_seconds()};
    lock.unlock();
  }
  // What the step is given in another way, or is to write, is not shown.
  Strings taken;
  for (const UsedInput& file : job.action.files) {
    if (file.is_source()) {
      taken.push_back(file.name);
    }
  }
  for (const ActionInput& input : job.action.inputs) {
    if (!input.at.empty()) {
      taken.push_back(input.at);
    }
  }
  for (const Output& output : job.action.outputs) {
    taken.push_back(
        normal_path(join_path(job.action.package, output.from.empty() ? output.path : output.from)));
  }
  job.action.readable = std::make_shared<const Tree>(without_paths(*all.tree, taken));
  job.readable_scan = all.content.digest;
  job.readable_folder = workspace_.root;
}

Job ActionFactory::describe(const Target& target, Executor& executor, std::span<const TargetReport> built,
                            bool afresh) {
  Job job{declared_part(target)};
  job.action.cpus = cpus_for(target, executor);
  job.action.gpus = gpus_for(target, executor);
  if (target.kind == Target::Kind::Fetch) {
    set_urls_apart(job);
  }
  if (target.environment == Target::Environment::Declared) {
    const std::shared_ptr<const PinnedEnvironment> pinned = environments_.pin(target.environment_parts);
    job.action.environment = {pinned->recipe.for_record(), pinned->pins};
    job.credentials.recipe = pinned->recipe;
  }
  job.action.files.reserve(target.sources.size() + target.inputs.size());
  job.local.reserve(job.action.files.capacity());
  for (const std::string& path : target.sources) {
    if (path == target.notebook) {
      add_excerpt(job, path, code_cells_of(read_file(workspace_.on_disk(path)), path));
    } else {
      add_own_file(job, {"source", path, path}, afresh);
    }
  }
  for (const std::shared_ptr<const ParamsFile>& file : target.params_files) {
    add_excerpt(job, file->path, file->text_for(job.action.params));
    for (const Named<Value>& param : file->params) {
      put_named(job.action.param_files, {param.name, file->path, {}});
    }
    for (const Named<Value>& param : target.params) {
      if (file->is_overridden(param)) {
        job.action.overridden_keys.push_back(file->path + "#" + param.name);
      }
    }
  }
  for (const Input& input : target.inputs) {
    add_input(job, input, built, afresh);
  }
  if (!target.read_patterns.empty()) {
    add_readable(job, target, afresh);
  }
  bind_job(job, workspace_.variables, credentials_.get(), executor);
  return job;
}

}  // namespace mlbuild
