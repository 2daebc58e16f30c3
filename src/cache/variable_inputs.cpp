#include "cache/variable_inputs.h"

#include <cctype>
#include <span>

#include "base/path.h"
#include "base/units.h"
#include "cache/file_searches.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

constexpr uint64_t kLargestSearched = 256 * kKiB;

bool matches_any(std::string_view name, std::string_view patterns) {
  return std::ranges::any_of(split(patterns, ' '),
                             [name](std::string_view pattern) { return name_matches(pattern, name); });
}

const Named<Digest>* find_set(const Job& job, std::string_view name) {
  const auto found = std::ranges::lower_bound(job.view.variables, name, std::less(), &Named<Digest>::name);
  return found != job.view.variables.end() && found->name == name ? &*found : nullptr;
}

/// Of the variables in an input for those that were not set. An older one has their names as they are.
Strings set_among(const ObservedInput& input, const Job& job) {
  const std::vector<std::string_view> listed = split(input.detail, ' ');
  Strings names;
  for (const Named<Digest>& variable :
       listed.empty() ? std::span<const Named<Digest>>() : job.view.variables) {
    if (std::ranges::binary_search(listed, hashed_name(variable.name)) ||
        std::ranges::binary_search(listed, variable.name)) {
      names.push_back(variable.name);
    }
  }
  return names;
}

bool can_count(std::string_view name) {
  return may_be_given(name) &&
         !matches_any(
             name,
             "USER USERNAME LOGNAME MAIL HOST HOSTNAME SUDO_* SSH_* XDG_* DBUS_* *DISPLAY TERM TERM_* "
             "COLORTERM COLUMNS LINES TMUX* STY CI GITHUB_* RUNNER_* CI_* BUILDKITE_* SLURM_JOB_* "
             "SLURM_JOBID SLURM_SUBMIT_* SLURM_NODELIST PBS_JOB* LSB_JOB* JOB_ID JOB_NAME");
}

/// Whether a word of the file may name a variable without a `$`.
bool has_plain_names(const std::string& path) {
  return is_code_or_configuration(path) && !contains(path, "LICENSE");
}

void add_names_in(std::string_view text, bool is_code, std::set<std::string>& names) {
  constexpr size_t kLongestName = 100;
  if (text.find('\0') != std::string_view::npos) {
    return;
  }
  const auto is_in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const auto is_lower = [](unsigned char letter) { return std::islower(letter) != 0; };
  for (auto at = text.begin(); (at = std::find_if(at, text.end(), is_in_name)) != text.end();) {
    const std::string_view word(at, std::find_if_not(at, text.end(), is_in_name));
    const std::string_view before(text.begin(), at);
    at += std::ssize(word);
    const bool is_marked = before.ends_with('$') || before.ends_with("${") || before.ends_with("env:");
    if (word.size() <= kLongestName && std::isdigit(static_cast<unsigned char>(word[0])) == 0 &&
        (is_marked || (is_code && word.size() > 1 && std::ranges::none_of(word, is_lower)))) {
      names.emplace(word);
    }
  }
}

}  // namespace

bool may_be_given(std::string_view name) {
  return !matches_any(name,
                      "PATH HOME TMPDIR TMP TEMP PWD OLDPWD SHLVL SHELL _ PS1 IFS BASH* LD_PRELOAD MLBUILD_* "
                      "CUDA_VISIBLE_DEVICES *_NUM_THREADS PYTHONUNBUFFERED PYTHONHOME VIRTUAL_ENV* CONDA_* "
                      "PYENV_* UV_* MLFLOW_TRACKING_URI WANDB_MODE XDG_*_HOME HF_HOME TORCH_HOME *_proxy "
                      "*_PROXY SSL_CERT_* *_CA_BUNDLE");
}

Variables portable_variables(const Workspace& workspace) {
  Variables::Map values = workspace.variables.all();
  if (const auto path = values.find("PYTHONPATH"); path != values.end()) {
    const std::string& root = workspace.root_on_host();
    path->second = join(
        transformed(split(path->second, ':'),
                    [&](std::string_view folder) {
                      const std::string normal = normal_path(folder);
                      return is_within(normal, root) ? "//" + std::string(path_below(normal, root)) : normal;
                    }),
        ":");
  }
  return Variables(std::move(values));
}

std::vector<Named<Digest>> countable_variables(const Variables& variables) {
  std::vector<Named<Digest>> digests;
  for (const auto& [name, value] : variables.all()) {
    if (can_count(name)) {
      digests.push_back({name, Digest::of(value), {}});
    }
  }
  return digests;
}

