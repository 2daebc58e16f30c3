#include "cache/python/python_edit_analyzer.h"

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "base/embedded_file.h"
#include "base/encoding.h"
#include "base/first_few.h"
#include "base/path.h"
#include "base/units.h"
#include "cache/lazy_files.h"
#include "cache/variable_inputs.h"
#include "cache/workspace_inputs.h"
#include "cache/workspace_use.h"
#include "os/process/program.h"

namespace mlbuild {

extern const EmbeddedFiles python_outline_files;

namespace {

constexpr int kOldestMinor = 8;
constexpr std::string_view kDoesNotCompile = "!";

/// pyenv's shims take ten times as long to start as the Pythons behind them.
Strings pythons_in(const Strings& folders, int minor) {
  const std::string name = fmt::format("python3.{}", minor);
  Strings pythons;
  for (const std::string& folder : folders) {
    if (file_name(folder) != "shims") {
      pythons.push_back(join_path(folder, name));
      continue;
    }
    const std::string versions = join_path(parent_path(folder), "versions");
    for (const FolderEntry& entry : list_folder(versions)) {
      pythons.push_back(fmt::format("{}/{}/bin/{}", versions, entry.name, name));
    }
  }
  std::erase_if(pythons, [](const std::string& path) { return !status_of(path).is_executable(); });
  return pythons;
}

bool is_code(const ObservedInput& input) {
  return input.kind == ObservedInput::Kind::Code;
}

std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find('\n'));
}

std::string harmless_edit(const std::string& file, Strings names) {
  constexpr size_t kMostNamed = 3;
  if (names.empty()) {
    return file + " changed only in comments and layout";
  }
  names = shortened(names, kMostNamed, "");
  const std::string last = names.back();
  names.pop_back();
  return fmt::format("{} changed only in {}, which it did not run", file,
                     names.empty() ? last : join(names, ", ") + " and " + last);
}

}  // namespace

struct PythonEditAnalyzer::Edit {
  std::string path;
  CodeUse use;
  Digest now;

  int minor() const { return *use.minor_versions.begin(); }
};

Validity PythonEditAnalyzer::analyze(const ObservedInputs& inputs, const Job& job, Detail detail) {
  std::vector<Edit> edits;
  const std::shared_ptr<const Tree> shown = tree_shown(job, inputs);
  const Tree& tree = *shown;
  Validity validity{changed_variables(inputs, job)};
  if (predates_outside_files(inputs) && may_have_missed_something(inputs, job, store_)) {
    validity.changes.push_back({.subject = Change::Subject::Observed,
                                .text = "it last ran when steps saw no variables or outside files"});
  }
  for (ChangedInput& changed : changed_inputs(inputs, tree)) {
    const TreeEntry* entry = find_entry(tree, changed.input->name);
    CodeUse use = is_code(*changed.input) ? CodeUse::parse(changed.input->detail) : CodeUse();
    if (!job.exact && !use.minor_versions.empty() && entry != nullptr && is_compared_by_function(*entry)) {
      edits.push_back({entry->path, std::move(use), entry->content.digest});
    } else {
      validity.changes.push_back(std::move(changed.change));
    }
  }
  if (detail == Detail::AllChanges || validity.holds()) {
    make_outlines(edits, job);
    for (const Edit& edit : edits) {
      analyze_edit(edit, job, validity);
    }
  }
  return validity;
}

/// For each Code input, an edit that changes nothing.
std::vector<PythonEditAnalyzer::Edit> PythonEditAnalyzer::texts_used(const ObservedInputs& inputs) {
  std::vector<Edit> texts;
  for (const ObservedInput& input : inputs) {
    const CodeUse use = is_code(input) ? CodeUse::parse(input.detail) : CodeUse();
    if (!use.minor_versions.empty()) {
      texts.push_back({input.name, use, use.text});
    }
  }
  return texts;
}

