#include "engine/action_factory.h"

#include <fmt/format.h>

#include "base/path.h"
#include "cache/file_order.h"
#include "engine/inputs/job_view.h"
#include "os/net/http.h"
#include "workspace/declarations/notebook.h"
#include "workspace/params/params_file.h"

namespace mlbuild {
namespace {

int cpus_for(const Target& target, Platform& platform, InputReader& reader) {
  const int cpus =
      target.resources.cpus == Resources::kAllCpus ? reader.all_cpus(platform) : target.resources.cpus;
  // Slurm would keep such a job pending for ever.
  if (const int most = cpus > 1 ? reader.most_cpus(platform) : 0; most > 0 && cpus > most) {
    throw failure(fmt::format("it asks for {} CPUs, and no node of {} has more than {}", cpus,
                              platform.settings().name, most));
  }
  return cpus;
}

int gpus_for(const Target& target, Platform& platform, InputReader& reader) {
  const int wanted = target.resources.gpus;
  if (wanted == 0) {
    return 0;
  }
  const bool has_cuda = target.environment != Target::Environment::Trainer || reader.trainer(platform).cuda;
  // Here, all the nodes share one machine's.
  const int local_nodes = platform.is_local() ? target.resources.nodes : 1;
  if (wanted == Resources::kGpuIfAny) {
    return has_cuda && reader.gpus(platform) >= local_nodes ? 1 : 0;
  }
  const auto refuse = [&](std::string_view cause, std::string_view hint) {
    return declaration_error(target.location,
                             fmt::format("{} asks for {}, but {}", target.label.text(),
                                         counted(static_cast<size_t>(wanted) * local_nodes, "GPU"), cause),
                             std::string(hint));
  };
  if (!has_cuda) {
    throw refuse("the trainer's libtorch has no CUDA", kCudaTrainerHint);
  }
  if (!platform.may_add_machines() && wanted * local_nodes > reader.gpus(platform)) {
    throw refuse(
        fmt::format("{} offers {}",
                    platform.is_local() ? "this machine" : "the executor " + platform.settings().name,
                    reader.gpus(platform)),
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
                .network = target.network.value_or(false),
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
  action.is_offline = !target.network.value_or(true) && !target.read_patterns.empty();
  action.script_checkpoint = target.script_checkpoint;
  for (const std::string& name : target.pass_env) {
    action.pass_env.push_back({name, "", {}});
  }
  if (target.environment == Target::Environment::Trainer) {
    action.trainer.emplace();
  }
  return action;
}

/// A pattern adds the caller's variables that it matches, other than secrets and those that mlbuild sets.
void pass_variables(Job& job, InputReader& reader) {
  Action& action = job.action;
  for (const std::string& pattern : names_of(action.pass_env)) {
    put_named(action.pass_env, {pattern, std::string(Action::kUnset), {}});
    for (const Named<std::string>& variable : reader.variables(pattern)) {
      const std::string& name = variable.name;
      const bool is_own = name.starts_with("MLBUILD_") || name == "CUDA_VISIBLE_DEVICES" || name == "HOME" ||
                          name == "TMPDIR" || name == "PATH";
      if (name == pattern || (!is_own && !contains(action.secrets, name))) {
        put_named(action.pass_env, {name, Digest::of(variable.value).hex(), {}});
        put_named(job.credentials.passed, variable);
      }
    }
  }
}

void add_own_file(Job& job, UsedInput file, InputReader& reader) {
  const OwnFile& found = reader.own_file(file.origin);
  for (const Named<std::string>& version : found.data_versions) {
    put_named(job.action.data_versions, version);
  }
  file.content = found.content;
  job.action.files.push_back(std::move(file));
  job.local.push_back(found.local);
}

/// Only bytes with the right checksum are taken, so where they come from is not in the key.
void set_urls_apart(Job& job) {
  job.credentials.urls = find_named(job.action.params, "urls")->value.words();
  std::ranges::transform(job.credentials.urls, std::back_inserter(job.action.urls), url_for_display);
  std::erase_if(job.action.params, [](const Named<Value>& param) { return param.name == "urls"; });
}

}  // namespace

void ActionFactory::bind(Job& job, Platform& platform, RecordedReads& reads) {
  InputReader reader(inputs_, reads);
  pass_variables(job, reader);
  Secrets known = credentials_.get();
  std::ranges::move(job.secrets(context_.workspace.variables), std::back_inserter(known));
  Masker masker(std::move(known));
  masker.search(job.action);
  for (const Named<std::string>& variable : job.credentials.passed) {
    masker.text(variable.name, variable.value);
  }
  job.credentials.masked = std::move(masker.found);
  if (job.action.trainer) {
    job.action.trainer = reader.trainer(platform).identity;
  }
  job.derive_key();
}

void ActionFactory::prepare_to_run(Job& job, const Target& target, Platform& platform) {
  inputs_.restore(job, false);
  prepare_view(job, target, platform, context_);
  job.times = times_to_show(job, context_.store);
}

void ActionFactory::check(const Target& target, Platform& platform) {
  platform.check(target);
  RecordedReads unused;
  InputReader reader(inputs_, unused);
  try {
    if (target.environment == Target::Environment::Trainer) {
      reader.trainer(platform);
    }
    gpus_for(target, platform, reader);
  } catch (const Error& error) {
    // A remote executor's trouble fails its targets later, so that the build's reports and notice tell of it.
    if (error.kind() != Error::Kind::Failure || platform.is_local()) {
      throw;
    }
  }
}

void ActionFactory::add_excerpt(Job& job, const std::string& path, const std::string& text) {
  Masker masker(credentials_.get());
  masker.search(job.action);
  const mode_t mode =
      masker.found.empty() ? context_.store.mode_for_copy(context_.workspace.on_disk(path)) : S_IRUSR;
  // Steps are staged from one shelf, and the other keeps the file for the lineage.
  context_.store.put_bytes(text, Store::Shelf::Sources, mode);
  const Content content{Content::Kind::File, context_.store.put_bytes(text, Store::Shelf::Blobs, mode),
                        text.size()};
  job.action.files.push_back({"source", path, path, content, "", true});
  job.local.emplace_back();
}

void ActionFactory::add_input(Job& job, const Input& input, std::span<const TargetReport> built,
                              InputReader& reader) {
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
  if (!input.signed_by.empty() && (input.registered.empty() || input.registered.starts_with("run:"))) {
    throw failure(
        fmt::format("its input {} has `signed_by`, so it must be a registry:NAME@VERSION", input.name));
  }
  if (!input.absent && !input.registered.empty()) {
    const auto& [maker, result, place] = reader.registered(input.registry_request());
    for (const MadeOutput& output : result.outputs) {
      add_stored(output, result.outputs.size() == 1, "",
                 looks_like_label(maker) ? maker + "#" + output.name : maker, result);
      job.local.emplace_back();
    }
  } else if (!input.absent && !input.address.empty()) {
    const PinnedAddress pinned = reader.address(input.address);
    name = pinned.name;
    job.action.files.push_back({"input", input.name, pinned.origin, pinned.content, ""});
    job.local.emplace_back();
  } else if (input.is_path()) {
    add_own_file(job, {"input", input.name, input.path}, reader);
    if (const std::string_view own = file_name(input.path); !own.empty() && own != "..") {
      name = own;
    }
  }
  for (const TargetId id : input.producers) {
    const TargetReport& producer = built[id];
    const Label& label = producer.target->label;
    const std::string_view member = input.label->label.member().empty() ? label.member() : "";
    const std::span<const MadeOutput> outputs = named_outputs(producer.result->outputs);
    const bool picks_one = !input.label->output.empty() || outputs.size() == 1;
    for (const MadeOutput& output : outputs) {
      if (input.label->output.empty() || output.name == input.label->output) {
        add_stored(output, picks_one && member.empty(), member, label.text() + "#" + output.name,
                   *producer.result);
        job.local.push_back({.path = context_.outputs.path_of(label, output.path), .times = output.times});
      }
    }
  }
}

Job ActionFactory::describe(const Target& target, Platform& platform, std::span<const TargetReport> built,
                            RecordedReads& reads) {
  InputReader reader(inputs_, reads);
  Job job{.action = declared_part(target),
          .exact = context_.options.exact,
          .checkout = context_.workspace.top,
          .keeps_failed_folder = context_.options.keep_failed};
  job.action.cpus = cpus_for(target, platform, reader);
  job.action.gpus = gpus_for(target, platform, reader);
  if (target.kind == Target::Kind::Fetch) {
    set_urls_apart(job);
  }
  if (target.environment == Target::Environment::Declared) {
    const std::shared_ptr<const PinnedEnvironment> pinned = reader.environment(target.environment_parts);
    job.action.environment = {pinned->recipe.for_record(), pinned->pins};
    job.credentials.recipe = pinned->recipe;
  }
  job.action.files.reserve(target.sources.size() + target.inputs.size());
  job.local.reserve(job.action.files.capacity());
  for (const std::string& path : target.sources) {
    if (path == target.notebook) {
      add_excerpt(job, path, code_cells_of(reader.notebook(path), path));
    } else {
      add_own_file(job, {"source", path, path}, reader);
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
    add_input(job, input, built, reader);
  }
  if (!target.read_patterns.empty()) {
    show_readable(job, reader.readable(target.read_patterns), context_);
  }
  bind(job, platform, reads);
  return job;
}

}  // namespace mlbuild
