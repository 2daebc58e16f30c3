// Random projects, adopted with `mlbuild add`, under random edits. Each build must give what the command
// gives by hand on a copy, and must not run if an earlier one used the same files and variables.
// MLBUILD_TEST_EDITS=10000 runs more edits in each sandbox, from the seed MLBUILD_TEST_SEED.

#include <fmt/format.h>

#include <random>
#include <set>

#include "base/path.h"
#include "e2e/every_sandbox.h"
#include "os/fs/files.h"
#include "os/process/variables.h"

namespace mlbuild::test {
namespace {

/// A piece of a script in both languages. `RandomAdoption::placeholders` lists the words that start with @.
struct ScriptStatement {
  std::string python;
  std::string shell;
  std::string uses;  ///< The files that it looks at and the folders that it lists, separated by spaces.
};

const std::vector<ScriptStatement> kReadingStatements = {
    {"print(value_in('@file'))", "tail -n 1 @file || echo absent", "@file"},
    {"print(exists(expanduser('@file')) and value_in('@file'))", "[ ! -f @file ] || tail -n 1 @file",
     "@file"},
    {"print(exists(expanduser('@file')) and getsize(expanduser('@file')))", "stat -L -c %s @file || true",
     "@file"},
    {"print(isdir(expanduser('@folder/sub')))", "[ ! -d @folder/sub ] || echo folder", "@folder/sub"},
    {"print(isdir(expanduser('@folder')) and sorted(os.listdir(expanduser('@folder'))))",
     "ls @folder/ || echo absent", "@folder"},
    {"print([value_in(path) for path in sorted(glob.glob(expanduser('@folder/*.csv')))])",
     "for path in @folder/*.csv; do tail -n 1 $path || echo absent; done",
     "@folder @folder/a.csv @folder/b.csv"},
    {"print(sorted(sorted(folders + files) for _, folders, files in os.walk(expanduser('@folder'))))",
     "find @folder/ -printf '%P %y\\n' | sort", "@folder @folder/sub"},
    {"print(os.path.islink(expanduser('@file')))", "[ ! -L @file ] || echo link", "@file"},
    {"try:\n    from local import value\n    print(value)\nexcept ImportError:\n    print('absent')",
     "[ ! -f local.py ] || (. ./local.py; echo $value)", "local.py"},
    {"print(os.environ.get('@VARIABLE'))", "echo \"${@VARIABLE-unset}\"", ""},
    {"print(os.getenv('@variable'.upper()))", "printenv @VARIABLE || echo unset", ""},
    {"print(expandvars(open('settings.cfg').read()))", "eval \"echo $(cat settings.cfg)\"", "settings.cfg"},
};

/// Each saves what the script has printed so far, so that a stale file differs from a fresh one.
const std::vector<ScriptStatement> kWritingStatements = {
    {"save('@new.txt')", "save > @new.txt", ""},
    {"save('runs/@new.txt')", "save > runs/@new.txt", ""},
    {"os.makedirs('logs/@new', exist_ok=True)\nsave('logs/@new/log')",
     "mkdir -p logs/@new; save > logs/@new/log", ""},
    {"save('train.log', 'a')\nsave('train.log', 'a')", "save >> train.log; save >> train.log", ""},
    {"save('partial')\nos.replace('partial', '@new.pt')", "save > partial; mv partial @new.pt", ""},
    {"os.mkdir('staged')\nsave('staged/model')\nos.rename('staged', '@new')",
     "mkdir staged; save > staged/model; mv staged @new", ""},
    {"save('scratch')\nprint(getsize('scratch'))\nos.remove('scratch')",
     "save > scratch; wc -c < scratch; rm scratch", ""},
    {"for epoch in range(int(open('epochs').read())):\n    save(f'runs/epoch{epoch + 1}.pt')",
     "for epoch in $(seq $(cat epochs)); do save > runs/epoch$epoch.pt; done", "epochs"},
    {"save('history.txt', 'a')", "save >> history.txt", "history.txt"},
};

const ScriptStatement kOutsideWrite = {"save('@results/@new')", "save > @results/@new", ""};

/// The one file of the user's that a script may change in place, which mlbuild may refuse by name.
const std::string kChangedInPlace = "history.txt";

const char* const kPythonPrelude = R"(import glob, os, sys
from os.path import exists, expanduser, expandvars, getsize, isdir
print('<began a>', file=sys.stderr)
sys.stdout = open('python.out', 'w', buffering=1)
def value_in(path):
    try:
        return open(expanduser(path)).read().split()[-1]
    except FileNotFoundError:
        return 'absent'
def save(path, mode='w'):
    with open(expanduser(path), mode) as file:
        file.write(f'saved as {path}\n' + open('python.out').read())
)";

const char* const kShellPrelude = R"(set -e
echo '<began a>' >&2
exec > shell.out
save() { echo saved; cat shell.out; }
)";

