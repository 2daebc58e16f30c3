#include "apply/config_editor.h"

#include "apply/entry_place.h"
#include "support/catch.h"

namespace mlbuild::apply {
namespace {

/// The text after `keys` is set to `value`, which is written in the same format; or removed, without one.
std::string after_edit(const std::string& name, const std::string& text, const Strings& keys,
                       const std::string& value = "", const std::optional<std::string>& after = {}) {
  const ParamsFormat format = params_format_of(name).value();
  ConfigEditor editor(text, format, name);
  const std::string document = format == ParamsFormat::Toml ? "v = " + value : "{\"v\": " + value + "}";
  const bool could = value.empty() ? editor.remove(keys)
                                   : editor.set(keys, parse_as_spelled(document, format, name)["v"], after);
  CHECK((could || editor.text() == text));
  return could ? editor.text() : "refused";
}

TEST_CASE("a TOML value is replaced where it stands") {
  CHECK(after_edit("a.toml", "[a]\np = { s = 'é}', lr = 0.1 } # c\n", {"a", "p", "lr"}, "1e-3") ==
        "[a]\np = { s = 'é}', lr = 1e-3 } # c\n");
  CHECK(after_edit("a.toml", "\xEF\xBB\xBFx = 1e-3# c\r\ny = 2", {"x"}, "0.001") ==
        "\xEF\xBB\xBFx = 0.001 # c\r\ny = 2");
  CHECK(after_edit("a.toml", "x = [\n  1, # one\n  2,\n]\n", {"x"}, "[1, 3]") ==
        "x = [\n  1, # one\n  3,\n]\n");
  CHECK(after_edit("a.toml", "x = [\n  1, # ]\n]\ny = 1\n", {"x"}, "[1, 3]") == "x = [1, 3]\ny = 1\n");
  CHECK(after_edit("a.toml", "x = \"\"\"\na \" b\n\"\"\" # c\n", {"x"}, "\"a\\nb\"") ==
        "x = '''\na\nb''' # c\n");
}

TEST_CASE("a TOML key is added and removed in the style of its table") {
  const Strings keys{"a", "p", "m.n"};
  for (const auto& [without, with] : std::vector<std::pair<std::string, std::string>>{
           {"[a]\np = { x = 1 }\n", "[a]\np = { x = 1, \"m.n\" = 2 }\n"},
           {"[a]\np.x = 1 # c\nq = 1\n", "[a]\np.x = 1 # c\np.\"m.n\" = 2\nq = 1\n"},
           {"[a.p]\r\n  x = 1\r\n\r\n[b]\r\n", "[a.p]\r\n  x = 1\r\n  \"m.n\" = 2\r\n\r\n[b]\r\n"},
           {"[a.p]\n[b]\n", "[a.p]\n\"m.n\" = 2\n[b]\n"},
           {"[a]\nq = 1\n[a.r]\ns = 1\n", "[a]\nq = 1\np = { \"m.n\" = 2 }\n[a.r]\ns = 1\n"}}) {
    CHECK(after_edit("a.toml", without, keys, "2") == with);
    CHECK(after_edit("a.toml", with, keys) == without);
  }
  CHECK(after_edit("a.toml", "p = {}\n", {"p", "x"}, "2") == "p = { x = 2 }\n");
}

TEST_CASE("a YAML value is replaced where it stands") {
  CHECK(after_edit("a.yaml", "# é\na:\n  x:   a b  # c\n", {"a", "x"}, "\"no\"") ==
        "# é\na:\n  x:   \"no\"  # c\n");
  CHECK(after_edit("a.yaml", "x: 'it''s' # c\r\ny: # d\r\nz:\r\n", {"x"}, "1") ==
        "x: 1 # c\r\ny: # d\r\nz:\r\n");
  CHECK(after_edit("a.yaml", "y: # d\nz:\n", {"y"}, "1") == "y: 1 # d\nz:\n");
  CHECK(after_edit("a.yaml", "y: # d\nz:", {"z"}, "1") == "y: # d\nz: 1");
  CHECK(after_edit("a.yaml", "x:\n- 1 # c\n- 2\ny: 1\n", {"x"}, "[1, 3]") == "x:\n- 1 # c\n- 3\ny: 1\n");
  CHECK(after_edit("a.yaml", "x:\n  - 1\n# c\ny: 1\n", {"x"}, "[2, 3]") == "x:\n  - 2\n  - 3\n# c\ny: 1\n");
  CHECK(after_edit("a.yaml", "x: |\n  a\n  b\ny: 1\n", {"x"}, "c") == "x: c\ny: 1\n");
  CHECK(after_edit("a.yaml", "a: {x: [1], y: 2}\n", {"a", "y"}, "null") == "a: {x: [1], y: null}\n");
}

TEST_CASE("a YAML key goes back to its place among the others") {
  CHECK(after_edit("a.yaml", "a:\n  x: 1\n  z: 3\n", {"a", "y"}, "2", "x") ==
        "a:\n  x: 1\n  \"y\": 2\n  z: 3\n");
  CHECK(after_edit("a.yaml", "a:\n  z: 3\n", {"a", "y"}, "2", "") == "a:\n  \"y\": 2\n  z: 3\n");
  CHECK(after_edit("a.yaml", "a:\n  z:\n  - 3\nb: 1\n", {"a", "z"}) == "b: 1\n");
}

TEST_CASE("an alias follows its anchor, and an edit that would reach another key is refused") {
  const std::string text = "a: &a\n  x: &x 1\nb: *x\nc: *a\nd:\n  <<: *a\n";
  CHECK(after_edit("a.yaml", text, {"a", "x"}, "2") == replace_all(text, "&x 1", "&x 2"));
  CHECK(after_edit("a.yaml", text, {"b"}, "2") == replace_all(text, "*x", "2"));
  CHECK(after_edit("a.yaml", text, {"d", "x"}, "2") == text + "  \"x\": 2\n");
  CHECK(after_edit("a.yaml", text, {"c", "x"}, "2") == "refused");
}

TEST_CASE("JSON stays JSON") {
  const std::string text = "{\n\t\"a\": {\"x\":1},\n\t\"b\": \"\\\"\"\n}\n";
  CHECK(after_edit("a.json", text, {"a", "x"}, "[\"s\"]") == replace_all(text, ":1", ":[\"s\"]"));
  CHECK(after_edit("a.json", text, {"c"}, "true") == replace_all(text, "\n}", ",\n\t\"c\": true\n}"));
  CHECK(after_edit("a.json", text, {"b"}) == "{\n\t\"a\": {\"x\":1}\n}\n");
  CHECK(after_edit("a.json", text, {"a"}) == "{\n\t\"b\": \"\\\"\"\n}\n");
}

}  // namespace
}  // namespace mlbuild::apply