bool PythonEditAnalyzer::select_functions(ObservedInputs& inputs, const Job& job) {
  const std::vector<Edit> texts = texts_used(inputs);
  make_outlines(texts, job);
  std::erase_if(inputs, is_code);
  for (const Edit& text : texts) {
    const int minor = common_version(text, text.minor());
    const std::optional<CodeUnit> module = CodeUnit::parse(read_outline(text.now, minor));
    if (!module) {
      return false;
    }
    inputs.push_back({ObservedInput::Kind::Code, text.path,
                      fmt::format("{} {}", minor, join(counted_places(*module, text.use), " "))});
  }
  return true;
}

bool PythonEditAnalyzer::digest_functions(ObservedInputs& inputs, const Job& job) {
  std::vector<Edit> texts;
  const std::shared_ptr<const Tree> shown = tree_shown(job, inputs);
  for (const ObservedInput& input : std::views::filter(inputs, is_code)) {
    const TreeEntry* entry = find_entry(*shown, input.name);
    const double minor = parse_number(input.detail.substr(0, input.detail.find(' '))).value_or(0);
    if (entry == nullptr || !is_compared_by_function(*entry) || !(minor >= kOldestMinor && minor < 100)) {
      return false;
    }
    texts.push_back({input.name, {entry->content.digest, {static_cast<int>(minor)}}, entry->content.digest});
  }
  make_outlines(texts, job);
  auto text = texts.begin();
  for (ObservedInput& input : std::views::filter(inputs, is_code)) {
    const std::optional<CodeUnit> module = CodeUnit::parse(read_outline(text->now, text->minor()));
    if (!module) {
      return false;
    }
    const std::vector<std::string_view> places = split(input.detail, ' ');
    input.state = digest_of_bodies(*module, {places.begin(), places.end()});
    ++text;
  }
  return true;
}

std::vector<SharedOutline> PythonEditAnalyzer::outlines_of(const Result& result,
                                                           const std::set<Digest>& texts, const Job& job) {
  const std::string bytes =
      result.workspace_inputs && !texts.empty() ? store_.get_bytes(result.workspace_inputs).value_or("") : "";
  std::vector<Edit> used = texts_used(decode<ObservedInputs>(bytes).value_or(ObservedInputs()));
  std::erase_if(used, [&](const Edit& text) { return !texts.contains(text.now); });
  make_outlines(used, job);
  std::vector<SharedOutline> outlines;
  for (const Edit& text : used) {
    const std::string file = outline_file(text.now, common_version(text, text.minor()));
    if (const std::optional<std::string> sealed = try_read_file(file)) {
      outlines.push_back({std::string(file_name(parent_path(file))), text.now, *sealed});
    }
  }
  return outlines;
}

void PythonEditAnalyzer::analyze_edit(const Edit& edit, const Job& job, Validity& validity) {
  const std::string file = printable(edit.path);
  const auto add = [&](Change::Kind kind, const std::string& text) {
    validity.changes.push_back({Change::Subject::Observed, kind, edit.path, file + text});
  };
  const int minor = common_version(edit, edit.minor());
  const auto outline_of = [&](const Digest& text) { return CodeUnit::parse(read_outline(text, minor)); };
  const std::optional<CodeUnit> before = outline_of(edit.use.text);
  const std::optional<CodeUnit> now = outline_of(edit.now);
  if (!before || !now) {
    const bool is_broken = read_outline(edit.now, edit.minor()) == kDoesNotCompile;
    add(is_broken ? Change::Kind::Broken : Change::Kind::Edited,
        is_broken ? " does not compile" : " changed, and its two texts could not be compared");
    return;
  }
  CodeChanges changes = compare_code(*before, *now, edit.use);
  if (edit.use.executed &&
      first_line(text_of(edit.use.text, "").value_or("")) !=
          first_line(text_of(edit.now, join_path(job.readable_folder, edit.path)).value_or("#"))) {
    changes.counted.emplace_back("its #! line changed");
  }
  for (const std::string& change : changes.counted) {
    add(Change::Kind::Edited, ": " + change);
  }
  if (changes.counted.empty() && edit.now != edit.use.text) {
    validity.harmless.push_back(harmless_edit(file, std::move(changes.unused)));
  }
}

std::optional<std::string> PythonEditAnalyzer::text_of(const Digest& digest, const std::string& path) {
  for (const std::string& place : {store_.layout().source(digest), store_.layout().blob(digest), path}) {
    if (std::optional<std::string> text = try_read_file(place); text && Digest::of(*text) == digest) {
      return text;
    }
  }
  return std::nullopt;
}

