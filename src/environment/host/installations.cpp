#include "environment/host/installations.h"

#include <algorithm>
#include <functional>

#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

std::string prefix_of(std::string_view program) {
  return std::string(parent_path(parent_path(program)));
}

/// The folder that pyvenv.cfg names as the one with the base's programs.
std::string home_of(const std::string& venv) {
  const std::string settings = try_read_file(join_path(venv, "pyvenv.cfg")).value_or("");
  for (const std::string_view line : split(settings, '\n')) {
    if (const size_t equals = line.find('='); equals != line.npos && trim(line.substr(0, equals)) == "home") {
      return normal_path(trim(line.substr(equals + 1)));
    }
  }
  return {};
}

/// A prefix that other software shares, such as /usr or ~/.local, cannot be named from its top.
bool is_python_of_its_own(const std::string& prefix) {
  if (prefix.size() <= 1 || prefix == "/usr" || prefix == "/usr/local" || file_name(prefix) == ".local") {
    return false;
  }
  const std::string program = real_path(join_path(prefix, "bin/python3"));
  return !program.empty() &&
         status_of(join_path(prefix, "lib/" + std::string(file_name(program)) + "/os.py")).exists();
}

}  // namespace

std::string_view role_of(std::string_view name) {
  return name.starts_with('<') ? name.substr(0, name.find('>') + 1) : std::string_view();
}

Installations::Installations(std::vector<Installation> all) : all_(std::move(all)), spellings_(all_) {
  for (const Installation& each : all_) {
    const Installation real{each.role, real_path(each.top)};
    if (!real.top.empty() && std::ranges::count(spellings_, real) == 0) {
      spellings_.push_back(real);
    }
  }
  std::ranges::stable_sort(spellings_, std::greater(),
                           [](const Installation& each) { return each.top.size(); });
}

Installations Installations::find(const Strings& search_path, const std::string& uv_venv,
                                  const std::string& workspace_top) {
  std::string venv;
  std::string python;
  for (const std::string& folder : search_path) {
    const std::string prefix(parent_path(folder));
    if (venv.empty() && file_name(folder) == "bin" && status_of(join_path(prefix, "pyvenv.cfg")).exists()) {
      venv = prefix;
    }
    if (const std::string program = python.empty() ? join_path(folder, "python3") : "";
        status_of(program).is_executable()) {
      python = program;
    }
  }
  std::vector<Installation> all;
  venv = venv.empty() ? uv_venv : venv;
  if (!venv.empty()) {
    all.push_back({std::string(kVenvRole), venv});
    python = join_path(venv, "bin/python");
  }
  if (!uv_venv.empty() && real_path(uv_venv) != real_path(venv)) {
    all.push_back({"<uv venv>", uv_venv});
  }
  const std::string home = venv.empty() ? python : join_path(home_of(venv), "python");
  const std::string real = prefix_of(real_path(python));
  // A venv's python may be a copy.
  const std::string base = real == real_path(venv) ? real_path(prefix_of(home)) : real;
  if (is_python_of_its_own(base)) {
    all.push_back({"<python>", real_path(prefix_of(home)) == base ? prefix_of(home) : base});
  }
  if (!all.empty() && workspace_top.size() > 1) {
    all.push_back({std::string(kWorkspaceRole), workspace_top});
  }
  return Installations(std::move(all));
}

std::vector<Installation> Installations::recorded_in(const ObservedInputs& inputs) {
  std::vector<Installation> recorded;
  for (const ObservedInput& input : inputs) {
    if (input.kind == ObservedInput::Kind::Variable && !role_of(input.name).empty()) {
      recorded.push_back({input.name, input.detail});
    }
  }
  return recorded;
}

ObservedInput Installations::record(const Installation& installation) {
  return {ObservedInput::Kind::Variable, installation.role, installation.top, {}};
}

ObservedInput Installations::pin(const Installation& installation) {
  return {ObservedInput::Kind::Anchor, installation.role, installation.top, Digest::of(installation.top)};
}

std::string Installations::top_of(std::string_view role) const {
  const auto found = std::ranges::find(all_, role, &Installation::role);
  return found == all_.end() ? "" : found->top;
}

std::string Installations::name(const std::string& path) const {
  for (const Installation& each : spellings_) {
    if (each.role != kWorkspaceRole && is_within(path, each.top)) {
      return each.role + path.substr(each.top.size());
    }
  }
  return path;
}

std::string Installations::path(std::string_view name) const {
  const std::string top = top_of(role_of(name));
  return top.empty() ? "" : top + std::string(name.substr(role_of(name).size()));
}

}  // namespace mlbuild
