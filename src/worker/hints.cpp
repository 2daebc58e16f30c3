#include "worker/hints.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/path.h"
#include "base/units.h"
#include "worker/network_use.h"
#include "worker/step_view.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

constexpr size_t kMostFilesNamed = 4;

/// Libraries ask for these all the time, and a step does better without them.
bool is_about_the_session(std::string_view name) {
  static const Strings patterns{"*COLOR*",      "*TERM*",  "*DISPLAY",  "COLUMNS",  "LINES",    "*EDITOR",
                                "*PAGER",       "XDG_*",   "LC_*",      "LANGUAGE", "CONDA*",   "MAMBA*",
                                "VIRTUAL_ENV*", "PYENV*",  "PYTHON*",   "SSH_*",    "SSL_*",    "*_BUNDLE",
                                "*_PROXY",      "*_proxy", "PWD",       "HOSTNAME", "USERNAME", "CI",
                                "GITHUB_*",     "SLURM_*", "MLBUILD_*", "LD_*",     "*_HOME",   "*_PATH",
                                "TMP",          "TEMP",    "JPY_*",     "VSCODE_*", "HF_HUB_*"};
  const bool is_about_data = contains(name, "DATA") && !name.starts_with("XDG_");
  return !is_about_data && std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return name_matches(pattern, name);
  });
}

class HintBuilder {
 public:
  explicit HintBuilder(const EndedStep& scene) : scene_(scene) {}

  Strings run() {
    add(debugger());
    if (!scene_.failed) {
      return std::move(hints_);
    }
    for (const std::string& path : action_.readable ? Strings() : wanted_paths()) {
      add(is_within(path, work_tree_) ? undeclared_file(std::string(path_below(path, work_tree_)))
                                      : hidden_file(path));
      if (hints_.size() == kMostFilesNamed) {
        break;
      }
    }
    explain_failure();
    return std::move(hints_);
  }

 private:
  std::string debugger() const {
    if (!said("(Pdb) ") && !said("ipdb> ") && !said("BdbQuit")) {
      return {};
    }
    const std::string target = names_share(label()) ? "LABEL" : shell_word(label());
    return "it reached a breakpoint, and a build has no terminal; " +
           (job_.is_discovery ? "remove that, add the target, and debug it in `mlbuild shell LABEL`"
                              : "debug it in `mlbuild shell " + target + "`");
  }

  /// Names what the caller has set, and the step asked for in vain.
  std::string dropped_variables() const {
    Strings names;
    for (const Access& access : trace_) {
      if (access.kind == Access::Kind::Variable && !access.in_workspace) {
        names.push_back(access.detail);
      }
    }
    constexpr std::string_view kUnbound = ": unbound variable";
    if (const size_t end = scene_.log_tail.rfind(kUnbound); end != std::string_view::npos) {
      const size_t start = scene_.log_tail.rfind(' ', end) + 1;
      names.emplace_back(scene_.log_tail.substr(start, end - start));
    }
    std::erase_if(names, [&](const std::string& name) {
      return is_about_the_session(name) || !scene_.attempt.variables.find(name);
    });
    if (names.empty()) {
      return {};
    }
    sort_unique(names);
    if (job_.is_remote) {
      return fmt::format(
          "it asked for {}, which a step does not get; in {}, pass_env or secrets passes on your shell's "
          "value, and env gives any other",
          printable(join(names, " and ")), label());
    }
    std::map<std::string, Strings> by_key;
    for (const std::string& name : names) {
      const bool is_secret = is_credential(name, *scene_.attempt.variables.find(name));
      by_key[is_secret ? "secrets" : "pass_env"].push_back(quote(name));
    }
    Strings lines;
    for (const auto& [key, quoted] : by_key) {
      lines.push_back(fmt::format("{} = [{}]", key, join(quoted, ", ")));
    }
    return fmt::format("it asked for {}, which your shell sets and a step does not get; add to {}: {}",
                       printable(join(names, " and ")), label(), join(lines, " and "));
  }

