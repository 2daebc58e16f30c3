#include "os/fs/files.h"

#include "base/error.h"
#include "os/fs/lock.h"
#include "os/libraries/archive.h"
#include "os/libraries/sha256.h"
#include "os/machine.h"
#include "os/net/http.h"
#include "os/process/channel.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// What unpacking ./archive to ./out throws; empty if it does not.
std::string unpacking_error(const TestWorkspace& ws) {
  try {
    unpack(ws.path("archive"), ws.path("out"), "archive");
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

TEST_CASE("removing a tree takes its read-only parts and follows no link") {
  const TestWorkspace ws;
  ws.shell(
      "mkdir -p tree/locked kept; touch tree/locked/file kept/file; ln -s ../kept tree/link; chmod 0 "
      "tree/locked");
  CHECK(remove_tree(ws.path("tree")));
  CHECK_FALSE(ws.exists("tree"));
  CHECK(ws.exists("kept/file"));
}

TEST_CASE("a lock excludes a second holder of its slot only, until it is dropped") {
  const TemporaryFolder folder;
  const std::string path = folder.path("locks");
  {
    const FileLock shared = FileLock::acquire(path, 1, FileLock::Mode::Shared);
    const FileLock also = FileLock::acquire(path, 1, FileLock::Mode::Shared);
    CHECK_FALSE(FileLock::try_acquire(path, 1));
    CHECK(FileLock::try_acquire(path, 2));
  }
  CHECK(FileLock::try_acquire(path, 1));
}

TEST_CASE("a sweep removes the scratch folders of dead owners and spares a live one") {
  const TemporaryFolder area;
  {
    ScratchFolder live(area.path());
    const std::string mine = live.new_path();
    write_file(mine, "unfinished");
    const std::string orphan = area.write(random_name() + "/file", "abandoned");
    CHECK(ScratchFolder::sweep(area.path()));
    CHECK(status_of(mine).exists());
    CHECK_FALSE(status_of(orphan).exists());
  }
  CHECK_FALSE(ScratchFolder::sweep(area.path()));
}

TEST_CASE("a channel carries whole messages and open files, and tells when the other end is gone") {
  const TemporaryFolder folder;
  auto [near, far] = Channel::make_pair();
  const Descriptor file = open_file(folder.write("file", "passed"), O_RDONLY);
  CHECK(near.send("first", {file.get()}));
  CHECK(near.send("second"));
  near.close();

  const Channel::Message first = far.receive().value();
  CHECK(first.bytes == "first");
  CHECK(read_all(first.files.at(0), "file") == "passed");
  CHECK(far.receive().value().bytes == "second");
  CHECK_FALSE(far.receive());
  CHECK_FALSE(far.send("unheard"));
}

TEST_CASE("a file's SHA-256 is the standard's") {
  const TemporaryFolder folder;
  CHECK(sha256_of_file(folder.write("file", std::string(1'000'000, 'a'))) ==
        "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

TEST_CASE("NFS, SMB and Lustre count as network filesystems, and local ones do not") {
  for (const uint32_t magic : {0x6969U, 0xFF534D42U, 0xFE534D42U, 0x0BD00BD0U}) {
    CHECK(is_network_filesystem_type(magic));
  }
  for (const uint32_t magic : {0xEF53U, 0x58465342U, 0x01021994U, 0x794C7630U}) {
    CHECK_FALSE(is_network_filesystem_type(magic));
  }
}

TEST_CASE("a URL gives its file name, and is shown without credentials") {
  CHECK(url_file_name("https://example.com/a/my%20data.csv?x=/y#z") == "my data.csv");
  CHECK_OMITS(url_file_name("https://example.com/..%2Fup"), "/");
  CHECK(url_for_display("https://me:password@example.com/a@b?token=1") == "https://example.com/a@b");
  CHECK(url_for_display("https://me:pass/wo?rd@example.com/a") == "https://example.com/a");
  CHECK(url_for_display("https://example.com:8080/a@b") == "https://example.com:8080/a@b");
}

TEST_CASE("an archive comes out with its links, executable bits and names beyond ASCII") {
  const TestWorkspace ws;
  ws.shell(
      "mkdir -p in/empty; cd in; echo 1 > é; echo 2 > run; chmod +x run; ln -s é soft; ln run hard; "
      "tar czf ../archive .");
  CHECK(unpack(ws.path("archive"), ws.path("out"), "archive"));
  const std::string describe =
      "; find . -printf '%p %y %l\\n' | sort; find . -type f -perm -100 | sort; cat é hard";
  CHECK(ws.shell("cd out" + describe) == ws.shell("cd in" + describe));
}

TEST_CASE("one compressed file unpacks to a file, and a plain file not at all") {
  const TestWorkspace ws;
  ws.shell("echo plain text > plain; gzip --keep plain");
  CHECK_FALSE(unpack(ws.path("plain"), ws.path("first"), "plain"));
  CHECK(unpack(ws.path("plain.gz"), ws.path("second"), "plain.gz"));
  CHECK(ws.read("second") == "plain text\n");
}

TEST_CASE("an archive cannot write outside its folder") {
  const TestWorkspace ws;
  ws.shell("mkdir in target; echo x > in/file");
  SECTION("by going up") {
    ws.shell("cd in; tar cPf ../archive --transform 's|^|../target/|' file");
  }
  SECTION("by an absolute name") {
    ws.shell("cd in; tar cPf ../archive --transform 's|^|" + ws.path("target") + "/|' file");
  }
  SECTION("through a link") {
    ws.shell("cd in; ln -s ../target link; tar cf ../archive link --transform 's|^file|link/file|' file");
  }
  CHECK_MENTIONS(unpacking_error(ws), "outside");
  CHECK(files_below(ws.path("target")).empty());
}

TEST_CASE("a folder is listed in the order of its names' bytes") {
  const TemporaryFolder folder;
  const Strings names{"B",           "a",         "a b",       "abcdefg",
                      "abcdefgh",    "abcdefgh0", "abcdefghz", "abcdefgh\xc3\xa9",
                      "abcdefg\xff", "z",         "\xc3\xa9"};
  for (const std::string& name : names) {
    folder.write(name, "");
  }
  Strings listed;
  for (const FolderEntry& entry : list_folder(folder.path())) {
    listed.push_back(entry.name);
  }
  CHECK(listed == names);
}

TEST_CASE("an archive that is cut short is an error") {
  const TestWorkspace ws;
  ws.shell("seq 100000 > file; tar czf archive file; truncate -s 50000 archive");
  CHECK_MENTIONS(unpacking_error(ws), "cannot unpack archive");
}

}  // namespace
}  // namespace mlbuild::test
