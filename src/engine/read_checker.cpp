#include "engine/read_checker.h"

#include "base/encoding.h"
#include "base/path.h"
#include "store/outputs/output_content.h"
#include "workspace/declarations/sources.h"

namespace mlbuild {
namespace {

using Kind = RecordedRead::Kind;

/// The parts of a target whose meaning takes more than a look at a file to find. Many targets have the same.
struct Context {
  std::string executor;
  Resources resources;
  Target::Environment environment = Target::Environment::Host;
  std::vector<EnvironmentPart> environment_parts;
  Strings pass_env;
  Strings secrets;
  std::vector<SourcePattern> read_patterns;
  std::string notebook;
  Strings registered;
  Strings addresses;
  Strings tracked_sources;
  Strings tracked_inputs;

  static auto fields(auto& self) {
    return std::tie(self.executor, self.resources, self.environment, self.environment_parts, self.pass_env,
                    self.secrets, self.read_patterns, self.notebook, self.registered, self.addresses,
                    self.tracked_sources, self.tracked_inputs);
  }

  /// A target with these parts alone.
  Target target() const {
    Target made{.sources = tracked_sources, .read_patterns = read_patterns, .notebook = notebook};
    made.command.words = {""};
    made.executor = executor;
    made.resources = resources;
    made.environment = environment;
    made.environment_parts = environment_parts;
    made.pass_env = pass_env;
    made.secrets = secrets;
    if (!notebook.empty()) {
      made.sources.push_back(notebook);
    }
    for (const std::string& reference : registered) {
      made.inputs.push_back({.registered = reference});
    }
    for (const std::string& address : addresses) {
      made.inputs.push_back({.address = address});
    }
    for (const std::string& path : tracked_inputs) {
      made.inputs.push_back({.path = path});
    }
    return made;
  }
};

struct HostQuestion {
  std::string executor;
  Digest set;
  bool observed = true;

  static auto fields(auto& self) { return std::tie(self.executor, self.set, self.observed); }
};

Digest answer_for(const Content& content) {
  Digest answer = content.digest;
  return answer += {0, static_cast<uint64_t>(content.kind)};
}

/// Whether the file is what the disk has at its origin, and nothing else has a say.
bool is_plain(const UsedInput& file, const LocalFile& local, const Workspace& workspace) {
  return !local.is_stored && workspace.tracked_at(file.origin).empty();
}

/// What a job has from its target's context.
Digest context_answer(const Job& job, const std::string& notebook, const Workspace& workspace) {
  const Action& action = job.action;
  Digest answer = Digest::of(encode(action.cpus) + encode(action.gpus) + encode(action.trainer) +
                             encode(action.environment) + encode(action.pass_env) +
                             encode(action.data_versions) + encode(job.readable_scan));
  for (size_t i = 0; i < action.files.size(); ++i) {
    const UsedInput& file = action.files[i];
    const bool is_of_params = file.is_excerpt && file.origin != notebook;
    const bool is_of_target = !file.producer.empty() && looks_like_label(file.origin);
    if (!is_plain(file, job.local[i], workspace) && !is_of_params && !is_of_target) {
      answer += Digest::of(encode(file.origin) + encode(file.content) + file.producer);
    }
  }
  return answer;
}

Context context_of(const Target& target, const Workspace& workspace) {
  Context context{target.executor, target.resources, target.environment,   target.environment_parts,
                  target.pass_env, target.secrets,   target.read_patterns, target.notebook};
  for (const std::string& path : target.sources) {
    if (path != target.notebook && !workspace.tracked_at(path).empty()) {
      context.tracked_sources.push_back(path);
    }
  }
  for (const Input& input : target.inputs) {
    if (!input.absent && !input.registered.empty()) {
      context.registered.push_back(input.registered);
    } else if (!input.absent && !input.address.empty()) {
      context.addresses.push_back(input.address);
    } else if (input.is_path() && !workspace.tracked_at(input.path).empty()) {
      context.tracked_inputs.push_back(input.path);
    }
  }
  return context;
}

}  // namespace

RecordedReads reads_of_hit(const Target& target, const Job& job, const Executor& executor,
                           const Lookup& lookup, const Workspace& workspace) {
  const Result& result = lookup.hit.value().record.result;
  RecordedReads reads{
      {Kind::Context, encode(context_of(target, workspace)), context_answer(job, target.notebook, workspace)},
      {Kind::Host, encode(HostQuestion{executor.settings().name, result.host_inputs, result.observed}), {}}};
  for (size_t i = 0; i < job.action.files.size(); ++i) {
    if (const UsedInput& file = job.action.files[i]; is_plain(file, job.local[i], workspace)) {
      reads.push_back({Kind::Source, file.origin, answer_for(file.content)});
    }
  }
  for (const std::string& path : lookup.missed) {
    reads.push_back({Kind::IsFile, path, {}});
  }
  return reads;
}

RecordedReads reads_of_outputs(const Label& label, const Result& result, bool is_placed) {
  const std::string folder = label.output_folder();
  if (!is_placed) {
    return {{Kind::Output, folder, answer_for({})}};
  }
  RecordedReads reads;
  for (const MadeOutput& output : result.outputs) {
    reads.push_back({Kind::Output, join_path(folder, output.path), answer_for(output.content)});
  }
  return reads;
}

ReadChecker::ReadChecker(const Workspace& workspace, const PackageSet& packages, FileDigests& digests,
                         ActionFactory& actions, Cache& cache, ExecutorSet& executors)
    : workspace_(workspace),
      packages_(packages),
      digests_(digests),
      actions_(actions),
      cache_(cache),
      executors_(executors),
      root_(try_open(workspace.root, O_PATH)),
      outputs_(try_open(workspace.output_folder(), O_PATH)) {}

bool ReadChecker::holds(const RecordedRead& read) const {
  try {
    return answer(read) == read.answer;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Interrupted) {
      throw;
    }
    return false;
  }
}

