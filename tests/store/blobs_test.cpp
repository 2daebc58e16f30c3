#include <sys/stat.h>

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/units.h"
#include "store/outputs/output_folder.h"
#include "store/store.h"
#include "store/text_search.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

struct TestStore : TemporaryFolder {
  FileDigests digests{path("digests")};
  Store store{path("store"), digests};

  /// Moves a file or folder into the store.
  Content take(const std::string& name) {
    const Scan scan = scan_output(path(name), digests);
    store.put_moved(path(name), scan);
    return scan.content;
  }

  Content take_file(std::string_view bytes) {
    write("made", bytes);
    return take("made");
  }

  void damage(const Digest& digest) const { replace_file(store.layout().blob(digest), "damaged"); }
  bool has_file_for(const Digest& digest) const { return status_of(store.layout().blob(digest)).exists(); }
};

Strings paths_of(const Scan& scan) {
  Strings paths;
  std::ranges::transform(*scan.tree, std::back_inserter(paths), &TreeEntry::path);
  return paths;
}

TEST_CASE("a blob appears only when it is whole") {
  TestStore top;
  const auto break_off = [](const ByteSink& sink) {
    sink("half");
    throw failure("the source broke off");
  };
  CHECK_THROWS_AS(top.store.put_stream(break_off), Error);
  CHECK_FALSE(top.has_file_for(Digest::of("half")));

  const Digest digest = top.store.put_stream([&](const ByteSink& sink) {
    sink("half");
    sink(" and half");
    CHECK_FALSE(top.has_file_for(Digest::of("half and half")));
  });
  CHECK(top.store.get_bytes(digest) == "half and half");
}

TEST_CASE("a file is not stored under a digest that it does not have") {
  TestStore top;
  const Digest digest = Digest::of("as scanned");
  CHECK_FALSE(top.store.put_copy(top.write("file", "edited since"), digest));
  CHECK_FALSE(top.store.put_copy(top.path("absent"), digest));
  CHECK_FALSE(top.has_file_for(digest));
  CHECK(top.store.put_copy(top.write("file", "as scanned"), digest));
  CHECK(top.store.has_blob(digest));
}

TEST_CASE("a damaged blob is never given out, and is removed") {
  TestStore top;
  const Content file = top.take_file("weights");
  top.damage(file.digest);
  CHECK_FALSE(top.store.get_bytes(file.digest));
  CHECK_FALSE(top.has_file_for(file.digest));

  top.damage(file.digest);
  CHECK_FALSE(top.store.get_copy(file, top.path("copy")));
  CHECK_FALSE(status_of(top.path("copy")).exists());
  CHECK_FALSE(top.has_file_for(file.digest));
}

TEST_CASE("a damaged blob is repaired from a sound spare copy only") {
  TestStore top;
  const Content file = top.take_file("weights");
  top.damage(file.digest);
  CHECK_FALSE(top.store.has_content(file, top.write("spare", "other")));
  CHECK(top.store.has_content(file, top.write("spare", "weights")));
  CHECK(top.store.get_bytes(file.digest) == "weights");
}

TEST_CASE("a stored folder comes back with its links, programs and empty folders") {
  TestStore top;
  top.write("made/deep/data", "1");
  top.write("made/run", "2", 0755);
  make_folders(top.path("made/empty"));
  make_link("deep/data", top.path("made/latest"));
  const Content folder = top.take("made");

  REQUIRE(top.store.get_copy(folder, top.path("copy")));
  CHECK(scan_output(top.path("copy"), top.digests).content == folder);
  CHECK(read_link(top.path("copy/latest")) == "deep/data");
  CHECK(status_of(top.path("copy/run")).is_executable());
  CHECK(status_of(top.path("copy/empty")).is_folder());

  top.damage(Digest::of("1"));
  CHECK_FALSE(top.store.has_content(folder, ""));
}

TEST_CASE("a stored listing with a path that leaves its folder is refused") {
  TestStore top;
  const Tree tree{{"../outside", top.take_file("x"), ""}};
  CHECK(top.store.get_tree(top.store.put_bytes(encode(tree))) == nullptr);
}

