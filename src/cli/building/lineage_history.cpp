#include "cli/building/lineage_history.h"

#include <array>

#include "base/clock.h"
#include "base/path.h"
#include "store/file_digests.h"
#include "team/team_record.h"

namespace mlbuild::cli {
namespace {

/// Earlier than any read of a workspace's file.
const int64_t process_started_ns = unix_nanoseconds();

int64_t build_began_ns(const Workspace& workspace) {
  return recall(workspace.frozen, FrozenReads::Kind::Time, "", [] { return process_started_ns; });
}

bool is_program(std::string_view path, const Content& content) {
  static constexpr std::array kEndings{".py", ".ipynb", ".pyx", ".sh", ".bash", ".R",  ".r",   ".Rmd",
                                       ".jl", ".lua",   ".pl",  ".rb", ".js",   ".ts", ".sql", ".awk",
                                       ".c",  ".cc",    ".cpp", ".cu", ".h",    ".rs", ".go",  ".java"};
  // Some filesystems mark every file as executable.
  return contains(file_name(path), ".")
             ? std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); })
             : content.kind == Content::Kind::Executable;
}

/// Compares the files of a run with one commit. Paths are from the root.
class CommitComparison {
 public:
  CommitComparison(const Workspace& workspace, GitSnapshot& git) : workspace_(workspace), git_(git) {}

  bool has_declaration(const Target& target) {
    return std::ranges::all_of(target.reads,
                               [&](const RecordedRead& read) {
                                 return read.kind != RecordedRead::Kind::Text ||
                                        has(read.subject, read.answer);
                               }) &&
           std::ranges::all_of(target.environment_parts, [&](const EnvironmentPart& part) {
             const bool is_path = part.kind != EnvironmentPart::Kind::Image &&
                                  part.kind != EnvironmentPart::Kind::Curated &&
                                  part.kind != EnvironmentPart::Kind::ImageFile;
             return !is_path || !module_of(part.text).empty() || git_.tracks(workspace_.on_disk(part.text));
           });
  }

  /// `tree` is that of a folder.
  bool has_code(const UsedInput& file, const Tree* tree) {
    if (file.is_excerpt) {
      return has(file.origin, std::nullopt);
    }
    if (tree == nullptr) {
      return has_file(file.origin, file.content, file.is_source());
    }
    return std::ranges::all_of(*tree, [&](const TreeEntry& entry) {
      return !entry.content.is_file() || (!file.is_source() && !is_program(entry.path, entry.content)) ||
             has_file(join_path(file.origin, entry.path), entry.content, file.is_source());
    });
  }

 private:
  /// Data that git does not track is usual, and has its digest in the lineage.
  bool has_file(const std::string& path, const Content& content, bool is_source) {
    const bool is_code = content.is_file() && is_program(path, content);
    return (!is_source && !is_code) || has(path, content.digest) || (!is_code && is_named_data(path));
  }

  /// Whether the commit names the file as data: by `data add`, or by a link out of the workspace.
  bool is_named_data(const std::string& path) {
    const std::vector<const TrackedPath*> tracked = workspace_.tracked_at(path);
    if (tracked.size() == 1 && is_within(path, tracked[0]->path)) {
      return git_.tracks(join_path(workspace_.top, tracking_file(tracked[0]->path)));
    }
    const std::string full = workspace_.on_disk(path);
    const std::string real = real_path(full);
    return git_.tracks(full) && !real.empty() && !is_within(real, workspace_.root);
  }

  /// Without `bytes`, the file counts as it is now.
  bool has(const std::string& path, std::optional<Digest> bytes) {
    // A module's code is committed in its own repository, and the lock file says where.
    if (!module_of(path).empty()) {
      return git_.tracks(workspace_.lock_file());
    }
    const std::string full = normal_path(workspace_.on_disk(path));
    const FileStatus status = status_of(full);
    if (!bytes) {
      bytes = Digest::of(try_read_file(full).value_or(""));
    }
    return git_.has_committed(full, *bytes,
                              status.exists() && has_stable_status(status, build_began_ns(workspace_)));
  }

  const Workspace& workspace_;
  GitSnapshot& git_;
};

}  // namespace

void LineageHistory::begin(BuildStart start) {
  start.team = team::name_to_queue_for(workspace_);
  recorder_.emplace(workspace_.lineage_file(), std::move(start));
}

GitSnapshot LineageHistory::snapshot_git() const {
  if (!workspace_.frozen) {
    return GitSnapshot(workspace_.top);
  }
  build_began_ns(workspace_);
  return GitSnapshot(recall(workspace_.frozen, FrozenReads::Kind::GitCheckout, "",
                            [&] { return GitSnapshot(workspace_.top).checkout(); }));
}

GitState LineageHistory::git_state(const Target& target, const Job& job) {
  const std::lock_guard lock(git_mutex_);
  GitState state = repository_state();
  if (state.state != "clean") {
    return state;
  }
  CommitComparison comparison(workspace_, git_.get());
  bool is_committed = comparison.has_declaration(target);
  for (size_t i = 0; is_committed && i < job.action.files.size(); ++i) {
    const UsedInput& file = job.action.files[i];
    const auto is_its_text = [&](const RecordedRead& read) {
      return read.kind == RecordedRead::Kind::Text && read.subject == file.origin;
    };
    // The file behind an excerpt may have been edited since, but the declaration has its digest.
    const bool is_compared = file.is_excerpt && std::ranges::any_of(target.reads, is_its_text);
    if (!is_compared && file.producer.empty() && !file.is_from_hub() && !file.is_from_bucket()) {
      is_committed = comparison.has_code(file, job.local.at(i).scan.tree.get());
    }
  }
  state.state = is_committed ? "clean" : "dirty";
  return state;
}

bool LineageHistory::commit_has(const std::vector<UsedInput>& sources) {
  const std::lock_guard lock(git_mutex_);
  CommitComparison comparison(workspace_, git_.get());
  return std::ranges::all_of(sources,
                             [&](const UsedInput& file) { return comparison.has_code(file, nullptr); });
}

}  // namespace mlbuild::cli