std::string PythonEditAnalyzer::outline_file(const Digest& text, int minor) const {
  static const std::string edition = Digest::of(python_outline_files[0].text).hex().substr(0, 8);
  return fmt::format("{}/{}-3.{}/{}", store_.layout().area("outlines"), edition, minor, text.hex());
}

std::string PythonEditAnalyzer::read_outline(const Digest& text, int minor) const {
  return unseal<std::string>(try_read_file(outline_file(text, minor)).value_or("")).value_or("");
}

/// An older Python will do, as it accepts less. A newer one may compile what the step's would refuse.
int PythonEditAnalyzer::common_version(const Edit& edit, int minor) const {
  for (; minor >= kOldestMinor; --minor) {
    if (!read_outline(edit.use.text, minor).empty() && !read_outline(edit.now, minor).empty()) {
      return minor;
    }
  }
  return 0;
}

void PythonEditAnalyzer::make_outlines(const std::vector<Edit>& edits, const Job& job) {
  std::map<int, std::vector<Edit>> by_version;
  for (const Edit& edit : edits) {
    by_version[edit.minor()].push_back(edit);
  }
  for (const auto& [minor, of_version] : by_version) {
    make_outlines(of_version, minor, job);
  }
}

void PythonEditAnalyzer::make_outlines(const std::vector<Edit>& edits, int minor, const Job& job) {
  std::map<Digest, std::string> texts;
  for (const Edit& edit : edits) {
    const int known = common_version(edit, minor);
    // What an older Python refused, the step's own may yet compile.
    if (known == minor || (known != 0 && read_outline(edit.now, known) != kDoesNotCompile &&
                           read_outline(edit.use.text, known) != kDoesNotCompile)) {
      continue;
    }
    for (const Digest& digest : {edit.use.text, edit.now}) {
      if (std::optional<std::string> text = text_of(digest, join_path(job.readable_folder, edit.path))) {
        texts[digest] = std::move(*text);
      }
    }
  }
  const Strings folders = texts.empty() ? Strings() : folders_(job);
  for (; minor >= kOldestMinor && !folders.empty(); --minor) {
    std::vector<Digest> asked;
    Invocation invocation{.timeout = 60};
    for (const auto& [digest, text] : texts) {
      if (read_outline(digest, minor).empty()) {
        asked.push_back(digest);
        invocation.input += fmt::format("{}\n{}", text.size(), text);
      }
    }
    for (const std::string& python : pythons_in(folders, minor)) {
      invocation.words = {python, "-ISWignore", "-c", std::string(python_outline_files[0].text)};
      if (asked.empty() || store_outlines(run_program(invocation), asked, minor)) {
        return;
      }
    }
  }
}

bool PythonEditAnalyzer::store_outlines(const Completion& answer, const std::vector<Digest>& texts,
                                        int minor) {
  std::string_view rest = answer.out;
  if (answer.status != 0 || first_line(rest) != std::to_string(minor)) {
    return false;
  }
  rest.remove_prefix(rest.find('\n') + 1);
  for (const Digest& text : texts) {
    const size_t end = rest.find("\n\n");
    if (end == std::string_view::npos) {
      return false;
    }
    const std::string file = outline_file(text, minor);
    make_folders(std::string(parent_path(file)));
    replace_file(file, seal(std::string(rest.substr(0, end))));
    rest.remove_prefix(end + 2);
  }
  return true;
}

void keep_python_files(const Job& job, const std::string& folder, Store& store) {
  for (const TreeEntry& entry : *job.action.readable) {
    if (entry.path.ends_with(".py") && is_compared_by_function(entry) &&
        !status_of(store.layout().source(entry.content.digest)).exists() &&
        !store.put_copy(join_path(job.readable_folder, entry.path), entry.content.digest,
                        Store::Shelf::Sources)) {
      store.put_copy(join_path(folder, entry.path), entry.content.digest, Store::Shelf::Sources);
    }
  }
}

}  // namespace mlbuild
