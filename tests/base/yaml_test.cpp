#include "base/yaml.h"

#include <fmt/format.h>

#include "base/saved_text.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

using namespace std::string_literals;

/// "LINE: message", or "read".
std::string verdict(const std::string& text) {
  try {
    parse_yaml(text, "a.yaml");
    return "read";
  } catch (const Error& error) {
    return fmt::format("{}: {}", error.location().line, error.what());
  }
}

TEST_CASE("a tab that indents YAML is named, on its line") {
  const std::vector<std::pair<std::string, int>> cases{
      {"\ta: 1\n", 1},
      {"a:\n\tb: 1\n", 2},
      {"a:\n  b: 1\n\tc: 2\n", 3},
      {"a:\n  b: 1\n  \tc: 2\n", 3},
      {"a:\n  b: 'x'\n\n\tc: 2\n", 4},
      {"a:\n\t- x\n", 2},
      {"a:\n  - x\n\t- y\n", 3},
      {"a:\n  -\tb: 1\n", 2},
      {"a: |\n  x\n\ty\n", 3},
      {"a: |\n\tx\n", 2},
      {"a:\r\n  b: [1]\r\n\tc: 2\r\n", 3},
  };
  for (const auto& [text, line] : cases) {
    INFO(text);
    CHECK_MENTIONS(verdict(text), fmt::format("{}: there is a tab", line));
  }
}

TEST_CASE("a no-break space that stands for a space in YAML is named, on its line") {
  const std::vector<std::pair<std::string, int>> cases{
      {"a:\n~~b: 1\n", 2},        {"a:\n  b:~1\n", 2},  {"a: 1\nb:~2\nc: 3\n", 2},
      {"a: 1\nb:~2\n", 2},        {"a: ~1\n", 1},       {"a: 0.1~\n", 1},
      {"a: 1~# note\n", 1},       {"a:~\n  b: 1\n", 1}, {"a:\n  -~x\n", 2},
      {"a:\n  - x\n  -~y\n", 3},  {"a: [x,~y]\n", 1},   {"a: 1\n~\nb: 2\n", 2},
      {"a: 'x'~\nb: 2\n", 1},     {"a: |~\n  x\n", 1},  {"a: |\n  ~x\nb:~2\nc: 3\n", 3},
      {"a:\n  b: 1\n~ c: 2\n", 3}};
  for (const auto& [text, line] : cases) {
    INFO(text);
    for (const char* space : {"\u00A0", "\u202F"}) {
      CHECK_MENTIONS(verdict(replace_all(text, "~", space)),
                     fmt::format("{}: there is a no-break space", line));
    }
  }
  CHECK_MENTIONS(verdict("\xFF\xFE"
                         "a\0:\0\n\0\xA0\0b\0:\0"s),
                 "2: there is a no-break space");
}

TEST_CASE("tabs and no-break spaces are text where YAML allows them") {
  const Yaml read =
      parse_yaml("a:\t10\u00A0km\t# note:\u00A0\nb: '\u00A0x'\nc: |\n  x\n  \t\u00A0y\n", "a.yaml");
  CHECK(read["a"].text == "10\u00A0km");
  CHECK(read["b"].text == "\u00A0x");
  CHECK(read["c"].text == "x\n\t\u00A0y\n");
  CHECK(verdict("{\n\t\"a\": [\n\t\t1\n\t]\n}\n") == "read");
  CHECK_MENTIONS(verdict("{\n\t\"a\": \"x\"\n\t\"b\": 2\n}\n"), "this is not YAML");
  CHECK_MENTIONS(verdict("a: |\n  \u00A0x\nb: c: d\n"), "3: this is not YAML");
}

TEST_CASE("UTF-16 in either byte order is read as the same text") {
  CHECK(plain_text("\xFF\xFE\xE9\0\x3D\xD8\x42\xDE\r\0\n\0"s, "f") == "é🙂\n");
  CHECK(plain_text("\xFE\xFF\0\xE9\xD8\x3D\xDE\x42\0\n"s, "f") == "é🙂\n");
  CHECK_MENTIONS(verdict("\xFF\xFE"
                         "a\0:\0 \0\x3D\xD8x\0"s),
                 "starts as UTF-16, but line 1 is not");
  CHECK_MENTIONS(verdict("\xFF\xFE\n\0\n"s), "starts as UTF-16, but line 2 is not");
}

}  // namespace
}  // namespace mlbuild::test
