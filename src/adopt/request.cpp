#include "adopt/request.h"

#include <fmt/format.h>

#include "action/credentials.h"
#include "base/path.h"
#include "import/draft.h"
#include "os/fs/files.h"
#include "workspace/glob.h"

namespace mlbuild::adopt {
namespace {

std::string from_package(const std::string& path, const Workspace& workspace, const std::string& package) {
  const std::string relative = relative_path(path_below(path, workspace.root), package);
  return relative.empty() ? "." : relative;
}

/// A path is the whole word, or follows `=`, as in `--data=/mnt/x`. One outside the workspace joins `inputs`.
std::string script_word(const std::string& word, const Workspace& workspace,
                        const std::function<bool(const std::string&)>& is_shown, import::NamedValues& inputs,
                        Request& request) {
  const size_t equals = word.find("=/");
  const size_t start = word.starts_with('/') ? 0 : equals == std::string::npos ? equals : equals + 1;
  if (start == std::string::npos) {
    return shell_word(word);
  }
  const std::string lead = word.substr(0, start);
  const std::string path = normal_path(word.substr(start));
  if (is_within(path, workspace.root)) {
    return shell_word(lead + from_package(path, workspace, request.label.package) +
                      (word.ends_with('/') ? "/" : ""));
  }
  if (path == "/" || path == "/tmp" || is_within(path, "/dev") || is_within(path, "/proc") ||
      is_within(workspace.root, path) || is_shown(path)) {
    return shell_word(word);
  }
  // What is not there, or is empty, is a place to write to.
  if (const FileStatus status = status_of(path);
      !status.exists() || (status.is_folder() && list_folder(path).empty())) {
    return shell_word(word);
  }
  const std::string name = inputs.add(std::string(file_name(path)), Value::of_string(path));
  put_named(request.outside, {name, path, {}});
  return fmt::format("{}${{{{inputs.{}}}}}{}", lead.empty() ? "" : shell_word(lead), name,
                     word.ends_with('/') ? "/" : "");
}

/// The caller's PYTHONPATH, if it means the same in every checkout.
std::string python_path(const Workspace& workspace, const std::string& package) {
  const std::string given = workspace.variables.find("PYTHONPATH").value_or("");
  Strings folders;
  for (const std::string_view folder : split(given, ':')) {
    const std::string path = absolute_path(std::string(folder));
    if (!is_within(path, workspace.root)) {
      return {};
    }
    folders.push_back(from_package(path, workspace, package));
  }
  return join(folders, ":");
}

/// The caller's settings for the common libraries, which C code reads unseen. Paths and credentials are not
/// for a file that goes into git.
void copy_library_settings(const Variables& variables, std::vector<Named<std::string>>& env) {
  static const Strings libraries{"TORCH_*", "PYTORCH_*", "CUBLAS_*", "HYDRA_*",        "TF_*",
                                 "JAX_*",   "XLA_*",     "KERAS_*",  "TRANSFORMERS_*", "TOKENIZERS_*"};
  static const Strings others{"*TOKEN",  "*_TOKEN_*", "*KEY*",    "*SECRET*",
                              "*PASSW*", "TF_VAR_*",  "*VERSION", "*_ARCH_LIST"};
  for (const auto& [name, value] : variables.all()) {
    const auto matches = [&text = name](const std::string& pattern) { return name_matches(pattern, text); };
    if (std::ranges::any_of(libraries, matches) && std::ranges::none_of(others, matches) &&
        !is_credential(name, value) && !contains(value, "/") && !contains(value, "${{") &&
        printable(value) == value) {
      put_named(env, {name, value, {}});
    }
  }
}

}  // namespace

Request make_request(const Workspace& workspace, const std::string& name, const Strings& words,
                     const std::function<bool(const std::string&)>& is_shown) {
  Request request{.label = {workspace.current_package(), name}};
  for (const std::string& word : words) {
    if (contains(word, "${{")) {
      throw usage_error("the command holds `${{`, which a target would take for a placeholder",
                        "put that text in a file that the command reads");
    }
  }
  if (words.size() == 1 && !words[0].starts_with('/')) {
    request.script = replace_all(words[0], current_folder() + "/", "./");
  } else {
    import::NamedValues inputs;
    Strings written = transformed(words, [&](const std::string& word) {
      return script_word(word, workspace, is_shown, inputs, request);
    });
    // The shell would look for a bare name on PATH.
    if (words[0].starts_with('/') && !contains(written[0], "/") && !written[0].starts_with('$')) {
      written[0].insert(0, "./");
    }
    request.script = join(written, " ");
  }
  const std::string flat = replace_all(replace_all(request.script, "\n", " "), "\t", " ");
  if (trim(flat).empty()) {
    throw usage_error("the command is empty");
  }
  if (printable(flat) != flat) {
    throw usage_error("the command holds control characters, or bytes that are not UTF-8: " +
                      printable(flat));
  }
  if (const std::string path = python_path(workspace, request.label.package); !path.empty()) {
    request.env.push_back({"PYTHONPATH", path, {}});
  }
  copy_library_settings(workspace.variables, request.env);
  return request;
}

}  // namespace mlbuild::adopt
