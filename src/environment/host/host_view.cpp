#include "environment/host/host_view.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

constexpr std::array kSystemFolders{"/bin", "/etc", "/gnu",  "/lib",  "/lib32", "/lib64", "/libx32",
                                    "/nix", "/opt", "/sbin", "/snap", "/sys",   "/usr"};

/// How far to follow links and `#!` lines from one installation to the next.
constexpr int kDeepest = 4;

bool has(const std::string& folder, std::string_view name) {
  return status_of(join_path(folder, name)).exists();
}

/// Whether the folder holds one tool or environment and nothing else: a venv, conda, or pyenv and its kin.
bool is_self_contained(const std::string& prefix) {
  return has(prefix, "pyvenv.cfg") || has(prefix, "conda-meta") || has(prefix, "shims");
}

std::string find_pyenv_version(std::string folder, const Variables& variables) {
  if (const std::optional<std::string> chosen = variables.find("PYENV_VERSION")) {
    return *chosen;
  }
  for (; folder != "/"; folder = std::string(parent_path(folder))) {
    if (const std::optional<std::string> text = try_read_file(join_path(folder, ".python-version"))) {
      Strings versions;
      for (const std::string_view line : split(*text, '\n')) {
        if (!trim(line).empty() && !line.starts_with('#')) {
          versions.emplace_back(trim(line));
        }
      }
      return join(versions, ":");
    }
  }
  return {};
}

}  // namespace

std::string script_interpreter(const std::string& path) {
  std::array<char, 256> bytes{};
  const ssize_t size = read(try_open(path, O_RDONLY | O_NONBLOCK).get(), bytes.data(), bytes.size() - 1);
  const std::string_view start = size > 0 ? bytes.data() : "";
  if (!start.starts_with("#!")) {
    return {};
  }
  const std::string_view line = trim(start.substr(2, start.find('\n') - 2));
  return std::string(line.substr(0, line.find_first_of(" \t")));
}

HostView::HostView(std::string workspace_top, const std::string& store, const Variables& variables,
                   std::string uv_project)
    : workspace_top_(std::move(workspace_top)),
      home_(real_path(variables.find("HOME").value_or("/"))),
      uv_project_(std::move(uv_project)) {
  for (const char* folder : kSystemFolders) {
    if (link_status_of(folder).exists()) {
      folders_.push_back({folder, true});
    }
  }
  for (const std::string& folder : {home_, workspace_top_, real_path(store)}) {
    if (folder.size() > 1 && shows(folder) && parent_path(folder) != "/") {
      folders_.push_back({folder, false});
    }
    guarded_.push_back(folder);
  }
  guarded_.insert(guarded_.end(), {"/tmp", "/home", "/var", "/run", "/proc", "/dev"});

  const std::string path = variables.find("PATH").value_or("") + ":/usr/bin:/bin";
  for (const std::string_view entry : split(path, ':')) {
    const std::string folder = absolute_path(std::string(entry));
    if (entry == "." || contains(search_path_, folder) || (!shows(folder) && !may_show(folder))) {
      continue;
    }
    search_path_.push_back(folder);
    show_installation(folder, 0);
    if (folder.ends_with("pyenv/shims")) {
      pyenv_version_ = find_pyenv_version(workspace_top_, variables);
    }
  }
  show_uv_venv(variables);
  installations_ = Installations::find(search_path_, uv_venv_, workspace_top_);
  show_linked_metadata();
  // Steps do not get this variable unless they ask for it, and then it must lead somewhere.
  const std::string libraries = variables.find("LD_LIBRARY_PATH").value_or("");
  const std::string further = libraries + ":" + variables.find(kVolumesVariable).value_or("");
  for (const std::string_view entry : split(further, ':')) {
    if (const std::string folder = normal_path(entry);
        folder.starts_with('/') && !is_within(real_path(folder), workspace_top_)) {
      show(folder);
    }
  }
  std::ranges::sort(folders_, {}, &HostFolder::path);
}

bool HostView::shows(std::string_view path) const {
  const HostFolder* nearest = nullptr;
  for (const HostFolder& folder : folders_) {
    if (is_within(path, folder.path) && (nearest == nullptr || folder.path.size() > nearest->path.size())) {
      nearest = &folder;
    }
  }
  return nearest != nullptr && nearest->shown;
}

bool HostView::may_show(const std::string& folder) const {
  const std::string real = real_path(folder);
  return !real.empty() &&
         std::ranges::none_of(guarded_, [&](const std::string& guarded) { return is_within(guarded, real); });
}

