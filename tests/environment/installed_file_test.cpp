#include "environment/host/installed_file.h"

#include "support/catch.h"

namespace mlbuild::test {
namespace {

std::string form(const std::string& top, const std::string& file, const std::string& bytes) {
  return portable_form("<python>/" + file, bytes,
                       Installations({{"<python>", top}, {"<workspace>", top + "-work"}}));
}

/// As conda leaves it: the string keeps its length, whatever the prefix.
std::string binary_with(std::string text) {
  text.resize(64, '\0');
  return "code" + text + "more code";
}

TEST_CASE("a binary that conda has written its prefix into is the same at a prefix of another length") {
  const std::string first = form("/a", "lib/z.so", binary_with("/a/lib:/a/share"));
  CHECK(first == form("/home/b/env", "lib/z.so", binary_with("/home/b/env/lib:/home/b/env/share")));
  CHECK(first != form("/home/b/env", "lib/z.so", binary_with("/home/b/env/lib:/a/share")));
}

TEST_CASE("a path that only starts as the installation's does is kept") {
  CHECK(form("/env", "x.pth", "/env2/lib\n/env/lib\n") == "/env2/lib\n<python>/lib\n");
}

TEST_CASE("pip's and uv's direct_url.json are the same if they name the same place in the workspace") {
  const std::string file = "p-1.dist-info/direct_url.json";
  const std::string pip = form("/a", file, R"({"dir_info": {"editable": true}, "url": "file:///a-work/p"})");
  CHECK(pip == form("/b", file, R"({"url":"file:///b-work/p","dir_info":{"editable":true}})"));
  CHECK(pip != form("/b", file, R"({"url":"file:///b-work/q","dir_info":{"editable":true}})"));
}

TEST_CASE("a RECORD counts by the package's own files") {
  const std::string file = "p-1.dist-info/RECORD";
  const std::string pip =
      form("/a", file, "p.py,sha256=1,1\r\n../../../bin/p,sha256=2,2\r\n__pycache__/p.pyc,,\r\n");
  CHECK(pip == form("/b", file, "../../../bin/p,sha256=3,3\np-1.dist-info/REQUESTED,,\np.py,sha256=1,1\n"));
  CHECK(pip != form("/b", file, "../../../bin/p,sha256=2,2\np.py,sha256=9,1\n"));
}

}  // namespace
}  // namespace mlbuild::test