/// The edits below use these. A file's text is valid in both languages, and `large` is over 1 MiB.
const char* const kEditFunctions = R"(
prepare() { mkdir -p $(dirname $1); [ ! -L $1 ] || rm $1; }
small() { prepare $1; echo value=$2 > $1; }
large() { prepare $1; printf '#%1100000s\nvalue=%s\n' '' $2 > $1; }
is_plain() { [ -f $1 ] && [ ! -L $1 ]; }
git() { command git -c safe.directory="$PWD" -c user.name=Test -c user.email=test@example.com "$@"; }
commit() { git add -A; git commit -q --allow-empty -m edit; }
)";

const Strings kCreatingEdits = {
    "small @file @digit",
    "small @file @digit",
    "small @file @digit",
    "large @file @digit",
    "prepare @entry; ln -sfr @weights @entry",
    "prepare @entry; ln -sf $(realpath -m @weights) @entry",
    "mkdir -p @folder/sub",
};

const Strings kChangingEdits = {
    "small ../new @digit; prepare @file; mv ../new @file",
    "if is_plain @file; then touch -r @file ../times; small @file @digit; touch -r ../times @file; fi",
    "if is_plain @entry; then mv @entry ../new; mv ../new @folder/b.csv; fi",
    "touch -c @file",
    "rm -f @file",
    "rm -f @folder/*.csv @folder/sub/*",
    "rm -rf @folder/sub",
    "rm -rf @folder",
    "echo '${@VARIABLE}' > settings.cfg",
    "echo $((2 + @digit)) > epochs",  // Never fewer than `add` saw, as it may declare each as an output.
    "echo @digit >> history.txt",
    "rm -rf mlbuild-out/a",
};

const Strings kGitEdits = {"commit", "echo 'data/' > .gitignore",
                           "printf '%s\\n' '*.csv' '*.bin' local.py .env > .gitignore"};

const Strings kScriptVariables = {"SEED", "BATCH", "LAYERS"};

/// Files' texts by their paths.
using FileTexts = std::map<std::string, std::string>;

/// The padding of a large file is left out.
std::string short_text_of(const std::string& path) {
  const std::string text = read_file(path);
  return text.size() < 100'000 ? text : "(large) " + text.substr(text.rfind(" \n") + 2);
}

/// Adds the files and links below `folder`, apart from dot-folders and Python's and mlbuild's own.
void add_texts_below(const std::string& top, const std::string& folder, FileTexts& texts) {
  static const Strings skipped = {"__pycache__", "mlbuild-out", "BUILD.toml"};
  for (const FolderEntry& entry : list_folder(join_path(top, folder))) {
    const std::string name = join_path(folder, entry.name);
    const bool is_folder = entry.type == FolderEntry::Type::Folder;
    if (contains(skipped, entry.name) || (is_folder && entry.name.starts_with('.'))) {
      continue;
    }
    if (is_folder) {
      add_texts_below(top, name, texts);
    } else if (entry.type == FolderEntry::Type::Link) {
      texts[name] = "-> " + read_link(join_path(top, name)) + "\n";
    } else {
      texts[name] = short_text_of(join_path(top, name));
    }
  }
}

FileTexts texts_below(const std::string& top) {
  FileTexts texts;
  add_texts_below(top, "", texts);
  return texts;
}

std::string text_listing(const FileTexts& texts) {
  std::string listing;
  for (const auto& [name, text] : texts) {
    listing += "== " + name + "\n" + text;
  }
  return listing;
}

