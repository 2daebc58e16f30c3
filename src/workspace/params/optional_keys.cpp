#include "workspace/params/optional_keys.h"

#include "base/path.h"
#include "graph/command.h"
#include "graph/label.h"
#include "os/fs/files.h"
#include "os/python_imports.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

/// Quotes have a backslash in a notebook's JSON, and in a command's `python -c "..."`.
constexpr std::string_view kQuotes = "\"'\\";

/// The string literal that `code` starts with; empty if there is none.
std::string_view literal_at_start(std::string_view code) {
  code = trim(code);
  const size_t start = code.find_first_not_of(kQuotes);
  if (start == 0 || start == std::string_view::npos) {
    return {};
  }
  return code.substr(start, code.find_first_of(kQuotes, start) - start);
}

std::string_view literal_at_end(std::string_view code) {
  const size_t end = code.find_last_not_of(kQuotes) + 1;
  if (end == 0 || end == code.size()) {
    return {};
  }
  const size_t start = code.find_last_of(kQuotes, end - 1) + 1;
  return code.substr(start, end - start);
}

/// The expression that `code` starts with, up to a space or a comma outside its brackets.
std::string_view operand_at_start(std::string_view code) {
  constexpr size_t kLongest = 400;
  code = trim(code.substr(0, kLongest));
  size_t end = 0;
  for (int depth = 0; end < code.size(); ++end) {
    const std::string_view letter = code.substr(end, 1);
    depth += contains("([{", letter) ? 1 : contains(")]}", letter) ? -1 : 0;
    if (depth < 0 || (depth == 0 && contains(" \r\n,;:=\\\"", letter))) {
      break;
    }
  }
  return code.substr(0, end);
}

/// Adds the group of a params file that `operand` may be, which the code takes all the keys of.
void add_group(std::string_view operand, std::string_view code, std::set<std::string>& keys, int depth = 0) {
  constexpr int kDeepest = 3;
  const auto is_config = [](std::string_view text) {
    const std::string lower = lowercase(text);
    return std::ranges::any_of(Strings{"load(", "loads(", "yaml", "cfg", "conf", "param", "setting"},
                               [&](const std::string& word) { return contains(lower, word); });
  };
  if (operand.empty() || operand.starts_with('{')) {
    return;
  }
  const std::string_view last_part = operand.substr(operand.rfind('.') + 1);
  const std::string_view key = operand.ends_with(']') ? literal_at_end(operand.substr(0, operand.size() - 1))
                               : last_part.starts_with("get(") ? literal_at_start(last_part.substr(4))
                               : last_part != operand && is_name(last_part) && !is_config(last_part)
                                   ? last_part
                                   : "";
  if (!key.empty()) {
    keys.insert(std::string(key) + ".*");
    return;
  }
  bool is_assigned = false;
  for (const char* equals : {" = ", "="}) {
    const std::string mark = std::string(operand) + equals;
    for (size_t at = code.find(mark); at != std::string_view::npos && depth < kDeepest;
         at = code.find(mark, at + 1)) {
      // After anything else, it is the end of another name or a keyword argument.
      const std::string_view before = code.substr(0, code.find_last_not_of(" \t", at - 1) + 1);
      if (at == 0 || before.empty() || contains("\n;:\"", before.substr(before.size() - 1))) {
        is_assigned = true;
        add_group(operand_at_start(code.substr(at + mark.size())), code, keys, depth + 1);
      }
    }
  }
  if (!is_assigned && is_config(operand)) {
    keys.emplace("*");
  }
}

/// Adds the groups that the code merges into defaults, passes on with `**`, or loops over.
void add_groups(std::string_view code, std::set<std::string>& keys) {
  for (const std::string_view mark : {"**", ".update(", "merge(", "ChainMap(", "model_validate(",
                                      "parse_obj(", "from_dict(", " | ", " |= ", " in "}) {
    for (size_t at = code.find(mark); at != std::string_view::npos; at = code.find(mark, at + 1)) {
      const std::string_view before = trim(code.substr(0, at));
      if (mark == "**" && !before.ends_with('(') && !before.ends_with(',') && !before.ends_with('{')) {
        continue;
      }
      std::string_view rest = code.substr(at + mark.size());
      for (bool has_more = true; has_more;) {
        const std::string_view operand = operand_at_start(rest);
        const bool has_items = operand.ends_with(".items()");
        if (mark != " in " || has_items) {
          add_group(has_items ? operand.substr(0, operand.rfind('.')) : operand, code, keys);
        }
        rest = trim(rest).substr(operand.size());
        has_more = mark.ends_with('(') && rest.starts_with(',');
        rest.remove_prefix(has_more ? 1 : 0);
      }
    }
  }
}

