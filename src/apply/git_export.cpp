#include "apply/git_export.h"

#include <fmt/format.h>

#include <set>

#include "action/credentials.h"
#include "base/units.h"
#include "os/process/program.h"
#include "workspace/git/git.h"

namespace mlbuild::apply {
namespace {

/// Tells which versions of files may be published.
class PublishableFiles {
 public:
  PublishableFiles(const Workspace& workspace, FileVersions& versions)
      : versions_(versions),
        top_(find_work_tree(workspace.root).value_or(workspace.root)),
        secrets_(credential_variables(workspace.variables.all())) {}

  const std::string& top() const { return top_; }

  /// Why it may not; empty if it may.
  std::string objection(const std::string& path, const PlannedFile& file) {
    if (!is_within(path, top_) || find_work_tree(std::string(parent_path(path))).value_or(top_) != top_) {
      return "it is in another repository";
    }
    const std::string name(path_below(path, top_));
    if (git_.ignores(name, false)) {
      return "git ignores it";
    }
    if (!file.content.is_file()) {
      return {};
    }
    if (file.content.size > kMiB) {
      return git_.tracks(name, false) ? "" : "it is large, and git does not track it";
    }
    const std::string text = read_file(file.copy);
    Secrets held = may_assign_credentials(name) ? credentials_in_file(name, text) : Secrets();
    constexpr size_t kShortestSecret = 8;
    std::ranges::copy_if(secrets_, std::back_inserter(held), [&](const Named<std::string>& secret) {
      return secret.value.size() >= kShortestSecret && contains(text, secret.value);
    });
    // A command or a URL may have one under no name.
    if (Masker masker; !file.is_read) {
      masker.text(text);
      std::ranges::move(masker.found, std::back_inserter(held));
    }
    if (held.empty() && !names_credentials_file(name)) {
      return {};
    }
    const std::optional<Content> committed = versions_.committed(path, "HEAD");
    const std::string published = committed ? read_file(versions_.find_copy(path, *committed)) : "";
    std::erase_if(held, [&](const Named<std::string>& secret) { return contains(published, secret.value); });
    if (!held.empty()) {
      return "it holds a credential";
    }
    return names_credentials_file(name) && published != text ? "it is named as files of credentials are" : "";
  }

 private:
  FileVersions& versions_;
  std::string top_;
  Secrets secrets_;
  GitIgnore git_{top_};
};

std::string left_out_text(const std::string& path, const std::string& objection) {
  return fmt::format("{} is left out, as {}", shown_path(path), objection);
}

/// Runs git at a repository's top, with an index of its own.
class PrivateIndex {
 public:
  PrivateIndex(std::string top, std::string index) : top_(std::move(top)), index_(std::move(index)) {}

  std::string git(const Strings& command, std::string input = {}) const {
    Invocation invocation{{"git", "-C", top_, "-c", "core.fsmonitor=", "-c", "core.splitIndex=false"},
                          {"GIT_INDEX_FILE=" + index_},
                          std::move(input)};
    invocation.words.insert(invocation.words.end(), command.begin(), command.end());
    const std::string output = output_of(std::move(invocation), "git " + command[0] + " failed");
    return output.ends_with('\n') ? output.substr(0, output.size() - 1) : output;
  }

 private:
  std::string top_;
  std::string index_;
};

/// One side of a patch.
struct PatchSide {
  std::string commit;
  Plan plan;

  PatchSide(RunNumber run, Lineage& lineage, const Workspace& workspace, FileVersions& versions)
      : commit(lineage.summary(run).record.git.commit),
        plan(plan_for(run, lineage, workspace, versions, deleted_since(commit, workspace.root))) {}

