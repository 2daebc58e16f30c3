#include "support/workspace.h"

#include <unistd.h>

#include "base/path.h"
#include "os/fs/files.h"
#include "support/confinement.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

Variables inherited_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    const bool is_setting = name.starts_with("MLBUILD_") || name.starts_with("GIT_") ||
                            name.starts_with("PYTHON") || name.starts_with("XDG_") || name == "NO_COLOR";
    if (!is_setting || name == "MLBUILD_MIRRORS") {
      variables[name] = text.substr(name.size() + 1);
    }
  }
  return variables;
}

void give_away(const std::string& path) {
  // A needless chown would look like an edit.
  struct stat status = {};
  const bool needed = lstat(path.c_str(), &status) == 0 && status.st_uid != kOrdinaryUser;
  if (needed && lchown(path.c_str(), kOrdinaryUser, kOrdinaryUser) != 0) {
    SKIP("this machine has no ordinary user to give files to");
  }
}

/// Everything but what mlbuild made, which is that user's already.
void give_to_ordinary_user(const std::string& path) {
  give_away(path);
  for (const FolderEntry& entry : list_folder(path)) {
    const std::string below = join_path(path, entry.name);
    if (entry.name == ".mlbuild" || entry.name == "mlbuild-out") {
      continue;
    }
    if (entry.type == FolderEntry::Type::Folder) {
      give_to_ordinary_user(below);
    } else {
      give_away(below);
    }
  }
}

}  // namespace

TestWorkspace::TestWorkspace() {
  top = outside_.path("ws");
  write("workspace.toml", "");
  make_folders(outside_.path("home"));
  launch.env = inherited_variables();
  launch.env["HOME"] = outside_.path("home");
  const std::string first = environment_variable("MLBUILD_TEST_PATH").value_or("");
  launch.env["PATH"] = (first.empty() ? "" : first + ":") + "/usr/local/bin:/usr/bin:/bin";
  launch.env["TERM"] = "xterm";
  launch.env["AWS_EC2_METADATA_DISABLED"] = "true";
  launch.env["no_proxy"] = "127.0.0.1," + launch.env["no_proxy"];
}

std::string TestWorkspace::path(std::string_view name) const {
  return normal_path(join_path(top, name));
}

std::string TestWorkspace::write(std::string_view name, std::string_view bytes, unsigned mode) const {
  put_file(path(name), bytes, mode);
  return path(name);
}

std::string TestWorkspace::read(std::string_view name) const {
  return read_file(path(name));
}

bool TestWorkspace::exists(std::string_view name) const {
  return link_status_of(path(name)).exists();
}

void TestWorkspace::remove(std::string_view name) const {
  REQUIRE(remove_tree(path(name)));
}

std::string TestWorkspace::output(std::string_view name) const {
  return read(join_path("mlbuild-out", name));
}

void TestWorkspace::put_first_on_path(std::string_view folder) {
  launch.env["PATH"] = path(folder) + ":" + launch.env["PATH"];
}

Process TestWorkspace::start(const Strings& arguments) const {
  if (launch.as_ordinary_user && getuid() == 0) {
    give_to_ordinary_user(outside_.path());
  }
  Strings words = {mlbuild_program()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  Launch here = launch;
  here.folder = path(launch.folder);
  return {words, here};
}

Outcome TestWorkspace::run(const Strings& arguments, int status) const {
  INFO("mlbuild " << join(arguments, " "));
  Outcome outcome = start(arguments).wait(600);
  INFO(outcome.out.substr(0, 4000) << outcome.err.substr(0, 8000));
  if (status == kAnyStatus) {
    REQUIRE((outcome.status >= 0 && outcome.status <= 2));
  } else {
    REQUIRE(outcome.status == status);
  }
  return outcome;
}

Report TestWorkspace::build(Strings arguments, int status) const {
  if (arguments.empty() || !(arguments[0].starts_with("//") || arguments[0].starts_with(":"))) {
    arguments.insert(arguments.begin(), "//...");
  }
  arguments.emplace_back("--json");
  return Report(run(arguments, status));
}

std::string TestWorkspace::shell(const std::string& script) const {
  const Outcome outcome = Process({"bash", "-euo", "pipefail", "-c", script}, {top, launch.env}).wait(600);
  INFO(script << "\n" << outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

void TestWorkspace::need_program(const std::string& name) const {
  if (shell("command -v " + name + " || true").empty()) {
    SKIP(name + " is not installed");
  }
}

std::string step(const std::string& name, const std::string& command, const std::string& more) {
  // The mark is put together by the shell, so that a message which quotes the command does not hold it.
  const std::string start = "printf '<%s " + name + ">\\n' began >&2; OUT=${{outputs.out}}; ";
  return "[" + name + "]\noutputs = { out = \"out\" }\ncommand = " + quote(start + command) + "\n" + more +
         "\n";
}

}  // namespace mlbuild::test
