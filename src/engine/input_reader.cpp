#include "engine/input_reader.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "engine/readable_files.h"
#include "workspace/glob.h"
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

Digest answer_for(const Content& content) {
  Digest answer = content.digest;
  return answer += {0, static_cast<uint64_t>(content.kind)};
}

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

std::shared_ptr<const Tree> InputReader::readable(const std::vector<SourcePattern>& patterns) {
  RecordedRead& recorded = reads_.emplace_back(RecordedRead{Kind::Readable, encode(patterns)});
  const Scan scan = sources_.recent_scan("may_read " + recorded.subject, afresh_, [&] {
    const auto tree =
        scan_readable(context_.workspace, patterns, sources_.git_.get(), context_.store.digests()).tree;
    return Scan{content_of(*tree), tree};
  });
  recorded.answer = scan.content.digest;
  return scan.tree;
}

std::vector<Named<std::string>> InputReader::variables(const std::string& pattern) {
  return record(Kind::Variables, pattern, [&] {
    std::vector<Named<std::string>> matches;
    for (const auto& [name, value] : context_.workspace.variables.all()) {
      if (name_matches(pattern, name)) {
        matches.push_back({name, value, {}});
      }
    }
    return matches;
  });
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
