#include "sandbox/background_jobs.h"

#include <csignal>

#include "os/fs/files.h"
#include "support/catch.h"
#include "support/process.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a background job is idle once it has written nothing for a minute") {
  const TemporaryFolder folder;
  const std::string log = folder.path() + "/log";
  Process job({"/bin/bash", "-c",
               "trap 'echo more >> log' USR1; echo start > log; mkfifo f; while :; do read <> f; done"},
              {.folder = folder.path(), .env = {{"PATH", "/usr/bin:/bin"}}});
  BackgroundJobs jobs(job.id(), "", [](const std::string& /*path*/) { return false; }, 0);
  wait_until("the job to wait",
             [&] { return status_of(folder.path() + "/f").exists() && jobs.look(1).size() == 1; });
  CHECK_MENTIONS(jobs.look(1).at(0), "/bin/bash -c trap");
  CHECK_FALSE(jobs.are_idle(60));

  job.signal(SIGUSR1);
  wait_until("the job to write", [&] {
    jobs.look(50);
    return !jobs.are_idle(109);
  });
  CHECK(read_file(log) == "start\nmore\n");
  jobs.look(110);
  CHECK(jobs.are_idle(110));
}

}  // namespace
}  // namespace mlbuild::test
