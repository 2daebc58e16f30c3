#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "base/path.h"
#include "os/process/program.h"
#include "sandbox/processes.h"
#include "sandbox/tracing/path_lookup.h"
#include "sandbox/tracing/trace_writer.h"
#include "sandbox/tracing/watch_filter.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

using Kind = Access::Kind;
using Use = TraceWriter::Use;

constexpr uint32_t kProcess = 7;

/// A trace of a step that has its own files in `step`, and its snapshot of the workspace in `step/ws`.
struct Tracing : TemporaryFolder {
  Tracing() { make_folders(spec.watched_tree); }

  SandboxSpec spec{.own_folders = {path("step")},
                   .unwatched = {path("cache")},
                   .mounted_folders = {path("step/ws/mounted")},
                   .output_tree = path("step/out"),
                   .watched_tree = path("step/ws")};
  HostRoot host;
  TraceWriter writer{spec, open_file(path("trace"), O_WRONLY | O_CREAT), nullptr, host};

  void use(std::string_view name, Use how = Use::Open) { writer.use(path(name), how, kProcess); }

  Trace trace() {
    writer.flush();
    return decode_trace(read_file(path("trace")));
  }

  /// The paths of the accesses of one kind. A host path is from the temporary folder, and a workspace path
  /// starts with `//`.
  Strings paths(Kind kind) {
    Strings found;
    for (const Access& access : trace()) {
      if (access.kind == kind) {
        found.push_back(access.in_workspace ? "//" + access.path : relative_path(access.path, path()));
      }
    }
    return found;
  }
};

TEST_CASE("a lookup follows links, and names an absent path only if no link is on its way") {
  const TemporaryFolder top;
  const std::string file = top.write("real/deep/file", "");
  make_link("real/deep", top.path("link"));
  for (const char* spelled : {"real/deep/file", "link/file", "link/../deep/file", "real/./deep//file"}) {
    const PathLookup found = look_up_path(top.path() + "/" + spelled);
    CHECK(found.exists);
    CHECK(found.reached == file);
  }
  CHECK_FALSE(look_up_path(top.path("real/absent")).exists);
  CHECK(look_up_path(top.path("link/absent")).reached.empty());
}

TEST_CASE("a host file is traced once with its digest, and again after it changes") {
  Tracing step;
  step.write("host/lib", "1");
  step.use("host/lib");
  step.use("host/lib");
  step.write("host/lib", "22");
  step.use("host/lib");
  const Trace trace = step.trace();
  REQUIRE(trace.size() == 2);
  CHECK(trace[0].content == Digest::of("1"));
  CHECK(trace[1].content == Digest::of("22"));
}

TEST_CASE("opening a host folder counts as listing it, and asking for its status does not") {
  Tracing step;
  step.write("host/opened/file", "");
  step.write("host/asked/file", "");
  step.use("host/opened");
  step.use("host/asked", Use::Status);
  CHECK(step.paths(Kind::Lookup) == Strings{"host/opened", "host/asked"});
  CHECK(step.paths(Kind::Listing) == Strings{"host/opened"});
}

TEST_CASE("the step's own files and unwatched ones are no host inputs, but a link from them to the host is") {
  Tracing step;
  step.write("step/own", "");
  step.write("cache/model", "");
  make_link(step.write("host/lib", ""), step.path("step/link"));
  for (const char* name : {"step/own", "cache/model", "step/link"}) {
    step.use(name);
  }
  CHECK(step.paths(Kind::Lookup) == Strings{"host/lib"});
}

TEST_CASE("a failed lookup among the step's files is noted, unless it is for an output") {
  Tracing step;
  step.use("step/in/labels.csv");
  step.use("step/out/model.pt");
  CHECK(step.paths(Kind::Missing) == Strings{"step/in/labels.csv"});
}

