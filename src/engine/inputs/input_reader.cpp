#include "engine/inputs/input_reader.h"

#include <thread>
#include <unordered_set>

#include "base/parallel.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "cache/variable_inputs.h"
#include "engine/inputs/made_places.h"
#include "graph/sweep_plan.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

using Kind = RecordedRead::Kind;

/// The files and folders of the user's that targets declare, each once, with the shelf for their copies.
std::vector<std::pair<const std::string*, Store::Shelf>> declared_paths(
    std::span<const Target* const> targets) {
  std::vector<std::pair<const std::string*, Store::Shelf>> paths;
  std::unordered_set<std::string_view> seen;
  for (const Target* target : targets) {
    for (const std::string& path : target->sources) {
      if (!target->fault && path != step_behind(target).notebook && seen.insert(path).second) {
        paths.emplace_back(&path, Store::Shelf::Sources);
      }
    }
    for (const Input& input : target->inputs) {
      if (!target->fault && input.is_path() && seen.insert(input.path).second) {
        paths.emplace_back(&input.path, Store::Shelf::Blobs);
      }
    }
  }
  return paths;
}

/// Trouble is met again, and reported, when a step needs the file.
void try_ahead(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

/// A package that has a fault must fail only the builds that need it.
void InputSources::add_places(const std::string& package, Frozen& frozen) {
  if (!packages_) {
    packages_.emplace(context_.workspace, std::vector<Override>());
  }
  const auto targets =
      unless_failed([&] { return packages_->match({Pattern::Scope::Package, {package, "all"}}); });
  if (!targets) {
    try_ahead([&] {
      WorkspaceReader(context_.workspace, frozen.declarations).text(join_path(package, "BUILD.toml"));
    });
    return;
  }
  // A matrix may have a member for each file that a glob finds.
  const auto add_reads = [&](const RecordedReads& reads, bool of_matrix) {
    std::ranges::copy_if(reads, std::back_inserter(frozen.declarations), [&](const RecordedRead& read) {
      return read.kind == Kind::Text || (of_matrix && read.kind == Kind::Glob);
    });
  };
  add_reads(packages_->at(package).reads, true);
  for (const DeclaredTarget* declared : *targets) {
    std::ranges::move(places_of(declared->target), std::back_inserter(frozen.files.made));
    add_reads(declared->target.reads, !declared->target.label.member().empty());
  }
}

InputSources::Frozen& InputSources::scanned(const std::vector<SourcePattern>& patterns) {
  const std::string name = encode(patterns);
  if (const std::lock_guard lock(mutex_); frozen_.contains(name)) {
    return frozen_.at(name);
  }
  ReadableFiles files = recall(context_.workspace.frozen, FrozenReads::Kind::Readable, name, [&] {
    return scan_readable(context_.workspace, patterns, git_.get(), context_.store.digests());
  });
  Digest digest = content_of(*files.tree).digest;
  digest += Digest::of(encode(files.view.lazy) + encode(files.tracked) + encode(files.packages));
  const std::lock_guard lock(mutex_);
  return frozen_.try_emplace(name, Frozen{std::move(files), digest}).first->second;
}

const InputSources::Frozen& InputSources::frozen(const std::vector<SourcePattern>& patterns) {
  Frozen& frozen = scanned(patterns);
  const std::lock_guard lock(packages_mutex_);
  if (!frozen.is_complete) {
    frozen.files.view.variables = variables_.get();
    for (const std::string& package : frozen.files.packages) {
      add_places(package, frozen);
    }
    sort_unique(frozen.declarations);
    frozen.is_complete = true;
  }
  return frozen;
}

const std::string& InputSources::notebook(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (!notebooks_.contains(path)) {
    RecordedReads unused;
    std::optional<std::string> text = WorkspaceReader(context_.workspace, unused).text(path);
    notebooks_.emplace(path, text ? std::move(*text) : throw failure("cannot read " + printable(path)));
  }
  return notebooks_.at(path);
}

void InputSources::freeze(const Graph& graph) {
  has_later_steps_ = graph.targets.size() > 1;
  std::map<std::string, const Target*> observed;
  for (const Target* target : graph.targets) {
    const Target& step = step_behind(target);
    has_later_steps_ = has_later_steps_ || target->sweep || step.each || step.retries > 0;
    if (!step.read_patterns.empty()) {
      observed.try_emplace(encode(step.read_patterns), &step);
    }
    if (!step.notebook.empty()) {
      try_ahead([&] { notebook(step.notebook); });
    }
  }
  const std::vector<const Target*> steps =
      transformed(observed, [](const auto& entry) { return entry.second; });
  parallel_for(steps.size(), 8, [&](size_t i) { try_ahead([&] { frozen(steps[i]->read_patterns); }); });
  // A dry run reads nothing for the targets that come after a stale one.
  if (!context_.options.is_dry_run()) {
    const auto paths = declared_paths(graph.targets);
    parallel_for(paths.size(), std::clamp<size_t>(paths.size() / 16, 2, 128),
                 [&](size_t i) { try_ahead([&] { sources_.read(*paths[i].first); }); });
  }
}

std::vector<Named<std::string>> InputSources::copy_git_files() {
  return freeze_git_files(context_.workspace.root, context_.history.repository_state(),
                          context_.store.scratch_path());
}

std::vector<StoredGitFile> InputSources::stored_git_files() {
  return recall(context_.workspace.frozen, FrozenReads::Kind::GitFiles, "",
                [&] { return store_git_files(copy_git_files(), context_.store); });
}

Named<Result> InputSources::registered(const std::string& reference) {
  return recall(context_.workspace.frozen, FrozenReads::Kind::Registered, reference,
                [&] { return registered_(reference); });
}

void InputSources::prepare_to_scan() const {
  try_ahead([&] { git_.get(); });
}

bool InputSources::is_ignored(const std::string& full) const {
  const std::string& root = context_.workspace.root;
  return is_within(full, root) && git_->ignores(std::string(path_below(full, root)), false);
}

std::vector<Digest> InputSources::keep_for_later(const Graph& graph) {
  // git's status takes about as long as all the rest.
  const std::jthread status([this] { try_ahead([&] { context_.history.repository_state(); }); });
  freeze(graph);
  has_later_steps_ = true;
  keep(graph.targets);
  std::vector<Digest> blobs = sources_.kept();
  for (const Target* target : graph.targets) {
    for (const Input& input : target->inputs) {
      if (input.absent || input.registered.empty()) {
        continue;
      }
      const Result result = registered(input.registry_request()).value;
      for (const MadeOutput& output : result.outputs) {
        blobs.push_back(output.content.digest);
        const std::shared_ptr<const Tree> tree =
            output.content.is_folder() ? context_.store.get_tree(output.content.digest) : nullptr;
        for (const TreeEntry& entry : tree ? *tree : Tree()) {
          blobs.push_back(entry.content.digest);
        }
      }
    }
  }
  for (const auto& [patterns, readable] : frozen_) {
    for (const TreeEntry& entry : *readable.files.tree) {
      blobs.push_back(entry.content.digest);
    }
  }
  if (!frozen_.empty()) {
    std::ranges::transform(stored_git_files(), std::back_inserter(blobs), &StoredGitFile::blob);
  }
  sort_unique(blobs);
  return blobs;
}

void InputSources::keep_readable(const std::vector<SourcePattern>& patterns) {
  if (!context_.workspace.frozen) {
    git_files_.get();
  }
  const Frozen& readable = frozen(patterns);
  const std::lock_guard lock(keeping_mutex_);
  if (!has_later_steps_ || std::exchange(readable.is_kept, true)) {
    return;
  }
  const Tree& tree = *readable.files.tree;
  parallel_for(tree.size(), 128, [&](size_t i) {
    if (tree[i].content.size > 0) {
      try_ahead(
          [&] { context_.store.put_copy(context_.workspace.on_disk(tree[i].path), tree[i].content.digest); });
    }
  });
}

void InputSources::keep(std::span<const Target* const> targets) {
  const auto paths = declared_paths(targets);
  parallel_for(paths.size(), 64,
               [&](size_t i) { try_ahead([&] { sources_.keep(*paths[i].first, paths[i].second); }); });
  for (const Target* target : targets) {
    if (const Target& step = step_behind(target); !step.read_patterns.empty()) {
      try_ahead([&] { keep_readable(step.read_patterns); });
    }
  }
  context_.history.repository_state();
}

void InputSources::restore(Job& job, bool has_changed) {
  sources_.restore(job, has_changed);
  if (job.action.readable) {
    job.git_files = git_files_.get();
  }
}

/// The answer is a digest of all that `read` returns.
template <class Read>
auto InputReader::record(Kind kind, const std::string& subject, const Read& read) {
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{kind, subject});
  auto found = read();
  recorded.answer = Digest::of(encode(found));
  return found;
}