  void explain_failure() {
    add(inactive_venv());
    if (hints_.empty() && said("No module named")) {
      add(missing_module());
    }
    add(dropped_variables());
    add(dropped_library_path());
    add(unusable_gpu());
    add(lfs_pointer());
    add(refused_write());
    add(missing_output_folder());
    add(windows_line_ends());
    if (const auto* path = find_named(action_.env, "PATH");
        path != nullptr && contains(path->value, "$PATH")) {
      add("env.PATH is taken as it is written; to add to PATH, do so in the command");
    }
    add(cut_params_file());
    if (const std::string wanted = unpinned_hub_request(action_, network_use_of(trace_)); !wanted.empty()) {
      add(fmt::format("it asked for {}, which is not pinned; add that to the inputs of {}", wanted, label()));
    }
    if (!action_.environment && scene_.view.uv_venv().empty() &&
        contains(join(action_.command.words, " "), "uv run ") &&
        status_of(join_path(scene_.view.uv_project(), "pyproject.toml")).exists()) {
      add("`uv run` in a step uses the project's .venv, and there is none; run `uv sync`");
    } else if (!spec_.network && tried_network()) {
      add(fmt::format("the step tried to reach the network; to allow that, add to {}: network = true",
                      label()));
    }
  }

  void add(std::string hint) {
    if (!hint.empty() && !contains(hints_, hint)) {
      hints_.push_back(std::move(hint));
    }
  }

  bool said(std::string_view words) const { return contains(scene_.log_tail, words); }
  std::string label() const { return action_.label; }

  /// A path from the root, as the target would declare it.
  std::string entry_for(const std::string& path) const {
    const bool is_folder = status_of(join_path(scene_.root, path)).is_folder();
    const std::string entry = relative_path(path, action_.package) + (is_folder ? "/" : "");
    return entry.starts_with('!') ? "./" + entry : entry;
  }

  bool tried_network() const {
    const NetworkUse use = network_use_of(trace_);
    return use.matters() || use.tracker || said("Network is unreachable") || said("Could not resolve host") ||
           said("failure in name resolution");
  }

  Strings log_words() const {
    std::string text(scene_.log_tail);
    std::ranges::replace_if(text, [](char letter) { return contains("\n\t'\"`:()", {&letter, 1}); }, ' ');
    const std::vector<std::string_view> words = split(text, ' ');
    return {words.begin(), words.end()};
  }

  /// The paths that the step asked for, latest first. Without a trace, the words of its log stand in.
  Strings wanted_paths() const {
    Strings paths;
    for (const Access& access : trace_) {
      const bool is_wanted = access.kind == Access::Kind::Lookup && !access.in_workspace;
      if (access.kind == Access::Kind::Missing || is_wanted) {
        paths.push_back(normal_path(access.path));
      }
    }
    for (const std::string& word : trace_.empty() ? log_words() : Strings()) {
      paths.push_back(path_from(spec_.working_folder, word));
      paths.push_back(paths.back() + ".py");
    }
    std::ranges::reverse(paths);
    return paths;
  }

  /// Whether a path from the root is, holds or lies in the place of an output in the working folder.
  bool meets_output(const std::string& path) const {
    return std::ranges::any_of(action_.outputs, [&](const Output& output) {
      const std::string place = join_path(action_.package, output.path);
      return is_within(path, place) || is_within(place, path);
    });
  }

  /// For a path from the root that the step looked for at its usual place.
  std::string undeclared_file(std::string path) const {
    const auto is_seen = [&](const std::string& place) {
      return link_status_of(files_.locate(join_path(work_tree_, place))).exists();
    };
    if (file_name(path) == "__init__.py" && !is_seen(std::string(parent_path(path)))) {
      path = std::string(parent_path(path));
    }
    const FileStatus status = status_of(join_path(scene_.root, path));
    // A folder that the step has made itself was not missed.
    if (!status.exists() || (status.is_folder() && is_seen(path)) || meets_output(path) ||
        file_name(path) == ".python-version") {
      return {};
    }
    const std::vector<std::string_view> names = split(path, '/');
    const auto holds_it = [&](const UsedInput& file) {
      return file.is_source() && is_within(path, file.name);
    };
    if (std::ranges::any_of(names, is_never_a_source) || std::ranges::any_of(action_.files, holds_it) ||
        job_.view.hides(path)) {
      return {};
    }
    return fmt::format("the step looked for {0}, which it does not declare; add it to {1}: srcs = [{0}]",
                       quote(entry_for(path)), label());
  }

