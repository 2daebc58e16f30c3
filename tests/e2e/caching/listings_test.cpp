#include <unistd.h>

#include "base/clock.h"
#include "os/fs/remembered_listing.h"
#include "support/workspace.h"

namespace mlbuild::test {

TEST_CASE("a remembered listing hides no new, renamed or removed file, and no new package") {
  const TestWorkspace ws;
  for (const char* path : {"lib/a.sh", "moved/a", "notes/a", "lost/a", "lost/b", "empty/below/file"}) {
    ws.write(path, "1");
  }
  ws.write("BUILD.toml", step("added", "ls lib > $OUT", "srcs = ['lib/*.sh']") +
                             step("moved", "ls moved > $OUT", "srcs = ['moved/*']") +
                             step("lost", "ls lost > $OUT", "srcs = ['lost/*']") +
                             step("read", "ls notes > $OUT", "may_read = ['notes']"));
  while (!has_stable_status(status_of(ws.path("empty/below")), unix_nanoseconds())) {
    usleep(100'000);
  }
  ws.build();
  REQUIRE(status_of(ws.path(".mlbuild/listings")).size > 0);
  CHECK(ws.ran().empty());

  ws.write("empty/below/BUILD.toml", step("late", "echo late > $OUT"));
  // As rsync and tar do, it gives a folder its old time back.
  ws.shell(
      "touch -r lib ../time; touch lib/b.sh notes/b; touch -r ../time lib; mv moved/a moved/b; rm lost/a");
  ws.build();
  CHECK(ws.output("added/out") == "a.sh\nb.sh\n");
  CHECK(ws.output("moved/out") == "b\n");
  CHECK(ws.output("lost/out") == "b\n");
  CHECK(ws.output("read/out") == "a\nb\n");
  CHECK(ws.output("empty/below/late/out") == "late\n");
}

}  // namespace mlbuild::test
