#include "cli/output/layout.h"

#include "support/workspace.h"

namespace mlbuild::test {
namespace {

using cli::table_text;
using cli::wrapped;

TEST_CASE("a long line is broken at spaces, and its rest is indented") {
  CHECK(wrapped("one two three", 13) == "one two three");
  CHECK(wrapped("one two three", 12) == "one two\n  three");
  CHECK(wrapped("  one two three\n\nfour\n", 10, 1) == "  one two\n   three\n\nfour\n");
  CHECK(wrapped("unbreakable word", 5) == "unbreakable\n word");
}

TEST_CASE("width is counted in characters, without colour codes") {
  CHECK(wrapped("\x1b[31mé\x1b[0m ééé", 5) == "\x1b[31mé\x1b[0m ééé");
}

TEST_CASE("a field moves to the next line whole, if it fits there") {
  CHECK(wrapped("ran  loss 0.4  accuracy 0.9", 24) == "ran  loss 0.4\n  accuracy 0.9");
}

TEST_CASE("what a user would copy is not broken, at any width") {
  const TestWorkspace ws;
  const std::string path = ws.write("my data sets/first try.csv", "");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"it isn't there; run `git lfs pull` and try again", "`git lfs pull`"},
      {"it has no param \"batch size\" at all", "\"batch size\""},
      {"try '//:a[name=x y]' instead", "'//:a[name=x y]'"},
      {"add to //:a: inputs = { name = \"a b\" }, and use it", "inputs = { name = \"a b\" },"},
      {"add to //:a: network = true", "network = true"},
      {"it is kept until gc: mlbuild get 12 --to old; look there", "mlbuild get 12 --to old;"},
      {"next: cd new && mlbuild //...", "cd new && mlbuild //..."},
      {"cannot read " + path + ": permission denied", path},
  };
  for (const auto& [line, whole] : cases) {
    CHECK(contains(wrapped(line, 10), "\n"));
    for (size_t width = 1; width < line.size(); ++width) {
      CHECK_MENTIONS(wrapped(line, width), whole);
    }
  }
}

TEST_CASE("a table's last column is wrapped in place, or goes below its row") {
  const std::string text = "one two three four five six seven eight nine ten";
  CHECK(table_text({{"a", text}, {"bcd", ""}}, 80) == "a    " + text + "\nbcd\n");
  CHECK(table_text({{"a", text}}, 44) == "a  one two three four five six seven eight\n   nine ten\n");
  CHECK(table_text({{"a-very-long-first-cell", text}}, 55) == "a-very-long-first-cell\n    " + text + "\n");
}

}  // namespace
}  // namespace mlbuild::test