void HostView::show(const std::string& folder) {
  if (!status_of(folder).is_folder() || !may_show(folder)) {
    return;
  }
  for (const std::string& path : {real_path(folder), folder}) {
    if (!shows(path)) {
      std::erase_if(folders_,
                    [&](const HostFolder& inner) { return inner.shown && is_within(inner.path, path); });
      folders_.push_back({path, true});
    }
  }
}

void HostView::show_installation(const std::string& bin, int depth) {
  if (depth > kDeepest || contains(followed_, bin) ||
      contains(Strings{"/usr/bin", "/usr/sbin", "/bin", "/sbin"}, bin)) {
    return;
  }
  followed_.push_back(bin);
  const std::string prefix(parent_path(bin));
  const bool has_prefix =
      contains(Strings{"bin", "sbin", "shims", "condabin", "libexec"}, file_name(bin)) && may_show(prefix);
  const bool self_contained = has_prefix && is_self_contained(prefix);
  const bool was_shown = shows(bin);
  if (self_contained) {
    show(prefix);
  } else if (has_prefix && !was_shown) {
    for (const std::string_view part : {"lib", "lib64", "libexec", "include", "etc", "share"}) {
      // ~/.local/share is where a desktop keeps the user's own data.
      if (part != "share" || file_name(prefix) != ".local") {
        show(join_path(prefix, part));
      }
    }
  }
  show(bin);
  if (shows(bin) && !has(prefix, "conda-meta")) {
    follow_programs(bin, !was_shown && !self_contained, depth);
  }
  if (const std::string real = real_path(bin); !real.empty()) {
    show_installation(real, depth + 1);
  }
}

/// A program may be a link into another installation, as a venv's python is, or a script for one.
void HostView::follow_programs(const std::string& bin, bool read_scripts, int depth) {
  const Descriptor folder = try_open(bin, O_RDONLY | O_DIRECTORY);
  if (!folder) {
    return;
  }
  for (const FolderEntry& entry : list_folder(folder, bin)) {
    const std::string program = join_path(bin, entry.name);
    std::string next;
    if (entry.type == FolderEntry::Type::Link) {
      next = read_link(program);
      next = path_from(bin, next);
    } else if (entry.type == FolderEntry::Type::File && read_scripts) {
      next = script_interpreter(program);
    }
    if (next.starts_with('/') && !shows(next) && status_of(next).is_executable()) {
      show_installation(std::string(parent_path(normal_path(next))), depth + 1);
    }
  }
}

void HostView::show_uv_venv(const Variables& variables) {
  has_uv_ = std::ranges::any_of(search_path_, [](const std::string& folder) { return has(folder, "uv"); });
  const std::string place = variables.find("UV_PROJECT_ENVIRONMENT").value_or(".venv");
  const std::string venv = path_from(uv_project_, place);
  if (has(uv_project_, "pyproject.toml") && has(venv, "pyvenv.cfg") && may_show(venv) && has_uv()) {
    uv_venv_ = venv;
    show_installation(join_path(venv, "bin"), 0);
  }
}

/// `setup.py develop` leaves a distribution's metadata beside its code, and an egg-link to that folder.
void HostView::show_linked_metadata() {
  const std::string venv = installations_.top_of(kVenvRole);
  const std::string top = venv.empty() ? installations_.top_of("<python>") : venv;
  const std::string python = real_path(join_path(top, "bin/python3"));
  const std::string packages = join_path(top, "lib/" + std::string(file_name(python)) + "/site-packages");
  if (top.empty() || !has(packages, "easy-install.pth")) {
    return;
  }
  for (const FolderEntry& entry : list_folder(packages)) {
    if (!entry.name.ends_with(".egg-link")) {
      continue;
    }
    const std::string text = try_read_file(join_path(packages, entry.name)).value_or("");
    const std::string project = normal_path(trim(std::string_view(text).substr(0, text.find('\n'))));
    if (is_within(project, workspace_top_)) {
      show(join_path(project,
                     replace_all(entry.name.substr(0, entry.name.rfind('.')), "-", "_") + ".egg-info"));
    }
  }
}

Variables::Map HostView::step_variables() const {
  Variables::Map variables;
  if (!pyenv_version_.empty()) {
    variables["PYENV_VERSION"] = pyenv_version_;
  }
  if (!uv_venv_.empty()) {
    variables["UV_PROJECT_ENVIRONMENT"] = uv_venv_;
    variables["UV_NO_SYNC"] = "1";
    // For a step that does not have pyproject.toml among its sources.
    variables["UV_PYTHON"] = join_path(uv_venv_, "bin/python");
  }
  return variables;
}

}  // namespace mlbuild
