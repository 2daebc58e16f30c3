#include "graph/label.h"

#include <cmath>

#include "graph/gate.h"
#include "graph/shell_script.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

std::string label_text(std::string_view text) {
  const std::optional<OutputLabel> parsed = parse_label(text, "here");
  return parsed ? parsed->label.text() + "#" + parsed->output : "malformed";
}

bool passes(std::string_view gate, double value) {
  return Gate::parse(gate).value().passes(value);
}

TEST_CASE("a label names a package, a target and perhaps an output") {
  CHECK(label_text("//a/b:name") == "//a/b:name#");
  CHECK(label_text("//:na-me_1#out") == "//:na-me_1#out");
  CHECK(label_text(":name") == "//here:name#");
  for (const char* text : {"name", "//a", "//a:", ":a b", ":a#", "//../a:b", "///a:b", "//a/:b", ":a:b",
                           ":a[x=1", "//@a.b:c", "//@:c"}) {
    INFO(text);
    CHECK(label_text(text) == "malformed");
  }
}

TEST_CASE("a value is a label only if it has a colon after its start") {
  CHECK(looks_like_label(":a"));
  CHECK(looks_like_label("//p:a"));
  CHECK_FALSE(looks_like_label("//data/x.csv"));
  CHECK_FALSE(looks_like_label("notes:today.txt"));
}

TEST_CASE("a member of a matrix has a folder below its target's") {
  const Label label = parse_label("//p:train[lr=0.1,seed=1]", "").value().label;
  CHECK(label.declared_name() == "train");
  CHECK(label.member() == "lr=0.1,seed=1");
  CHECK(label.output_folder() == "p/train/lr=0.1,seed=1");
}

TEST_CASE("a pattern is one target, a package or a tree") {
  CHECK(parse_pattern("//p:a", "").value().scope == Pattern::Scope::Target);
  CHECK(parse_pattern(":all", "p").value().scope == Pattern::Scope::Package);
  CHECK(parse_pattern("//p/q/...", "").value().scope == Pattern::Scope::Tree);
  CHECK(parse_pattern("//p/q/...", "").value().label.package == "p/q");
  CHECK(parse_pattern("//...", "p").value().label.package.empty());
  CHECK_FALSE(parse_pattern("//../...", ""));
}

TEST_CASE("a gate judges its edge by its sign") {
  CHECK(passes(">= 0.84", 0.84));
  CHECK_FALSE(passes("> 0.84", 0.84));
  CHECK(passes("<=1e-3", 0.001));
  CHECK_FALSE(passes("< 1", 1));
  CHECK(passes("== 2", 2));
  CHECK_FALSE(passes("!= 2", 2));
  CHECK(passes("> 0, < 1", 0.5));
  CHECK_FALSE(passes("> 0, < 1", 1.5));
}

TEST_CASE("NaN passes no gate") {
  for (const char* gate : {"< 1", "<= 1", "> 1", ">= 1", "== 1", "!= 1"}) {
    CHECK_FALSE(passes(gate, std::nan("")));
  }
}

TEST_CASE("a gate needs a sign and a number") {
  for (const char* text : {"", "0.84", ">=", "=> 1", "= 1", "> high", "> nan", "> 1 < 2"}) {
    INFO(text);
    CHECK_FALSE(Gate::parse(text));
  }
}

TEST_CASE("a placeholder's context is what bash makes of the text around it") {
  using Context = Placeholder::Context;
  const std::vector<std::pair<std::string_view, Context>> cases = {
      {"echo ${{x}}", Context::Bare},
      {"echo 'a' \"b\" \\\" ${{x}}", Context::Bare},
      {"echo \"$(echo ${{x}})\"", Context::Bare},
      {"echo $((1 << 2)); echo\necho ${{x}}", Context::Bare},
      {"cat <<E\n'\nE\necho ${{x}}", Context::Bare},
      {"echo \"it's ${{x}}\"", Context::DoubleQuoted},
      {"echo a#b '\"${{x}}'", Context::SingleQuoted},
      {"echo $'\\' ${{x}}'", Context::DollarQuoted},
      {"cat <<E\n'${{x}}'\nE", Context::Document},
      {"cat <<'E'\n${{x}}\nE", Context::LiteralDocument},
      {"echo \"$(( ${{x}} ))\"", Context::Unsafe},
      {"for ((i = 0; i < ${{x}}; i++)); do :; done", Context::Unsafe},
      {"echo ${text:${{x}}}", Context::Unsafe},
      {"echo ${list[${{x}}]}", Context::Unsafe},
  };
  for (const auto& [script, context] : cases) {
    INFO(script);
    const std::vector<Placeholder> found = find_script_placeholders(script);
    REQUIRE(found.size() == 1);
    CHECK(found[0].name == "x");
    CHECK(found[0].context == context);
  }
}

TEST_CASE("a placeholder in a comment or after a backslash is not one") {
  CHECK(find_script_placeholders("echo # ${{x}}").empty());
  CHECK(find_script_placeholders("echo \\${{x}}").empty());
}

}  // namespace
}  // namespace mlbuild::test