void add_keys(std::string_view code, std::set<std::string>& keys) {
  const auto at_each = [&](std::string_view mark, const auto& key_of) {
    for (size_t at = code.find(mark); at != std::string_view::npos; at = code.find(mark, at + 1)) {
      keys.emplace(key_of(code.substr(0, at), code.substr(at + mark.size())));
    }
  };
  const auto first_argument = [](auto /*before*/, auto after) { return literal_at_start(after); };
  for (const std::string_view call : {".get(", ".pop(", ".setdefault("}) {
    at_each(call, first_argument);
  }
  for (const std::string_view call : {"getattr(", "hasattr(", ".select("}) {
    at_each(call,
            [](auto /*before*/, auto after) { return literal_at_start(after.substr(after.find(',') + 1)); });
  }
  for (const std::string_view test : {" in ", " not in "}) {
    at_each(test, [](auto before, auto /*after*/) { return literal_at_end(before); });
  }
  if (contains(code, "except KeyError")) {
    at_each("[", first_argument);
  }
  add_groups(code, keys);
  // jq and yq give a default as in `.train.epochs // 1`.
  at_each(" // ", [](auto before, auto /*after*/) {
    const std::string_view path = before.substr(before.find_last_of(" \n\"'(|") + 1);
    return path.starts_with('.') ? path.substr(1) : std::string_view();
  });
}

class Search {
 public:
  Search(Target& target, const Workspace& workspace, ScriptTexts& texts)
      : target_(target), workspace_(workspace), texts_(texts) {}

  std::set<std::string> run() {
    const std::string& package = target_.package();
    roots_ = {package, join_path(package, "src"), ""};
    if (const Named<std::string>* path = find_named(target_.env, "PYTHONPATH")) {
      for (const std::string_view folder : split(path->value, ':')) {
        roots_.push_back(normal_path(join_path(package, folder)));
      }
    }
    for (const SourcePattern& pattern : target_.source_patterns) {
      add_script(pattern.excludes ? "" : pattern.path);
    }
    for (const Input& input : target_.inputs) {
      add_script(input.path);
    }
    add_command(text_with_params(target_.command, target_.params));
    if (python_.empty()) {
      // A tool or a rule starts the code, so any file beside BUILD.toml may be it.
      for (const FolderEntry& entry : reader_.list(package)) {
        add_script(entry.name.ends_with(".py") ? join_path(package, entry.name) : "");
      }
    }
    imports_.of_files(python_, roots_);
    return std::move(keys_);
  }

 private:
  bool exists(const std::string& path) {
    const auto [entry, is_new] = exists_.try_emplace(path);
    if (is_new && !leaves_folder(normal_path(path))) {
      entry->second = reader_.exists(workspace_.on_disk(path));
    }
    return entry->second;
  }

  /// Also takes the file's keys.
  std::string read(const std::string& path) {
    const auto [entry, is_new] = texts_.try_emplace(path);
    ScriptText& text = entry->second;
    if (is_new) {
      text.bytes = WorkspaceReader(workspace_, text.reads).text(path).value_or("");
    }
    target_.add_reads(text.reads);
    add_keys(text.bytes, keys_);
    return text.bytes;
  }

  void add_script(const std::string& path) {
    const bool is_python = path.ends_with(".py") || path.ends_with(".ipynb");
    if (!(is_python || path.ends_with(".sh")) || !scripts_.insert(path).second || !exists(path)) {
      return;
    }
    if (is_python) {
      python_.push_back(path);
    } else {
      add_command(read(path));
    }
  }

  void add_command(std::string text) {
    add_keys(text, keys_);
    std::ranges::replace_if(
        text, [](char letter) { return contains("\t\r\n\"';&|()<>=", {&letter, 1}); }, ' ');
    std::string_view before;
    for (const std::string_view word : split(text, ' ')) {
      if (before == "cd") {
        roots_.push_back(normal_path(join_path(target_.package(), word)));
      }
      for (const std::string& root : Strings(roots_)) {
        const Strings files = before == "-m" ? imports_.of_module(std::string(word), root)
                                             : Strings{normal_path(join_path(root, word))};
        std::ranges::for_each(files, [&](const std::string& file) { add_script(file); });
      }
      before = word;
    }
  }

  Target& target_;
  const Workspace& workspace_;
  ScriptTexts& texts_;
  WorkspaceReader reader_{workspace_, target_.reads};
  PythonImports imports_{[this](const std::string& path) { return exists(path); },
                         [this](const std::string& path) { return read(path); }};
  Strings roots_;  ///< The folders in which scripts and modules are looked for.
  Strings python_;
  std::set<std::string> scripts_;
  std::map<std::string, bool> exists_;
  std::set<std::string> keys_;
};

}  // namespace

std::set<std::string> optional_keys_of(Target& target, const Workspace& workspace, ScriptTexts& texts) {
  return Search(target, workspace, texts).run();
}

}  // namespace mlbuild