/// All that a script can learn by reading a file or listing a folder.
std::string appearance_of(const std::string& path) {
  const FileStatus status = status_of(path);
  std::string text = path + " " + read_link(path) + ":";
  if (status.is_file()) {
    return text + short_text_of(path);
  }
  if (!status.is_folder()) {
    return text + "absent\n";
  }
  for (const FolderEntry& entry : list_folder(path)) {
    const bool is_link = entry.type == FolderEntry::Type::Link;
    text += is_link ? appearance_of(join_path(path, entry.name)) : entry.name + "\n";
  }
  return text;
}

class RandomAdoption {
 public:
  RandomAdoption(unsigned seed, const Launch& sandbox, bool can_write_outside)
      : seed_(seed), random_(seed), can_write_outside_(can_write_outside) {
    ws_.launch.as_ordinary_user = sandbox.as_ordinary_user;
    ws_.launch.without_namespaces = sandbox.without_namespaces;
    has_python_ = seed % 3 != 0;
    has_shell_ = seed % 3 != 1;
    in_git_ = pick(3) != 0;

    for (int i = 0; i < 8; ++i) {
      add_statement();
    }
    std::string script =
        "mkdir runs ../results ../home/results ../elsewhere; touch runs/.gitkeep history.txt\n"
        "ln -s ../elsewhere linked; echo 2 > epochs; echo '${SEED}' > settings.cfg\n";
    for (int i = 0; i < 10; ++i) {
      script += filled_edit(one_of(kCreatingEdits)) + "\n";
    }
    for (const std::string& name : kScriptVariables) {
      set_variable(name);
    }
    write_scripts();
    if (in_git_) {
      script += "git init -q --template=; printf '%s\\n' data/ local.py .env '*.bin' > .gitignore; commit";
    }
    apply(script);
  }

  void adopt() {
    const Strings command = words();
    run_and_compare({"add", "--json", "a", "--", command[0], command[1]});
    adopted_ = lines_.size();
  }

  void build() { run_and_compare({"//:a", "--json"}); }

  /// Values come from small sets, so that edits often return to an earlier state.
  void edit() {
    const size_t choice = pick(20);
    if (choice < 3) {
      set_variable(one_of(kScriptVariables));
    } else if (choice < 5) {
      add_statement();
    } else if (choice == 5 && lines_.size() > adopted_) {
      history_ += "drop the last statement\n";
      lines_.pop_back();
    } else if (choice == 6 && has_python_) {
      history_ += "add a comment to main.py\n";
      comments_ += "# A comment.\n";
    } else if (choice == 7 && in_git_) {
      apply(one_of(kGitEdits));
    } else {
      apply(filled_edit(one_of(choice < 13 ? kCreatingEdits : kChangingEdits)));
    }
    write_scripts();
  }

  size_t hits() const { return hits_; }

 private:
  using Placeholders = std::map<std::string, std::string>;

  struct Line {
    bool is_python = false;
    std::string code;
    std::string uses;
  };

  struct Written {
    FileTexts inside;
    FileTexts outside;
  };

  size_t pick(size_t count) { return random_() % count; }

  template <class Item>
  const Item& one_of(const std::vector<Item>& items) {
    return items[pick(items.size())];
  }

  Placeholders placeholders() {
    const std::string folder =
        one_of(Strings{"conf", "data", "data", "../outside", ws_.path("../outside"), "~/sets", "linked"});
    const std::string entry = folder + "/" + one_of(Strings{"a.csv", "b.csv", "c.txt", "sub/d.csv"});
    const std::string weights = one_of(Strings{"weights.bin", "../weights.bin"});
    const std::string loose = one_of(Strings{"local.py", ".env", weights});
    const std::string variable = one_of(kScriptVariables);
    return {
        {"@folder", folder},
        {"@entry", entry},
        {"@weights", weights},  // What links lead to. It is never a link, so there is no loop.
        {"@file", pick(4) == 0 ? loose : entry},
        {"@VARIABLE", variable},
        {"@variable", lowercase(variable)},
        {"@new", "made_" + std::string(1, static_cast<char>('a' + statements_made_))},
        {"@results", one_of(Strings{"../results", ws_.path("../results"), "~/results"})},
    };
  }

  static std::string filled(std::string text, const Placeholders& values) {
    for (const auto& [name, value] : values) {
      text = replace_all(text, name, value);
    }
    return text;
  }