  /// A file that the run did not read may have been there all the same, as it is in the run's commit.
  PlannedFile version_of(const std::string& path, FileVersions& versions) const {
    if (const auto planned = plan.files.find(path); planned != plan.files.end()) {
      return planned->second.content.is_file() ? planned->second : PlannedFile();
    }
    const std::optional<Content> content = versions.committed(path, commit);
    return content
               ? PlannedFile{.content = *content, .copy = versions.find_copy(path, *content), .is_read = true}
               : PlannedFile();
  }
};

void put_version(const PlannedFile& file, const std::string& path) {
  if (file.content.is_file()) {
    make_folders(std::string(parent_path(path)));
    copy_file(file.copy, path, file.content.kind == Content::Kind::Executable ? S_IRWXU : S_IRUSR);
  }
}

/// The user's settings could change the patch's form, or its line ends.
std::string diff_of_folders(const std::string& scratch) {
  const Completion diff =
      run_program({{"git", "-C", scratch, "diff", "--no-index", "--no-prefix", "--no-renames",
                    "--no-ext-diff", "--binary", "a", "b"},
                   {"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0",
                    "GIT_DIR=/dev/null", "GIT_DIFF_OPTS=", "HOME=" + scratch, "XDG_CONFIG_HOME=" + scratch}});
  if (diff.status > 1 || (diff.status == 1 && diff.out.empty())) {
    throw failure("git could not write the patch: " + diff.error_output());
  }
  return diff.out;
}

}  // namespace

void require_new_branch(const Workspace& workspace, const std::string& branch) {
  if (!git_answer(workspace.root, {"rev-parse", "--git-dir"})) {
    throw usage_error("--branch needs git, and a repository around the workspace");
  }
  const std::string reference = "refs/heads/" + branch;
  if (branch.starts_with('-') || branch == "HEAD" ||
      !git_answer(workspace.root, {"check-ref-format", reference})) {
    throw usage_error(quote(branch) + " cannot name a branch");
  }
  if (git_answer(workspace.root, {"show-ref", "--verify", reference}) ||
      git_answer(workspace.root, {"symbolic-ref", "HEAD"}) == reference + "\n") {
    throw usage_error(fmt::format("the branch {} exists already", printable(branch)), "choose another name");
  }
}

GitExport commit_on_branch(const Plan& plan, const std::string& branch, const std::string& message,
                           const Workspace& workspace, FileVersions& versions) {
  PublishableFiles publishable(workspace, versions);
  const PrivateIndex index(publishable.top(), versions.store().scratch_path());
  const std::string head(trim(git_answer(publishable.top(), {"rev-parse", "--verify", "HEAD"}).value_or("")));
  index.git({"read-tree", head.empty() ? "--empty" : head});
  const std::string base = index.git({"write-tree"});

  GitExport made;
  std::string entries;
  std::string unchanged;
  for (const auto& [path, file] : plan.files) {
    if (file.content.is_folder()) {
      continue;
    }
    if (const std::string objection = publishable.objection(path, file); !objection.empty()) {
      if (file.content.is_file()) {
        made.left_out.push_back(left_out_text(path, objection));
      }
      continue;
    }
    const std::string name(path_below(path, publishable.top()));
    if (file.copy == path && versions.present(path) == file.content) {
      unchanged += name + '\0';
      continue;
    }
    const char* mode = file.content.kind == Content::Kind::Executable ? "100755" : "100644";
    entries +=
        file.content.is_file()
            ? fmt::format("{} {}", mode, index.git({"hash-object", "-w", "--path", name, "--", file.copy}))
            : "0 " + std::string(base.size(), '0');
    entries += "\t" + name + '\0';
  }
  index.git({"update-index", "-z", "--index-info"}, entries);
  index.git({"update-index", "--add", "--replace", "-z", "--stdin"}, unchanged);
  const std::string tree = index.git({"write-tree"});
  made.text = index.git(
      head.empty() ? Strings{"commit-tree", tree} : Strings{"commit-tree", tree, "-p", head}, message);
  index.git({"update-ref", "-m", "mlbuild apply", "refs/heads/" + branch, made.text, ""});
  const std::string names = index.git({"diff-tree", "-r", "-z", "--name-only", base, tree});
  made.files = transformed(split(names, '\0'), [](std::string_view name) { return std::string(name); });
  return made;
}

GitExport patch_between(RunNumber before, RunNumber after, Lineage& lineage, const Workspace& workspace,
                        FileVersions& versions) {
  const PatchSide old_side(before, lineage, workspace, versions);
  const PatchSide new_side(after, lineage, workspace, versions);
  GitExport made;
  std::set<std::string> paths;
  for (const auto& [side, other] : {std::pair(&old_side, &new_side), {&new_side, &old_side}}) {
    for (const auto& [path, file] : side->plan.files) {
      if ((file.is_read || other->plan.files.contains(path)) && !other->plan.lost.contains(path)) {
        paths.insert(path);
      }
    }
    for (const std::string& obstacle : side->plan.obstacles) {
      if (!contains(other->plan.obstacles, obstacle)) {
        made.left_out.push_back(obstacle);
      }
    }
  }

  PublishableFiles publishable(workspace, versions);
  const std::string scratch = versions.store().scratch_path();
  make_folders(scratch + "/a");
  make_folders(scratch + "/b");
  chmod(scratch.c_str(), S_IRWXU);
  for (const std::string& path : paths) {
    const PlannedFile old_file = old_side.version_of(path, versions);
    const PlannedFile new_file = new_side.version_of(path, versions);
    if (old_file.content == new_file.content) {
      continue;
    }
    std::string objection = publishable.objection(path, old_file);
    objection = objection.empty() ? publishable.objection(path, new_file) : objection;
    if (!objection.empty()) {
      made.left_out.push_back(left_out_text(path, objection));
      continue;
    }
    put_version(old_file, join_path(scratch + "/a", path_below(path, publishable.top())));
    put_version(new_file, join_path(scratch + "/b", path_below(path, publishable.top())));
  }
  made.text = diff_of_folders(scratch);
  return made;
}

}  // namespace mlbuild::apply