  /// For an absolute path outside the working tree.
  std::string hidden_file(const std::string& path) const {
    const bool is_in_workspace = is_within(path, scene_.root);
    const bool matters = is_in_workspace || said(file_name(path));
    if (!matters || spec_.isolation == Isolation::None || scene_.view.shows(path) ||
        is_within(path, spec_.top()) || is_within(path, "/proc") || is_within(path, "/dev") ||
        !status_of(path).is_file() || std::ranges::any_of(split(path, '/'), is_never_a_source)) {
      return {};
    }
    // As an input, a program such as a venv's Python would lack the rest of its installation.
    if (!is_in_workspace && file_name(parent_path(path)) == "bin" && status_of(path).is_executable()) {
      return fmt::format("the step looked for {}, which is hidden from it; put {} on your PATH",
                         printable(path), printable(parent_path(path)));
    }
    const std::string entry = is_in_workspace ? "//" + std::string(path_below(path, scene_.root)) : path;
    return fmt::format(
        "the step looked for {}, which is hidden from it; add to {}: inputs = {{ name = {} }}, and use "
        "${{{{inputs.name}}}}",
        printable(path), label(), quote(entry));
  }

  /// The folders of one of the caller's variables, unless the step has that variable.
  Strings dropped_folders(const std::string& variable) const {
    if (find_named(job_.credentials.passed, variable) != nullptr ||
        find_named(action_.pass_env, variable) != nullptr || find_named(action_.env, variable) != nullptr) {
      return {};
    }
    const std::string value = scene_.attempt.variables.find(variable).value_or("");
    return transformed(split(value, ':'),
                       [](std::string_view folder) { return absolute_path(std::string(folder)); });
  }

  std::string missing_module() const {
    constexpr std::string_view kWords = "No module named '";
    const std::string_view rest =
        scene_.log_tail.substr(std::min(scene_.log_tail.rfind(kWords), scene_.log_tail.size()));
    const std::string_view quoted = rest.substr(std::min(kWords.size(), rest.size()));
    const std::string module(quoted.substr(0, quoted.find_first_of(".'")));
    for (const std::string& folder : module.empty() ? Strings() : dropped_folders("PYTHONPATH")) {
      for (const std::string& path : {join_path(folder, module), join_path(folder, module + ".py")}) {
        if (is_within(folder, scene_.root) && status_of(path).exists()) {
          const std::string place = relative_path(path_below(folder, scene_.root), action_.package);
          return fmt::format(
              "a step does not get your PYTHONPATH; add to {}: srcs = [{}] and env = {{ PYTHONPATH = {} }}",
              label(), quote(entry_for(std::string(path_below(path, scene_.root)))),
              quote(place.empty() ? "." : place));
        }
      }
    }
    if (!module.empty() &&
        status_of(join_path(join_path(scene_.root, action_.package), "src/" + module)).exists() &&
        find_named(action_.env, "PYTHONPATH") == nullptr) {
      return fmt::format("{} is in src/; add to {}: may_read = [\".\"] and env = {{ PYTHONPATH = \"src\" }}",
                         printable(module), label());
    }
    if (action_.readable && !action_.environment) {
      return {};
    }
    if (action_.environment) {
      return fmt::format(
          "a step sees the packages of its environment, {}; add the package to it, or put your own code in "
          "srcs",
          printable(action_.environment->recipe.name));
    }
    return "a step sees the packages of the python on PATH, but not your PYTHONPATH or `pip install --user`; "
           "install the package there, or put your own code in srcs, with env.PYTHONPATH if need be";
  }

