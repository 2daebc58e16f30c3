#include "support/catch.h"

#include "base/text.h"

namespace mlbuild::test {

void check_mention(std::string_view text, std::string_view part, bool wanted, const char* file, int line) {
  INFO(file << ":" << line << ": looked for \"" << part << "\" in:\n" << text);
  const bool found = contains(text, part);
  CHECK(found == wanted);
}

}  // namespace mlbuild::test