const OwnFile& InputReader::own_file(const std::string& path) {
  const bool is_plain = context_.workspace.tracked_at(path).empty();
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{is_plain ? Kind::Source : Kind::Tracked, path});
  const OwnFile& file = sources_.sources_.read(path);
  recorded.answer = answer_for(file.content);
  if (!is_plain) {
    recorded.answer += Digest::of(encode(file.data_versions));
  }
  return file;
}

const std::string& InputReader::notebook(const std::string& path) {
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{Kind::Text, path});
  const std::string& text = sources_.notebook(path);
  recorded.answer = Digest::of(text);
  return text;
}

void InputReader::scan(const std::vector<SourcePattern>& patterns) {
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{Kind::Readable, encode(patterns)});
  recorded.answer = sources_.scanned(patterns).digest;
}

const ReadableFiles& InputReader::readable(const std::vector<SourcePattern>& patterns) {
  scan(patterns);
  const InputSources::Frozen& frozen = sources_.frozen(patterns);
  std::ranges::copy(frozen.declarations, std::back_inserter(reads_));
  return frozen.files;
}

std::vector<Named<std::string>> InputReader::variables(const std::string& pattern) {
  return WorkspaceReader(context_.workspace, reads_).variables(pattern);
}

std::shared_ptr<const PinnedEnvironment> InputReader::environment(const std::vector<EnvironmentPart>& parts) {
  return record(Kind::Environment, encode(parts), [&] { return context_.environments.pin(parts); });
}

Named<Result> InputReader::registered(const std::string& reference) {
  return record(Kind::Registered, reference, [&] { return sources_.registered(reference); });
}

PinnedAddress InputReader::address(const std::string& address) {
  return record(Kind::Address, address, [&] { return context_.data.pin(address); });
}

int InputReader::all_cpus(Platform& platform) {
  return record(Kind::AllCpus, platform.settings().name, [&] { return platform.all_cpus(); });
}

int InputReader::most_cpus(Platform& platform) {
  return record(Kind::MostCpus, platform.settings().name, [&] { return platform.most_cpus(); });
}

int InputReader::gpus(Platform& platform) {
  return record(Kind::Gpus, platform.settings().name, [&] { return platform.gpus(); });
}

Trainer InputReader::trainer(Platform& platform) {
  return record(Kind::Trainer, platform.settings().name, [&] { return platform.trainer(); });
}

}  // namespace mlbuild