  std::string inactive_venv() const {
    const std::string command = join(action_.command.words, " ");
    for (const std::string name : {".venv", "venv"}) {
      const std::string venv = join_path(scene_.root, name);
      if (action_.environment || !status_of(venv + "/pyvenv.cfg").exists()) {
        continue;
      }
      if (contains(command, name + "/bin/") && said("No such file")) {
        return fmt::format(
            "a step finds a venv through PATH; run `source {0}/bin/activate`, and leave {0}/bin/ "
            "out of the command",
            name);
      }
      if (!contains(scene_.view.search_path(), venv + "/bin") && !contains(command, "uv run ") &&
          (said("No module named") || said("command not found"))) {
        return fmt::format(
            "{0} is not activated, so the step did not see its packages: source {0}/bin/activate", name);
      }
    }
    return {};
  }

  std::string cut_params_file() const {
    const auto file = std::ranges::find_if(action_.files, &UsedInput::is_excerpt);
    if (file == action_.files.end() || !(said("KeyError") || said("AttributeError")) ||
        file->name.ends_with(".ipynb")) {
      return {};
    }
    return fmt::format(
        "the step's {} holds only the keys that params_from names; add any other that it reads",
        printable(file->name));
  }

  std::string unusable_gpu() const {
    const bool lacks_kernels = said("no kernel image is available");
    if (action_.gpus == 0) {
      return said("No CUDA GPUs are available") || said("Found no NVIDIA driver")
                 ? fmt::format("a step has no GPU unless it asks; add to {}: resources = {{ gpus = 1 }}",
                               label())
                 : "";
    }
    if (!lacks_kernels && !said("driver on your system is too old") &&
        !said("driver version is insufficient")) {
      return {};
    }
    return fmt::format(
        "{}; for CUDA 12, {}",
        lacks_kernels ? "this build has no code for this GPU, as CUDA 13 has none for a V100 or older"
                      : "CUDA 13 needs driver 580, and CUDA 12 needs 525",
        action_.trainer ? "install such a PyTorch or, with the launcher, set MLBUILD_CUDA=12"
                        : "install such packages, or use the base environment \"pytorch-cuda12\"");
  }

  std::string dropped_library_path() const {
    const Strings folders = spec_.image.empty() ? dropped_folders("LD_LIBRARY_PATH") : Strings();
    for (const std::string& word : folders.empty() ? Strings() : log_words()) {
      for (const std::string& folder : folders) {
        const std::string library = join_path(folder, file_name(word));
        if (!contains(file_name(word), ".so") || !status_of(library).is_file()) {
          continue;
        }
        const bool is_shown = scene_.view.shows(library);
        const bool is_executors = is_shown && job_.is_remote;
        std::string remedy = R"(pass_env = ["LD_LIBRARY_PATH"])";
        if (!is_shown) {
          remedy = fmt::format(
              "inputs = {{ libraries = {} }} and env = {{ LD_LIBRARY_PATH = \"${{{{inputs.libraries}}}}\" }}",
              quote(folder));
        } else if (is_executors) {
          remedy = fmt::format("env = {{ LD_LIBRARY_PATH = {} }}", quote(folder));
        }
        return fmt::format("{} is in {} LD_LIBRARY_PATH, which a step does not get; add to {}: {}",
                           printable(library), is_executors ? "the executor's" : "your", label(), remedy);
      }
    }
    return {};
  }