  /// Most edits go where the script looks. They reach the folder behind the link `linked` directly.
  std::string filled_edit(const std::string& edit) {
    Placeholders values = used_places_.empty() || pick(4) == 0 ? placeholders() : one_of(used_places_);
    values["@digit"] = std::to_string(pick(3));
    values["@VARIABLE"] = one_of(kScriptVariables);
    return replace_all(filled(edit, values), "linked", "../elsewhere");
  }

  void apply(const std::string& script) {
    history_ += script + "\n";
    INFO(description());
    ws_.shell(kEditFunctions + script);
  }

  void set_variable(const std::string& name) {
    const std::string value = one_of(Strings{"unset", "", "1", "2"});
    if (value == "unset") {
      history_ += "unset " + name + "\n";
      ws_.launch.env.erase(name);
    } else {
      history_ += "export " + name + "=" + value + "\n";
      ws_.launch.env[name] = value;
    }
  }

  void add_statement() {
    const size_t choice = pick(16);
    const ScriptStatement& statement = choice == 0 && can_write_outside_
                                           ? kOutsideWrite
                                           : one_of(choice < 5 ? kWritingStatements : kReadingStatements);
    const Placeholders values = placeholders();
    if (contains(statement.uses, "@")) {
      used_places_.push_back(values);
    }
    const bool is_python = has_python_ && (!has_shell_ || pick(2) == 0);
    const std::string code = filled(is_python ? statement.python : statement.shell, values);
    ++statements_made_;
    lines_.push_back({is_python, code, filled(statement.uses, values)});
    history_ += fmt::format("add to {}: {}\n", is_python ? "main.py" : "run.sh", code);
  }

  std::string code_in(bool python) const {
    std::string code;
    for (const Line& line : lines_) {
      code += line.is_python == python ? line.code + "\n" : "";
    }
    return code;
  }

  void write_scripts() const {
    const auto update = [&](const std::string& name, const std::string& text) {
      if (try_read_file(ws_.path(name)) != text) {
        ws_.write(name, text);
      }
    };
    if (has_python_) {
      update("main.py", comments_ + kPythonPrelude + code_in(true));
    }
    if (has_shell_) {
      update("run.sh", kShellPrelude + code_in(false) + (has_python_ ? "python3 main.py\n" : ""));
    }
  }

  Strings words() const { return has_shell_ ? Strings{"bash", "run.sh"} : Strings{"python3", "main.py"}; }

  /// The code, the files that it uses, and the variables that either of them names.
  std::string all_that_it_uses() const {
    std::string text = code_in(true) + code_in(false);
    for (const Line& line : lines_) {
      for (const std::string_view path : split(line.uses, ' ')) {
        text += appearance_of(path_from(ws_.top, replace_all(path, "~", "../home")));
      }
    }
    const std::string names = lowercase(replace_all(text, ws_.path(".."), ""));
    for (const std::string& name : kScriptVariables) {
      if (contains(names, lowercase(name)) && ws_.launch.env.contains(name)) {
        text += name + "=" + ws_.launch.env.at(name) + "\n";
      }
    }
    return text;
  }

  /// The files below `folder` that the workspace does not have with the same text.
  FileTexts new_files_in(const std::string& folder) const {
    const FileTexts originals = texts_below(ws_.top);
    FileTexts texts = texts_below(ws_.path(folder));
    std::erase_if(texts, [&](const auto& file) {
      return originals.contains(file.first) && originals.at(file.first) == file.second;
    });
    return texts;
  }

  /// The copy lies beside the workspace, so that `../` leads to the same files.
  Written run_by_hand() const {
    ws_.shell(
        "mkdir ../copy; GLOBIGNORE=.git:.mlbuild:mlbuild-out; cp -a * ../copy; cd ../copy; unset "
        "GLOBIGNORE; " +
        join(words(), " "));
    Written written = {.inside = new_files_in("../copy")};
    ws_.remove("../copy");
    for (const std::string folder : {"../results", "../home/results"}) {
      add_texts_below(ws_.top, folder, written.outside);
    }
    for (const auto& [name, text] : written.outside) {
      ws_.remove(name);
    }
    return written;
  }

