#include "adopt/build_file.h"

#include <unistd.h>

#include "base/path.h"
#include "os/fs/optional_file.h"
#include "workspace/declarations/package_set.h"
#include "workspace/git/git.h"

namespace mlbuild::adopt {
namespace {

std::string build_file_of(const Workspace& workspace, const Label& label) {
  return join_path(join_path(workspace.root, label.package), "BUILD.toml");
}

std::string make_if_absent() {
  if (!Workspace::find_top().empty()) {
    return {};
  }
  const std::string path =
      join_path(find_work_tree(current_folder()).value_or(current_folder()), "workspace.toml");
  write_all(open_file(path, O_WRONLY | O_CREAT | O_EXCL), kNewWorkspaceText, path);
  return path;
}

}  // namespace

AdoptingWorkspace::AdoptingWorkspace() : made_(make_if_absent()), workspace_(Workspace::find()) {
  if (!is_within(current_folder(), workspace_.root)) {
    throw usage_error("this folder is outside the workspace's root, " + printable(workspace_.root));
  }
  if (!made_.empty()) {
    made_state_folder_ = mkdir(workspace_.state_folder().c_str(), ACCESSPERMS) == 0;
    write_file(workspace_.provisional_mark(), "");
  }
}

AdoptingWorkspace::~AdoptingWorkspace() {
  if (made_.empty() || unlink(workspace_.provisional_mark().c_str()) != 0 ||
      try_read_file(made_) != kNewWorkspaceText) {
    return;
  }
  remove_tree(made_);
  if (made_state_folder_) {
    remove_tree(workspace_.state_folder());
  }
}

void AdoptingWorkspace::keep() const {
  unlink(workspace_.provisional_mark().c_str());
}

void require_room(const Workspace& workspace, const Label& label) {
  constexpr size_t kLongestName = 200;
  if (!is_name(label.name) || label.name == "all" || label.name == "rules" ||
      label.name.size() > kLongestName) {
    throw usage_error(quote(label.name) + " cannot be a target's name",
                      "a name has letters, digits, - and _, and is neither `all` nor `rules`");
  }
  const std::string path = build_file_of(workspace, label);
  const std::optional<std::string> text = read_if_present(path);
  if (!text) {
    return;
  }
  if (contains(*text, std::string(1, '\0'))) {
    throw usage_error(printable(path) + " is in UTF-16; save it as UTF-8 to add to it");
  }
  if (access(path.c_str(), W_OK) != 0) {
    throw system_failure("write", path);
  }
  PackageSet packages(workspace, {});
  for (const DeclaredTarget* declared : packages.match({Pattern::Scope::Package, {label.package, "all"}})) {
    if (declared->target.label.declared_name() == label.name) {
      throw declaration_error(declared->target.location, label.text() + " exists already",
                              "choose another name, or delete that table first");
    }
  }
}

AppendedTarget::AppendedTarget(const Workspace& workspace, const Label& label, const std::string& toml)
    : path_(build_file_of(workspace, label)) {
  require_room(workspace, label);
  const std::optional<std::string> before = read_if_present(path_);
  const std::string text = before.value_or("");
  const std::string gap = text.empty() ? "" : text.ends_with('\n') ? "\n" : "\n\n";
  added_ = replace_all(gap + toml, "\n", contains(text, "\r\n") ? "\r\n" : "\n");
  const Descriptor file = open_file(path_, O_WRONLY | O_CREAT | O_APPEND);
  try {
    write_all(file, added_, path_);
  } catch (const Error&) {
    std::ignore = ftruncate(file.get(), static_cast<off_t>(text.size()));
    throw;
  }
  made_file_ = !before;
}

/// The user may have edited the file since, so only text that is still at its end is taken out.
AppendedTarget::~AppendedTarget() {
  const std::string text = added_.empty() ? "" : try_read_file(path_).value_or("");
  if (added_.empty() || !text.ends_with(added_)) {
    return;
  }
  if (made_file_ && text == added_) {
    remove_tree(path_);
  } else {
    std::ignore = truncate(path_.c_str(), static_cast<off_t>(text.size() - added_.size()));
  }
}

}  // namespace mlbuild::adopt