  /// The name of the first of the user's files, of at most `largest` bytes, whose text passes the test.
  std::string find_file(uint64_t largest, const std::function<bool(std::string_view)>& test) const {
    constexpr size_t kMostRead = 2000;
    size_t read = 0;
    const auto passes = [&](const Content& content, const std::string& path) {
      return content.is_file() && content.size <= largest && ++read < kMostRead &&
             test(try_read_file(files_.locate(path)).value_or(""));
    };
    for (size_t i = 0; i < action_.files.size(); ++i) {
      const UsedInput& file = action_.files[i];
      const std::string place = join_path(spec_.top(), file_place(action_, file));
      if (passes(file.content, place)) {
        return file.origin;
      }
      const std::shared_ptr<const Tree>& tree = job_.local[i].scan.tree;
      for (size_t inner = 0; tree && inner < tree->size(); ++inner) {
        if (const TreeEntry& entry = (*tree)[inner]; passes(entry.content, join_path(place, entry.path))) {
          return join_path(file.origin, entry.path);
        }
      }
    }
    for (const Access& access : trace_) {
      const TreeEntry* entry = access.in_workspace ? find_entry(*action_.readable, access.path) : nullptr;
      if (entry != nullptr && passes(entry->content, join_path(work_tree_, entry->path))) {
        return entry->path;
      }
    }
    return {};
  }

  std::string lfs_pointer() const {
    const std::string found = find_file(kKiB, [](std::string_view text) {
      return text.starts_with("version https://git-lfs.github.com/spec/");
    });
    return found.empty() ? ""
                         : printable(found) +
                               " is a Git LFS pointer, not the file that it stands for; run `git lfs pull`";
  }

  std::string windows_line_ends() const {
    const auto has_such_a_start = [](std::string_view text) {
      return text.starts_with("#!") && text.substr(0, text.find('\n')).ends_with('\r');
    };
    const bool did_not_start = said("required file not found") || said("bad interpreter") || said("env: ");
    const std::string script = did_not_start ? find_file(kMiB, has_such_a_start) : "";
    if (script.empty() && !said("\\r': ")) {
      return {};
    }
    return (script.empty() ? "a script" : printable(script)) +
           " has Windows line ends, which the shell takes as text; convert it with dos2unix";
  }

  std::string refused_write() const {
    if (!said("Read-only file system") && !said("Device or resource busy")) {
      return {};
    }
    for (const Output& output : action_.outputs) {
      const std::string place = join_path(action_.package, output.path);
      const auto meets_it = [&](const UsedInput& file) {
        return file.is_source() && (is_within(place, file.name) || is_within(file.name, place));
      };
      if (status_of(join_path(scene_.root, place)).exists() && std::ranges::any_of(action_.files, meets_it)) {
        return fmt::format(
            "output {} is among the sources too, which are read-only; add to the srcs of {}: {}", output.name,
            label(), quote("!" + output.path));
      }
    }
    for (const ActionInput& input : action_.inputs) {
      if (!input.file_name.empty() &&
          (said(input_place(input)) || (!input.at.empty() && said(file_name(input.at))))) {
        return fmt::format(
            "input {0} is read-only; to write in it, start the command with "
            "`cp -r ${{{{inputs.{0}}}}} copy` and use that copy",
            input.name);
      }
    }
    return "sources, inputs and all outside the workspace are read-only; have the command write in its "
           "working folder, and edit a copy of a source";
  }

  /// The workspace may have the folder that an output is written to, and the working folder starts without
  /// it.
  std::string missing_output_folder() const {
    for (const Output& output : action_.outputs) {
      const std::string folder(output.shape == Output::Shape::Folder ? output.path
                                                                     : parent_path(output.path));
      if (!folder.empty() &&
          !link_status_of(files_.locate(join_path(spec_.working_folder, folder))).exists() && said(folder) &&
          (said("No such file") || said("does not exist"))) {
        return fmt::format("the working folder starts without {}; start the command with `mkdir -p {};`",
                           printable(folder + "/"), printable(shell_word(folder)));
      }
    }
    return {};
  }

  const EndedStep& scene_;
  const Job& job_ = scene_.attempt.job;
  const Action& action_ = job_.action;
  const SandboxSpec& spec_ = scene_.folder.spec;
  const Trace& trace_ = scene_.folder.trace;
  std::string work_tree_ = join_path(spec_.top(), kWorkTree);  ///< As the step saw it.
  StepView files_{spec_};
  Strings hints_;
};

}  // namespace

Strings hints_for(const EndedStep& scene) {
  return HintBuilder(scene).run();
}

}  // namespace mlbuild
