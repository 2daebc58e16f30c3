#include "action/manifest.h"

#include <cmath>

#include "base/encoding.h"
#include "base/value.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

TreeEntry file(const std::string& path, std::string_view bytes = "") {
  return {path, {Content::Kind::File, Digest::of(bytes), bytes.size()}, ""};
}

TreeEntry folder(const std::string& path) {
  return {path, {Content::Kind::Folder, {}, 0}, ""};
}

TEST_CASE("a manifest gives back fields of any bytes") {
  const std::string odd = std::string("tab\t line\n slash\\t \\") + '\0' + "\xFF";
  Manifest manifest;
  manifest.add("param", odd, odd);
  manifest.add("env", "", "");
  const std::vector<Manifest::Field> fields = Manifest(manifest.text()).parse();
  REQUIRE(fields.size() == 2);
  CHECK(fields[0].name == odd);
  CHECK(fields[0].value == odd);
  CHECK(fields[1].kind == "env");
}

TEST_CASE("a value cannot pass for further fields of the manifest") {
  Manifest two;
  two.add("env", "A", "1");
  two.add("env", "B", "2");
  Manifest one;
  one.add("env", "A", "1\nenv\tB\t2");
  CHECK(one.key() != two.key());
}

TEST_CASE("a manifest tells a file from an executable with the same bytes") {
  Manifest manifest;
  manifest.add("source", "run", Content{Content::Kind::Executable, Digest::of("x"), 1});
  const Content content = Manifest::content_in(manifest.parse().at(0).value);
  CHECK(content.kind == Content::Kind::Executable);
  CHECK(content.digest == Digest::of("x"));
  CHECK(Manifest::content_in("file of notes").kind == Content::Kind::None);
}

TEST_CASE("a tree reads back, and its size is that of its files") {
  const Tree tree = {folder("a"), file("a/x", "12"), file("b", "345")};
  CHECK(decode_tree(encode(tree)) == tree);
  CHECK(content_of(tree).size == 5);
}

TEST_CASE("a tree that could write outside its folder is refused") {
  const TreeEntry link = {"link", {Content::Kind::Link, {}, 0}, "/"};
  for (const Tree& tree : std::vector<Tree>{{file("../x")},
                                            {file("/x")},
                                            {file("")},
                                            {file("a/x")},
                                            {link, file("link/x")},
                                            {link, folder("link"), file("link/x")},
                                            {folder("a"), file("a/../../x")}}) {
    INFO(tree.back().path);
    CHECK_FALSE(decode_tree(encode(tree)));
  }
}

TEST_CASE("the differences of two trees name each path and what became of it") {
  const Tree before = {file("edited", "1"), file("gone"), file("same")};
  const Tree after = {file("edited", "2"), file("new"), file("same")};
  CHECK(tree_differences(before, after) == Strings{"edited changed", "new added", "gone removed"});
}

TEST_CASE("values that a step can tell apart have different JSON") {
  CHECK(Value::of_integer(1).json() == "1");
  CHECK(Value::of_float(1).json() == "1.0");
  CHECK(Value::of_string("1").json() == "\"1\"");
  CHECK(Value::of_float(std::nan("")).json() == "NaN");
  CHECK(Value::of_float(-HUGE_VAL).json() == "-Infinity");
}

}  // namespace
}  // namespace mlbuild::test