TEST_CASE("a scan of sources follows links and leaves out tools' state, and a scan of outputs does not") {
  TestStore top;
  top.write("src/a", "1");
  top.write("src/__pycache__/a.pyc", "");
  make_link("a", top.path("src/b"));

  const Scan source = scan_source(top.path("src"), top.digests);
  REQUIRE(paths_of(source) == Strings{"a", "b"});
  CHECK(source.tree->at(1).content == source.tree->at(0).content);
  REQUIRE((source.links && source.left_out));
  CHECK(*source.links == Strings{"b"});
  CHECK(*source.left_out == Strings{"__pycache__"});

  const Scan output = scan_output(top.path("src"), top.digests);
  CHECK(paths_of(output) == Strings{"__pycache__", "__pycache__/a.pyc", "a", "b"});
  CHECK(output.tree->back().link == "a");
  CHECK_FALSE((output.links || output.left_out));
}

TEST_CASE("a scan refuses a link to nothing, a loop of links, and a pipe among outputs") {
  TestStore top;
  for (const char* folder : {"dangling", "loop", "pipe"}) {
    make_folders(top.path(folder));
  }
  make_link("absent", top.path("dangling/link"));
  make_link(".", top.path("loop/link"));
  REQUIRE(mkfifo(top.path("pipe/fifo").c_str(), 0600) == 0);
  CHECK_THROWS_AS(scan_source(top.path("dangling"), top.digests), Error);
  CHECK_THROWS_AS(scan_source(top.path("loop"), top.digests), Error);
  CHECK_THROWS_AS(scan_output(top.path("pipe"), top.digests), Error);
  CHECK(scan_source(top.path("pipe"), top.digests).tree->empty());
}

TEST_CASE("a text is found where it spans two reads of a file") {
  const TemporaryFolder top;
  for (size_t boundary = 4 * kKiB; boundary <= 4 * kMiB; boundary *= 2) {
    const std::string file = top.write("file", std::string(boundary - 3, 'x') + "needle");
    CHECK(find_texts(file, {"absent", "needle"}) == Strings{"needle"});
  }
}

TEST_CASE("placing outputs replaces the earlier ones, and sets aside what the user added or edited") {
  TestStore top;
  OutputFolder folder(top.path("out"), top.store);
  const Label label{"models", "train"};
  const std::vector<MadeOutput> first{{"a", "a", top.take_file("1")}, {"b", "b", top.take_file("2")}};
  REQUIRE(folder.place(label, first));
  CHECK(folder.altered(label, first).empty());

  replace_file(folder.path_of(label, "b"), "edited");
  CHECK(folder.altered(label, first) == Strings{"b"});

  REQUIRE(folder.place(label, {{"a", "a", top.take_file("3")}}));
  CHECK(files_below(folder.path_of(label, "")) == Strings{"a"});
  CHECK(read_file(folder.path_of(label, "a")) == "3");
  const Strings aside = files_below(top.path("out/.set-aside"));
  REQUIRE(aside.size() == 1);
  CHECK(read_file(top.path("out/.set-aside/" + aside[0])) == "edited");
}

TEST_CASE("placing outputs that the store has lost changes nothing") {
  TestStore top;
  OutputFolder folder(top.path("out"), top.store);
  const Label label{"", "train"};
  const std::vector<MadeOutput> first{{"a", "a", top.take_file("1")}};
  REQUIRE(folder.place(label, first));

  const Content lost = top.take_file("2");
  top.damage(lost.digest);
  CHECK_FALSE(folder.place(label, {{"a", "a", top.take_file("3")}, {"b", "b", lost}}));
  CHECK(folder.altered(label, first).empty());
}

TEST_CASE("updating a placed folder touches only the files that differ") {
  TestStore top;
  OutputFolder folder(top.path("out"), top.store);
  const Label label{"", "embed"};
  top.write("made/same", "1");
  top.write("made/removed", "2");
  REQUIRE(folder.place(label, {{"all", "all", top.take("made")}}));
  const FileStatus same = status_of(folder.path_of(label, "all/same"));

  top.write("next/same", "1");
  top.write("next/added", "3");
  REQUIRE(folder.update(label, {{"all", "all", top.take("next")}}));
  CHECK(files_below(folder.path_of(label, "all")) == Strings{"added", "same"});
  CHECK(status_of(folder.path_of(label, "all/same")) == same);
}

TEST_CASE("aliases that are added at once are all kept") {
  TestStore own;
  const ActionKey key{Digest::of("key")};
  parallel_for(200, 1, [&](size_t i) { own.store.add_alias(key, {Digest::of(std::to_string(i))}); });
  CHECK(own.store.aliases(key).size() == 200);
}

}  // namespace
}  // namespace mlbuild::test
