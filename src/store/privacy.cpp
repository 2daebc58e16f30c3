#include "store/privacy.h"

#include <fmt/format.h>

#include <cctype>
#include <set>

#include "base/path.h"
#include "base/units.h"
#include "store/text_search.h"
#include "store/tree_files.h"
#include "workspace/usual_place.h"

namespace mlbuild {
namespace {

constexpr std::string_view kHeldSecrets = "held-secrets";
constexpr const char* kHidden = "***";
constexpr size_t kMostSettings = 1000;  ///< More files than that are data.

/// A few letters turn up by chance in any large file.
bool is_long(const std::string& text) {
  constexpr size_t kShortestInLargeFile = 8;
  return text.size() >= kShortestInLargeFile;
}

bool looks_random(std::string_view text) {
  constexpr size_t kShortestRun = 12;
  size_t letters = 0;
  size_t digits = 0;
  return std::ranges::any_of(text, [&](unsigned char next) {
    letters = std::isalnum(next) != 0 ? letters + (std::isalpha(next) != 0 ? 1 : 0) : 0;
    digits = std::isalnum(next) != 0 ? digits + (std::isdigit(next) != 0 ? 1 : 0) : 0;
    return letters > 0 && digits > 0 && letters + digits >= kShortestRun;
  });
}

/// Unlike a constant such as `MODEL_KEY = "resnet50_v2"`. Only a password's name makes a credential of any
/// value.
bool is_beyond_doubt(const Named<std::string>& assigned) {
  return looks_random(assigned.value) || is_credential(assigned.name.substr(0, assigned.name.find(' ')), "x");
}

bool is_small(const Content& file) {
  return file.size <= kMiB;
}

/// A large file is never published with a run, so it is not read to find out.
bool is_todays(const Content& file, const std::string& path) {
  return status_of(path).size == file.size &&
         (!is_small(file) || Digest::of(try_read_file(path).value_or("")) == file.digest);
}

/// Visits the input, and all that it holds if it is a folder.
void visit_input(const UsedInput& input, Store& store, const Privacy::Listing& listing,
                 const std::function<void(const PrivateFile&)>& visit) {
  visit({input.origin, input.content});
  const std::shared_ptr<const Tree> stored =
      input.content.is_folder() ? store.get_tree(input.content.digest) : nullptr;
  if (const Tree* tree = stored || !listing ? stored.get() : listing(input.content)) {
    for (const TreeEntry& entry : *tree) {
      visit({join_path(input.origin, entry.path), entry.content});
    }
  }
}

}  // namespace

bool is_owners_alone(const std::string& path) {
  const FileStatus status = status_of(path);
  return status.is_file() && (status.mode & (S_IRGRP | S_IROTH)) == 0;
}

const GitIgnore& Privacy::index_of(const std::string& work_tree) {
  return indexes_.try_emplace(work_tree, work_tree).first->second;
}

/// A file that was private when the run read it may have had a secret taken out before it was added. So its
/// bytes of then are published only if the run's commit has the path, or if they are today's.
bool Privacy::git_publishes(const PrivateFile& file, const std::string& commit, bool any_content) {
  const std::string place = workspace_.on_disk(file.path);
  const std::string real = real_path(place);
  const std::string& path = real.empty() ? place : real;
  const std::optional<std::string> work_tree = find_work_tree(std::string(parent_path(path)));
  if (!work_tree || !is_within(*work_tree, find_work_tree(workspace_.top).value())) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  const GitIgnore& index = index_of(*work_tree);
  const std::string below(path_below(path, *work_tree));
  if (!index.tracks(below, false)) {
    return real.empty() && index.commit_has(commit, below);
  }
  return any_content || is_todays(file.content, path) || index.commit_has(commit, below);
}

bool Privacy::version_has(const TrackedPath& tracked, const PrivateFile& file, bool any_content) {
  if (file.path == tracked.path) {
    return any_content || file.content == tracked.content;
  }
  const std::lock_guard lock(mutex_);
  if (!versions_.contains(tracked.path)) {
    versions_[tracked.path] = read_data_version(store_.layout(), tracked.version);
  }
  const std::shared_ptr<const DataVersion>& data = versions_[tracked.path];
  const TreeEntry* entry = data ? find_entry(data->tree, path_below(file.path, tracked.path)) : nullptr;
  return entry != nullptr && (any_content || entry->content == file.content);
}

bool Privacy::is_private(const PrivateFile& file, const std::string& commit, bool any_content) {
  const auto holds_it = [&](const TrackedPath* data) {
    return is_within(file.path, data->path) && version_has(*data, file, any_content);
  };
  if (!module_of(file.path).empty() || std::ranges::any_of(workspace_.tracked_at(file.path), holds_it)) {
    return false;
  }
  if (find_work_tree(workspace_.top)) {
    return !git_publishes(file, commit, any_content);
  }
  // A copy in the store is no more readable than its original was.
  const std::string place = workspace_.on_disk(file.path);
  return names_credentials_file(file.path) ||
         is_owners_alone(status_of(place).exists() ? place : store_.layout().source(file.content.digest));
}

std::vector<PrivateFile> Privacy::private_files(const RunRecord& record,
                                                const std::function<bool(const std::string&)>& wanted,
                                                const Listing& listing, size_t most) {
  std::vector<PrivateFile> files;
  const bool has_credentials = holds_mask(Masker().manifest(Manifest(record.manifest)).text());
  const auto is_data = [&](const std::string& path) {
    const auto holds_it = [&](const Named<std::string>& version) { return is_within(path, version.name); };
    return record.action && std::ranges::any_of(record.action->data_versions, holds_it);
  };
  const auto add = [&](const PrivateFile& file, bool is_excerpt) {
    if (files.size() < most && file.content.is_file() && file.content.size > 0 && wanted(file.path) &&
        !is_data(file.path) &&
        ((is_excerpt && has_credentials) || is_private(file, record.git.commit, is_excerpt))) {
      files.push_back(file);
    }
  };
  std::set<std::string_view> excerpts;
  for (const UsedInput& input : record.action ? record.action->files : record.inputs) {
    if (input.is_excerpt) {
      excerpts.insert(input.origin);
      add({input.origin, input.content}, true);
    }
  }
  for (const UsedInput& input : record.inputs) {
    if (usual_place(input, workspace_).empty() || is_data(input.origin) ||
        (input.is_source() && record.action && excerpts.contains(input.origin))) {
      continue;
    }
    visit_input(input, store_, listing, [&](const PrivateFile& file) { add(file, false); });
  }
  return files;
}

bool Privacy::is_private_outside(const std::string& path) {
  const std::string real = real_path(path);
  if (real.empty() || !status_of(real).is_file()) {
    return real.empty();
  }
  if (const std::optional<std::string> work_tree = find_work_tree(std::string(parent_path(real)))) {
    const std::lock_guard lock(mutex_);
    return !index_of(*work_tree).tracks(std::string(path_below(real, *work_tree)), false);
  }
  return names_credentials_file(path) || names_credentials_file(real) || is_owners_alone(real);
}

bool Privacy::used_private_file(const RunRecord& record) {
  return !private_files(record, [](const std::string& /*path*/) { return true; }, {}, 1).empty();
}

RunRecord Privacy::public_record(RunRecord record) {
  Masker masker;
  const Manifest manifest = masker.manifest(Manifest(record.manifest));
  hide_logged_params(record);
  Action action = record.action ? masker.action(*record.action) : Action();
  Strings hidden;
  for (const UsedInput& file : action.files) {
    if (!file.is_excerpt || file.name.ends_with(".ipynb") ||
        !is_private({file.origin}, record.git.commit, true)) {
      continue;
    }
    // An older record does not say which params are the file's.
    for (const Named<Value>& param : action.params) {
      const Named<std::string>* source = find_named(action.param_files, param.name);
      if (action.param_files.empty() || (source != nullptr && source->value == file.origin)) {
        hidden.push_back(param.name);
      }
    }
  }
  const Value blank = Value::of_string(kHidden);
  Manifest shown;
  for (const auto& [kind, name, value] : manifest.parse()) {
    shown.add(kind, name, kind == "param" && contains(hidden, name) ? blank.json() : value);
  }
  for (const std::string& name : hidden) {
    find_named(action.params, name)->value = blank;
  }
  // The reasons quote what changed.
  if (shown.text() != record.manifest) {
    record.reasons.clear();
  }
  record.manifest = shown.text();
  record.action = record.action ? std::make_shared<const Action>(std::move(action)) : nullptr;
  return record;
}

std::string Privacy::public_log(const RunRecord& record, std::string log) {
  std::set<std::string, std::less<>> lines;
  for (const PrivateFile& file : private_settings(record)) {
    const std::string text = settings_text(file);
    const bool is_in_traceback = file.path.ends_with(".py") && contains(log, file_name(file.path));
    for (const std::string_view line : split(text, '\n')) {
      const std::string& code = *lines.emplace(trim(line)).first;
      // A logger may put a traceback's lines after a prefix, or in JSON.
      if (is_in_traceback && is_long(code) && code.find_first_of("'\"") != std::string::npos) {
        const std::string json = quote(code);
        log = replace_all(replace_all(log, code, kHidden), json.substr(1, json.size() - 2), kHidden);
      }
    }
  }
  std::erase_if(lines, std::not_fn(is_long));
  std::string shown;
  std::string_view rest = log;
  for (const std::string_view line : lines.empty() ? std::vector<std::string_view>() : split(log, '\n')) {
    if (const std::string_view text = trim(line); lines.contains(text)) {
      shown.append(rest.begin(), text.begin()).append(kHidden);
      rest = {text.end(), rest.end()};
    }
  }
  shown.append(rest);
  for (const auto& [file, secret] : credentials_in_sources(record)) {
    for (const std::string& spelling : spellings_of(secret.value)) {
      shown = replace_all(shown, spelling, kHidden);
    }
  }
  return shown;
}

RunRecord Privacy::with_public_log(RunRecord record) {
  Digest& digest = record.result.log;
  const std::string log = store_.get_log(record.result, workspace_.log_folder()).value_or("");
  if (!log.empty() && !is_known_to_hold_secret(digest, store_.layout())) {
    const std::string shown = public_log(record, log);
    digest = shown == log ? digest : store_.put_bytes(shown);
  }
  return record;
}

Secrets Privacy::secrets_of(const RunRecord& record, const std::vector<PrivateFile>& files) const {
  Masker masker;
  for (const Manifest::Field& field : masker.manifest(Manifest(record.manifest)).parse()) {
    const std::optional<std::string> value = workspace_.variables.find(field.name);
    if (value && field.kind == "secret") {
      masker.found.push_back({field.name, *value, {}});
    } else if (value && field.kind == "pass_env") {
      masker.text(field.name, *value);
    }
  }
  for (const PrivateFile& file : files) {
    std::ranges::move(credentials_in_file(file.path, settings_text(file)), std::back_inserter(masker.found));
  }
  return std::move(masker.found);
}

std::vector<PrivateFile> Privacy::sources_with_credentials(const RunRecord& record, const Listing& listing) {
  std::vector<PrivateFile> files;
  for (const auto& [file, secret] : credentials_in_sources(record, listing)) {
    if (is_beyond_doubt(secret) && (files.empty() || files.back().path != file.path)) {
      files.push_back(file);
    }
  }
  return files;
}

std::vector<Privacy::Assigned> Privacy::credentials_in_sources(const RunRecord& record,
                                                               const Listing& listing) {
  std::vector<Assigned> found;
  size_t files = 0;
  const auto add = [&](const PrivateFile& file) {
    if (!file.content.is_file() || !may_assign_credentials(file.path) ||
        (!file.path.ends_with(".py") && ++files > kMostSettings)) {
      return;
    }
    const std::lock_guard lock(mutex_);
    const auto [known, is_new] = assigned_.try_emplace({file.path, file.content.digest});
    if (is_new) {
      known->second = credentials_in_file(file.path, settings_text(file));
    }
    for (const Named<std::string>& secret : known->second) {
      found.push_back({file, secret});
    }
  };
  for (const UsedInput& input : record.inputs) {
    if (input.is_source()) {
      visit_input(input, store_, listing, add);
    }
  }
  return found;
}

std::string Privacy::settings_text(const PrivateFile& file) const {
  if (!is_small(file.content) || !may_assign_credentials(file.path)) {
    return {};
  }
  const StoreLayout& layout = store_.layout();
  for (const std::string& copy : {layout.source(file.content.digest), layout.blob(file.content.digest),
                                  workspace_.on_disk(file.path)}) {
    if (std::optional<std::string> text = try_read_file(copy)) {
      return std::move(*text);
    }
  }
  return {};
}

std::vector<PrivateFile> Privacy::private_settings(const RunRecord& record) {
  size_t files = 0;
  std::vector<PrivateFile> found = private_files(record, [&](const std::string& path) {
    return path.ends_with(".py") || names_credentials_file(path) ||
           (may_assign_credentials(path) && ++files <= kMostSettings);
  });
  std::ranges::move(sources_with_credentials(record), std::back_inserter(found));
  return found;
}

/// Numbers stay, as a teammate's gates and sweeps may name them.
void Privacy::hide_logged_params(RunRecord& record) {
  std::string texts;
  for (const PrivateFile& file :
       record.result.logged_params.empty() ? std::vector<PrivateFile>() : private_settings(record)) {
    texts += file.path.ends_with(".py") ? "" : settings_text(file) + "\n";
  }
  for (Fact& param : record.result.logged_params) {
    const bool is_private =
        !param.value.empty() && !parse_number(param.value) && contains(texts, param.value);
    param.value = is_private ? kHidden : Masker().text(param.name, param.value);
  }
}

bool is_known_to_hold_secret(const Digest& blob, const StoreLayout& layout) {
  return status_of(join_path(layout.area(kHeldSecrets), blob.hex())).exists();
}

Strings find_held_secrets(const Result& result, const Secrets& secrets, const std::vector<PrivateFile>& files,
                          Store& store) {
  const std::string notes = store.layout().area(kHeldSecrets);
  std::map<Digest, std::string> originals;
  for (const PrivateFile& file : files) {
    if (may_assign_credentials(file.path)) {
      originals.emplace(file.content.digest, file.path);
    }
  }
  if (secrets.empty() && originals.empty() && !status_of(notes).exists()) {
    return {};
  }
  Strings found;
  std::mutex mutex;
  const auto search = [&](const std::string& name, const Content& file) {
    const std::string blob = store.layout().blob(file.digest);
    const std::string note = join_path(notes, file.digest.hex());
    std::optional<std::string> held = try_read_file(note);
    Strings texts;
    for (const Named<std::string>& secret : secrets) {
      std::ranges::move(spellings_of(secret.value), std::back_inserter(texts));
    }
    std::erase_if(texts, [&](const std::string& text) { return !is_long(text) && !is_small(file); });
    const auto is_in_name = [&](const std::string& text) { return is_long(text) && contains(name, text); };
    if (held || !status_of(blob).exists()) {
      texts.clear();
    } else if (const auto in_name = std::ranges::find_if(texts, is_in_name); in_name != texts.end()) {
      texts = {*in_name};
    } else if (!texts.empty()) {
      texts = find_texts(blob, texts);
    }
    if (!texts.empty()) {
      held = std::ranges::find_if(secrets, [&](const Named<std::string>& secret) {
               return contains(spellings_of(secret.value), texts[0]);
             })->name;
      make_folders(notes);
      replace_file(note, *held);
    }
    if (const std::lock_guard lock(mutex); held) {
      found.push_back(fmt::format("{} holds the value of {}", Masker(secrets).text(name), printable(*held)));
    } else if (const auto original = originals.find(file.digest); original != originals.end()) {
      found.push_back(fmt::format("{0} is a copy of the private file {1} (`git add {1}` publishes that)",
                                  name, printable(original->second)));
    }
  };
  for (const MadeOutput& output : result.outputs) {
    const std::shared_ptr<const Tree> tree =
        output.content.is_folder() ? store.get_tree(output.content.digest) : nullptr;
    for_each_file(tree ? *tree : Tree{{"", output.content, ""}}, [&](const TreeEntry& entry) {
      search(printable(join_path(output.path, entry.path)), entry.content);
    });
  }
  if (result.log) {
    search("its log", {Content::Kind::File, result.log, 0});
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace mlbuild