bool is_code_or_configuration(std::string_view path) {
  const std::string name = lowercase(file_name(path));
  return may_assign_credentials(path) || !contains(name, ".") ||
         matches_any(name,
                     "*.bash *.zsh *.mk *.r *.jl *.pl *.rb *.lua *.js *.gin *.jsonnet *.slurm *.sbatch "
                     "*.ipynb *.c *.cc *.cpp *.cu *.rs *.go *.awk *.smk *.nf");
}

void add_variable_names(const std::string& name, const std::string& path, std::set<std::string>& names) {
  if (const FileStatus status = status_of(path); status.is_file() && status.size <= kLargestSearched) {
    add_names_in(try_read_file(path).value_or(""), has_plain_names(name), names);
  }
}

void add_variables_named_in_code(const Job& job, const Variables& variables, Store& store,
                                 std::set<std::string>& names) {
  std::vector<SearchedFile> files;
  for (const TreeEntry& entry : *job.action.readable) {
    if (entry.content.is_file() && entry.content.size <= kLargestSearched && has_plain_names(entry.path)) {
      files.push_back({join_path(job.readable_folder, entry.path), entry.content.digest});
    }
  }
  // Only these are remembered, as another word of a file may be a secret.
  Strings wanted = transformed(variables.all(), [](const auto& variable) { return variable.first; });
  std::erase_if(wanted, std::not_fn(may_be_given));
  const auto search = [&](std::string_view text) {
    std::set<std::string> words;
    add_names_in(text, true, words);
    Strings found;
    std::ranges::copy_if(wanted, std::back_inserter(found),
                         [&](const std::string& name) { return words.contains(name); });
    return join(found, " ");
  };
  for (const std::string& found : search_files(files, "variables " + join(wanted, " "), search, store)) {
    for (const std::string_view name : split(found, ' ')) {
      names.emplace(name);
    }
  }
}

std::set<std::string> variables_of_command(const Action& action) {
  // Only C code asks for these, unseen, and they change the numbers.
  std::set<std::string> names{"PYTHONHASHSEED",          "PYTHONOPTIMIZE",      "MKL_CBWR",
                              "MKL_ENABLE_INSTRUCTIONS", "ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA",
                              "OPENBLAS_CORETYPE",       "NVIDIA_TF32_OVERRIDE"};
  add_names_in(join(action.command.words, " "), true, names);
  for (const Named<Value>& param : action.params) {
    add_names_in(param.value.json(), false, names);
  }
  return names;
}

bool declares_variable(const Action& action, std::string_view name) {
  return find_named(action.env, name) != nullptr || find_named(action.pass_env, name) != nullptr ||
         contains(action.secrets, name) || (action.environment && name.starts_with("PYTHON"));
}

ObservedInputs variable_inputs(const std::set<std::string>& names, const Job& job) {
  ObservedInputs inputs;
  Strings unset;
  for (const std::string& name : names) {
    if (!can_count(name) || declares_variable(job.action, name) || contains(name, " ")) {
      continue;
    }
    if (const Named<Digest>* set = find_set(job, name)) {
      inputs.push_back({ObservedInput::Kind::Variable, name, "", set->value});
    } else {
      unset.push_back(hashed_name(name));  // It is only a word of some file, and may be a secret.
    }
  }
  std::ranges::sort(unset);
  inputs.push_back({ObservedInput::Kind::Variable, "", join(unset, " "), {}});
  return inputs;
}

Digest variable_state(const ObservedInput& input, const Job& job) {
  if (input.name.empty()) {
    return set_among(input, job).empty() ? Digest() : Digest::of("some are set");
  }
  const Named<Digest>* set = find_set(job, input.name);
  return set != nullptr ? set->value : Digest();
}

Changes changed_variables(const ObservedInputs& inputs, const Job& job) {
  Changes changes;
  const auto add = [&](const std::string& name, std::string_view verb) {
    changes.push_back({.name = name, .text = "variable " + printable(name) + " " + std::string(verb)});
  };
  for (const ObservedInput& input : inputs) {
    if (input.kind != ObservedInput::Kind::Variable) {
      continue;
    }
    for (const std::string& name : set_among(input, job)) {
      add(name, "is now set");
    }
    if (const Digest now = variable_state(input, job); !input.name.empty() && now != input.state) {
      add(input.name, now ? "changed" : "is no longer set");
    }
  }
  return changes;
}

}  // namespace mlbuild
