#include "support/catch.h"

#include "base/text.h"
#include "os/fs/files.h"
#include "os/process/variables.h"

namespace mlbuild::test {

void check_mention(std::string_view text, std::string_view part, bool wanted, const char* file, int line) {
  INFO(file << ":" << line << ": looked for \"" << part << "\" in:\n" << text);
  const bool found = contains(text, part);
  CHECK(found == wanted);
}

void require_allowed_skip(const std::string& reason) {
  const std::string file = environment_variable("MLBUILD_TEST_ALLOWED_SKIPS").value_or("");
  if (file.empty()) {
    return;
  }
  const std::string allowed = read_file(file);
  for (const std::string_view line : split(allowed, '\n')) {
    if (!line.empty() && !line.starts_with('#') && reason.starts_with(line)) {
      return;
    }
  }
  FAIL("the test cannot run, and " << file << " does not list the reason: " << reason);
}

}  // namespace mlbuild::test