Digest ReadChecker::answer(const RecordedRead& read) const {
  switch (read.kind) {
    case Kind::Text:
    case Kind::Source:
    case Kind::Output:
      return file_or_folder(read);
    case Kind::Surroundings:
      return packages_.surroundings(read.subject);
    case Kind::PackagesBelow:
      return yes_if(!packages_.search(read.subject).empty());
    case Kind::Exists:
      return yes_if(status_of(read.subject).exists());
    case Kind::Glob:
      return glob_answer(read.subject, workspace_);
    case Kind::Listing:
      return listing_answer(read.subject, workspace_);
    case Kind::IsFile:
      return yes_if(status_of(read.subject, root_.get()).is_file());
    case Kind::Context:
      return context(read.subject);
    case Kind::Host:
      return yes_if(!host_holds(read.subject));
  }
  return yes_if(true);
}

/// From an open folder, the kernel has fewer names to look up.
Digest ReadChecker::file_or_folder(const RecordedRead& read) const {
  const bool is_output = read.kind == Kind::Output;
  const bool is_elsewhere =
      !is_output && (read.subject.starts_with("..") || !module_of(read.subject).empty());
  const std::string elsewhere = is_elsewhere ? workspace_.on_disk(read.subject) : "";
  const std::string& path = is_elsewhere ? elsewhere : read.subject;
  const int folder = is_output ? outputs_.get() : root_.get();
  FileStatus status = is_output ? link_status_of(path, folder) : status_of(path, folder);
  const Content content = status.is_file() ? digests_.of(path, status, folder)
                          : is_output ? output_content(join_path(workspace_.output_folder(), path), digests_)
                                      : scan_source(workspace_.on_disk(read.subject), digests_).content;
  return read.kind == Kind::Text && content.is_file() ? content.digest : answer_for(content);
}

Digest ReadChecker::context(const std::string& subject) const {
  const Target target = decode<Context>(subject).value().target();
  const Job job = actions_.describe(target, executors_.for_target(target), {}, false);
  return context_answer(job, target.notebook, workspace_);
}

bool ReadChecker::host_holds(const std::string& subject) const {
  const HostQuestion question = decode<HostQuestion>(subject).value();
  Executor& executor = executors_.named(question.executor);
  return (question.observed || !executor.supports_tracing()) &&
         cache_.host_differences(question.set, executor) == Strings();
}

}  // namespace mlbuild
