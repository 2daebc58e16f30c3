#include "engine/input_reader.h"

#include <fmt/format.h>

#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "cache/variable_inputs.h"
#include "engine/made_places.h"
#include "graph/sweep_plan.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

using Kind = RecordedRead::Kind;

/// Throws if a module's file, or one in its folder, only points to its content in Git LFS. `origin` is its
/// path as the user knows it.
void refuse_lfs_pointers(const LocalFile& local, const std::string& origin) {
  const auto check = [&](const std::string& below, const Content& content) {
    const std::string text = content.size < kKiB ? read_file(join_path(local.path, below)) : "";
    if (text.starts_with("version https://git-lfs.github.com/spec/") && contains(text, "\noid sha256:")) {
      throw failure(printable(join_path(origin, below)) +
                        " is a Git LFS pointer, and a module's LFS files are not downloaded",
                    "get the file with the rule `fetch`; the pointer has its sha256");
    }
  };
  for_each_file("", local.scan.content, local.scan.tree ? *local.scan.tree : Tree(), check);
}

}  // namespace

Scan InputSources::recent_scan(const std::string& name, bool afresh, const std::function<Scan()>& scan) {
  constexpr double kFreshSeconds = 1;
  if (!afresh && has_scans_) {
    const std::lock_guard lock(mutex_);
    const auto known = scans_.find(name);
    if (known != scans_.end() && known->second.second > context_.clock.steady_seconds() - kFreshSeconds) {
      return known->second.first;
    }
  }
  Scan found = scan();
  if (found.tree) {
    const std::lock_guard lock(mutex_);
    scans_[name] = {found, context_.clock.steady_seconds()};
    has_scans_ = true;
  }
  return found;
}

/// A package that has a fault must fail only the builds that need it.
std::vector<MadePlace> InputSources::places_in(const std::string& package) {
  const std::lock_guard lock(packages_mutex_);
  if (!packages_) {
    packages_.emplace(context_.workspace, std::vector<Override>());
  }
  const auto targets =
      unless_failed([&] { return packages_->match({Pattern::Scope::Package, {package, "all"}}); });
  std::vector<MadePlace> places;
  for (const DeclaredTarget* declared : targets.value_or(std::vector<DeclaredTarget*>())) {
    std::ranges::move(places_of(declared->target), std::back_inserter(places));
  }
  return places;
}

const InputSources::Frozen& InputSources::frozen(const std::vector<SourcePattern>& patterns) {
  const std::string name = encode(patterns);
  if (const std::lock_guard lock(mutex_); frozen_.contains(name)) {
    return frozen_.at(name);
  }
  ReadableFiles files = scan_readable(context_.workspace, patterns, git_.get(), context_.store.digests());
  WorkspaceView& view = files.view;
  view.variables = countable_variables(portable_variables(context_.workspace));
  for (const std::string& package : files.packages) {
    std::ranges::move(places_in(package), std::back_inserter(files.made));
  }
  Digest digest = content_of(*files.tree).digest;
  digest += Digest::of(encode(view.lazy) + encode(files.tracked) +
                       encode(transformed(files.made, &MadePlace::path)));
  const std::lock_guard lock(mutex_);
  return frozen_.try_emplace(name, Frozen{std::move(files), digest}).first->second;
}

void InputSources::freeze(const Graph& graph) {
  has_later_steps_ = graph.targets.size() > 1;
  std::map<std::string, const Target*> observed;
  for (const Target* target : graph.targets) {
    const Target& step = target->sweep ? target->sweep->trial : *target;
    has_later_steps_ = has_later_steps_ || target->sweep || step.each || step.retries > 0;
    if (!step.read_patterns.empty()) {
      observed.try_emplace(encode(step.read_patterns), &step);
    }
  }
  const std::vector<const Target*> steps =
      transformed(observed, [](const auto& entry) { return entry.second; });
  // Trouble is met again, and reported, when the target is described.
  parallel_for(steps.size(), 8,
               [&](size_t i) { unless_failed([&] { return &frozen(steps[i]->read_patterns); }); });
}

void InputSources::keep_frozen() {
  std::call_once(kept_, [this] {
    const std::lock_guard lock(mutex_);
    for (const auto& [patterns, frozen] : frozen_) {
      const Tree& tree = *frozen.files.tree;
      parallel_for(has_later_steps_ ? tree.size() : 0, 128, [&](size_t i) {
        if (tree[i].content.size > 0) {
          context_.store.put_copy(context_.workspace.on_disk(tree[i].path), tree[i].content.digest);
        }
      });
    }
  });
}

/// The answer is a digest of all that `read` returns.
template <class Read>
auto InputReader::record(Kind kind, const std::string& subject, const Read& read) {
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{kind, subject});
  auto found = read();
  recorded.answer = Digest::of(encode(found));
  return found;
}

InputReader::OwnFile InputReader::own_file(const std::string& path) {
  const Workspace& workspace = context_.workspace;
  const bool is_plain = workspace.tracked_at(path).empty();
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{is_plain ? Kind::Source : Kind::Tracked, path});
  LocalFile local{workspace.on_disk(path), {}, false};
  local.scan = sources_.recent_scan(local.path, afresh_,
                                    [&] { return scan_source(local.path, context_.store.digests()); });
  if (is_within(local.path, workspace.state_folder() + "/modules")) {
    refuse_lfs_pointers(local, path);
  }
  DataSources::Resolved resolved = context_.data.resolve(path, local.scan);
  if (resolved.content.kind == Content::Kind::None) {
    throw failure(resolved.has_absent_part
                      ? fmt::format("{} has no {}", workspace.tracked_at(path).at(0)->text(), printable(path))
                      : printable(local.path) + " is gone, or is a link to nothing");
  }
  recorded.answer = answer_for(resolved.content);
  if (!is_plain) {
    recorded.answer += Digest::of(encode(resolved.versions));
  }
  return {resolved.content, resolved.has_absent_part ? LocalFile{local.path} : std::move(local),
          std::move(resolved.versions)};
}

std::string InputReader::text(const std::string& path) {
  std::optional<std::string> text = WorkspaceReader(context_.workspace, reads_).text(path);
  return text ? std::move(*text) : throw failure("cannot read " + printable(path));
}

const ReadableFiles& InputReader::readable(const std::vector<SourcePattern>& patterns) {
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{Kind::Readable, encode(patterns)});
  const InputSources::Frozen& frozen = sources_.frozen(patterns);
  recorded.answer = frozen.digest;
  return frozen.files;
}

std::vector<Named<std::string>> InputReader::variables(const std::string& pattern) {
  return WorkspaceReader(context_.workspace, reads_).variables(pattern);
}

std::shared_ptr<const PinnedEnvironment> InputReader::environment(const std::vector<EnvironmentPart>& parts) {
  return record(Kind::Environment, encode(parts), [&] { return context_.environments.pin(parts); });
}

Result InputReader::registered(const std::string& reference) {
  return record(Kind::Registered, reference, [&] { return sources_.registered_(reference); });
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
