#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "support/catch.h"
#include "support/process.h"
#include "support/report.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {

/// A temporary workspace in which a test drives the real binary.
///
///     TestWorkspace ws;
///     ws.write("BUILD.toml", step("a", "echo 1 > $OUT"));
///     CHECK(ws.ran() == "a");
///     CHECK(ws.output("a/out") == "1\n");
class TestWorkspace {
 public:
  /// As an expected exit status: 0, 1 or 2, but no crash.
  static constexpr int kAnyStatus = -1000;

  TestWorkspace();

  /// The folder with workspace.toml. Names given to the functions below start here, and may go up one
  /// level, which is the test's own too.
  std::string top;

  /// Applies to everything started from now on. Its folder is from `top`. Its variables are the tests' own,
  /// with a private HOME, the system's PATH, and of mlbuild's settings only MLBUILD_MIRRORS.
  Launch launch;

  std::string path(std::string_view name) const;

  /// Makes the folders above the file too. Returns its path.
  std::string write(std::string_view name, std::string_view bytes, unsigned mode = 0644) const;
  std::string read(std::string_view name) const;
  bool exists(std::string_view name) const;
  void remove(std::string_view name) const;

  /// The bytes of a file below mlbuild-out.
  std::string output(std::string_view name) const;

  void put_first_on_path(std::string_view folder);

  /// Starts mlbuild.
  Process start(const Strings& arguments) const;

  /// Runs mlbuild, and fails the test unless it exits with `status`.
  Outcome run(const Strings& arguments, int status = 0) const;

  /// Runs a build with --json: of `//...`, unless the first argument is a label or pattern.
  Report build(Strings arguments = {}, int status = 0) const;

  /// Builds, and gives the names of the targets that ran: sorted, and separated by spaces.
  std::string ran(const Strings& arguments = {}) const { return build(arguments).ran(); }

  /// Runs a bash script in `top`, which must succeed, and gives its standard output.
  std::string shell(const std::string& script) const;

  /// Skips the test unless a program of this name is on the workspace's PATH.
  void need_program(const std::string& name) const;

 private:
  TemporaryFolder outside_;
};

/// Declares a target whose one output is the file `out`, which is `$OUT` in its command, and whose real
/// runs `Report::starts` counts. `more` is further lines of the table.
std::string step(const std::string& name, const std::string& command, const std::string& more = {});

}  // namespace mlbuild::test