TEST_CASE("running a script uses its interpreter, and a program's loader too") {
  Tracing step;
  const std::string interpreter = step.write("host/python", "", 0755);
  step.writer.execute(step.write("host/tool", "#! " + interpreter + " -u\n", 0755), kProcess);
  CHECK(step.paths(Kind::Lookup) == Strings{"host/tool", "host/python"});

  step.writer.execute(real_path("/proc/self/exe"), kProcess);
  CHECK_MENTIONS(step.trace().back().path, "/ld-");
}

TEST_CASE("reads of the workspace are traced by where they lead, apart from those of a mounted folder") {
  Tracing step;
  step.write("step/ws/data/a", "");
  step.write("step/ws/mounted/b", "");
  make_link("data", step.path("step/ws/link"));
  step.use("step/ws/link/a");
  step.use("step/ws/mounted/b");
  step.use("step/ws/absent", Use::Presence);
  CHECK(step.paths(Kind::Lookup) == Strings{"//data/a"});
  CHECK(step.paths(Kind::Presence) == Strings{"//link", "//absent"});
}

TEST_CASE("a workspace file that the step has written anew is no longer its input") {
  Tracing step;
  step.writer.change(step.write("step/ws/logs/last", ""), Kind::Lookup, Intent::Overwrite);
  step.use("step/ws/logs/last");
  CHECK(step.paths(Kind::Lookup) == Strings{"//logs"});
}

TEST_CASE("Python's report of a search is traced as that search, and excuses its listing") {
  Tracing step;
  step.write("host/packages/six.py", "");
  const std::string folder = step.path("host/packages");
  step.writer.use("/run/mlbuild/report/lists/-" + folder, Use::Status, kProcess);
  step.use("host/packages");
  step.writer.use("/run/mlbuild/report/finds/six" + folder, Use::Status, kProcess);
  CHECK(step.paths(Kind::Listing).empty());
  CHECK(step.paths(Kind::Module) == Strings{"host/packages"});
  CHECK(step.trace().back().content == Digest::of(encode(Strings{"six.py"})));
}

TEST_CASE("a trace that was cut short keeps its whole entries") {
  const std::string first = encode(Access{Kind::Lookup, "/first"});
  const std::string both = first + encode(Access{Kind::Listing, "/second"});
  for (size_t size = first.size(); size < both.size(); ++size) {
    CHECK(decode_trace(both.substr(0, size)).size() == 1);
  }
  CHECK(decode_trace(both).size() == 2);
}

TEST_CASE("each watched call is listed once, and only a watch of the workspace reports changes") {
  std::set<long> numbers;
  for (const WatchedCall& call : watched_calls()) {
    CHECK(numbers.insert(call.number).second);
  }
  // With no listener left, a call that the filter reports fails with ENOSYS.
  const auto reports_mkdir = [](bool watches_workspace) {
    const std::string filter = compile_watch_filter(watches_workspace);
    const pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
      const bool is_watched = static_cast<bool>(install_watch_filter(filter));
      syscall(SYS_mkdirat, AT_FDCWD, "/", 0);
      // Unlike _exit, this gives a sanitizer no turn to open files.
      syscall(SYS_exit_group, is_watched ? errno : 0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    if (status == 0) {
      SKIP("the kernel cannot watch steps");
    }
    return WEXITSTATUS(status) == ENOSYS;
  };
  CHECK_FALSE(reports_mkdir(false));
  CHECK(reports_mkdir(true));
}

TEST_CASE("a descendant is found with its command line and the files that it writes") {
  const TemporaryFolder top;
  Program program({.words = {"sh", "-c", "exec 3> " + shell_word(top.path("log")) + "; echo; read line"},
                   .has_stream = true});
  char ready = 0;
  REQUIRE(read(program.stream().get(), &ready, 1) == 1);

  const std::vector<ProcessStatus> found = descendants();
  REQUIRE(found.size() == 1);
  CHECK(found[0].parent == getpid());
  CHECK_FALSE(found[0].has_ended);
  CHECK(found[0].command_line().starts_with("sh -c exec 3>"));
  CHECK(contains(found[0].files_being_written(), top.path("log")));
}

}  // namespace
}  // namespace mlbuild::test