  /// The texts of all that is kept with the target's run, its leftovers included.
  Strings kept_texts() const {
    ws_.run({"get", "//:a", "--to", ws_.path("../kept")});
    Strings texts =
        transformed(texts_below(ws_.path("../kept")), [](const auto& file) { return file.second; });
    ws_.remove("../kept");
    return texts;
  }

  /// Says whether there were any.
  bool drop_changes_in_place() {
    const size_t dropped =
        std::erase_if(lines_, [](const Line& line) { return line.uses == kChangedInPlace; });
    history_ += "drop the statements that change " + kChangedInPlace + "\n";
    write_scripts();
    return dropped > 0;
  }

  void run_and_compare(const Strings& arguments) {
    history_ += "mlbuild " + join(arguments, " ") + "\n";
    INFO(description());
    const Written wanted = run_by_hand();
    const std::string users_files = text_listing(texts_below(ws_.path("..")));
    const Outcome outcome = ws_.run(arguments, TestWorkspace::kAnyStatus);
    INFO(outcome.out << outcome.err);
    REQUIRE(text_listing(texts_below(ws_.path(".."))) == users_files);

    const bool is_refused = outcome.status != 0 && contains(outcome.out + outcome.err, kChangedInPlace);
    if (is_refused && !has_adopted_a_change_in_place() && drop_changes_in_place()) {
      run_and_compare(arguments);
      return;
    }
    REQUIRE(outcome.status == 0);

    const std::string built = text_listing(new_files_in("mlbuild-out/a"));
    const std::string by_hand = text_listing(wanted.inside);
    REQUIRE(built == by_hand);
    const Strings kept = wanted.outside.empty() ? Strings() : kept_texts();
    for (const auto& [name, text] : wanted.outside) {
      INFO("it wrote " << name);
      REQUIRE(contains(kept, text));
    }
    if (!seen_.insert(all_that_it_uses()).second) {
      INFO("an earlier run used the same files and variables");
      const Report report(outcome);
      REQUIRE(report["//:a"].status == "cached");
      ++hits_;
    }
  }

  bool has_adopted_a_change_in_place() const {
    return std::any_of(lines_.begin(), lines_.begin() + adopted_,
                       [](const Line& line) { return line.uses == kChangedInPlace; });
  }

  std::string description() const {
    return fmt::format("MLBUILD_TEST_SEED={}\n\nThe edits:\n{}\nThe files now:\n{}== ws/BUILD.toml\n{}",
                       seed_, history_, text_listing(texts_below(ws_.path(".."))),
                       try_read_file(ws_.path("BUILD.toml")).value_or(""));
  }

  unsigned seed_;
  std::mt19937 random_;
  bool can_write_outside_;
  bool has_python_ = false;
  bool has_shell_ = false;
  bool in_git_ = false;
  std::vector<Line> lines_;
  std::vector<Placeholders> used_places_;
  size_t statements_made_ = 0;
  size_t adopted_ = 0;  ///< The lines that `add` saw. They stay, as they may write a declared output.
  std::string comments_;
  std::string history_;
  std::set<std::string> seen_;
  size_t hits_ = 0;
  TestWorkspace ws_;
};

TEST_IN_EVERY_SANDBOX(compare_random_projects,
                      "a random project under random edits builds as it runs by hand") {
  constexpr int kEditsOfOneProject = 8;
  ws.need_program("python3");
  ws.need_program("git");
  const bool can_write_outside = sandbox_of(ws) == "namespaces";
  const int edits = std::stoi(environment_variable("MLBUILD_TEST_EDITS").value_or("16"));
  // Each sandbox gets projects of its own, unless a seed is given.
  const int own = 1 + (ws.launch.as_ordinary_user ? 1000 : 0) + (ws.launch.without_namespaces ? 2000 : 0);
  int seed = std::stoi(environment_variable("MLBUILD_TEST_SEED").value_or(std::to_string(own)));
  int done = 0;
  size_t hits = 0;
  for (; done < edits; done += kEditsOfOneProject, ++seed) {
    RandomAdoption project(seed, ws.launch, can_write_outside);
    project.adopt();
    for (int round = 0; round < kEditsOfOneProject; ++round) {
      project.edit();
      project.build();
    }
    hits += project.hits();
  }
  fmt::print("{} edits, after {} of which the build had to be a hit\n", done, hits);
  CHECK(hits > 0);
}

}  // namespace
}  // namespace mlbuild::test
