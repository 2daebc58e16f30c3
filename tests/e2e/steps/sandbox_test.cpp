#include <algorithm>
#include <csignal>

#include "base/path.h"
#include "e2e/every_sandbox.h"
#include "os/fs/files.h"
#include "support/file_server.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

/// Whether some folder that `text` names, below the workspace's top or elsewhere, holds a file called `name`.
bool names_folder_with(const TestWorkspace& ws, const std::string& text, const std::string& name) {
  const std::string words = replace_all(text, "\n", " ");
  return std::ranges::any_of(split(words, ' '), [&](std::string_view word) {
    const std::string folder = word.starts_with('/') ? std::string(word) : ws.path(word);
    if (!contains(word, "mlbuild") || folder == ws.top || !status_of(folder).is_folder()) {
      return false;
    }
    return std::ranges::any_of(files_below(folder),
                               [&](const std::string& path) { return file_name(path) == name; });
  });
}

TEST_IN_EVERY_SANDBOX(working_folder,
                      "the working folder holds only the sources, and scratch files are dropped") {
  ws.write("p/used.txt", "used\n");
  ws.write("p/lib/deep.txt", "deep\n");
  ws.write("p/unused.txt", "unused\n");
  ws.write("p/BUILD.toml",
           step("a", "echo s > scratch; echo s > lib/scratch; find -L . -type f | sort > $OUT",
                "srcs = ['used.txt', 'lib/*.txt']"));
  ws.build();
  CHECK(ws.output("p/a/out") == "./lib/deep.txt\n./lib/scratch\n./scratch\n./used.txt\n");
  CHECK(files_below(ws.path("p")) == Strings{"BUILD.toml", "lib/deep.txt", "unused.txt", "used.txt"});
  CHECK(ws.ran() == "");
}

TEST_IN_EVERY_SANDBOX(unreadable_files, "an undeclared file cannot be read, and the error says what to add") {
  ws.write("settings.yaml", "x\n");
  const std::string private_file = ws.write("../home/notes.txt", "x\n");
  ws.write("../home/bin/tool", "#!/bin/sh\n", 0755);
  ws.put_first_on_path("../home/bin");
  ws.write("BUILD.toml", step("relative", "cat settings.yaml > $OUT") +
                             step("absolute", "cat " + ws.path("settings.yaml") + " > $OUT") +
                             step("home", "tool; cat " + private_file + " > $OUT"));
  CHECK(ws.build({"-k"}, 1).with_status("failed") == "absolute home relative");
  const std::string said = ws.run({"//:relative"}, 1).err;
  CHECK_MENTIONS(said, "srcs");
  CHECK_MENTIONS(said, "\"settings.yaml\"");
}

TEST_IN_EVERY_SANDBOX(undeclared_import,
                      "an undeclared Python module cannot be imported, and the error names it") {
  ws.need_program("python3");
  ws.write("main.py", "import layers\nprint(layers.COUNT)\n");
  ws.write("layers.py", "COUNT = 3\n");
  ws.write("BUILD.toml", step("a", "python3 main.py > $OUT", "srcs = ['main.py']"));
  CHECK_MENTIONS(ws.run({"//:a"}, 1).err, "layers.py");
  ws.write("BUILD.toml", step("a", "python3 main.py > $OUT", "srcs = ['*.py']"));
  ws.build();
  CHECK(ws.output("a/out") == "3\n");
  CHECK_FALSE(ws.exists("__pycache__"));
}

TEST_IN_EVERY_SANDBOX(read_only_inputs, "a step cannot damage its sources, its inputs or the workspace") {
  ws.write("small", "small\n");
  ws.write("large", std::string(3'000'000, 'L'));
  ws.write("folder/file", "inner\n");
  const std::string vandal = "for f in small ${{inputs.large}} ${{inputs.folder}}/file ${{inputs.made}} " +
                             ws.path("small") + R"~(; do
      chmod u+w $f || true; echo junk >> $f || true; rm -f $f || true
    done; touch ${{inputs.folder}}/new )~" +
                             ws.path("new") + " || true; : > $OUT";
  ws.write("BUILD.toml",
           step("made", "echo made > $OUT") +
               step("a", vandal,
                    "srcs = ['small']\ninputs = { large = 'large', folder = 'folder', made = ':made' }"));
  CHECK_MENTIONS(ws.run({"//:a"}, TestWorkspace::kAnyStatus).err, start_mark("a"));
  CHECK(ws.read("small") == "small\n");
  CHECK(ws.read("large").size() == 3'000'000);
  CHECK(ws.shell("cat folder/*; ls folder") == "inner\nfile\n");
  CHECK_FALSE(ws.exists("new"));
  ws.run({"fsck"});
  ws.run({"clean"});
  CHECK(ws.ran({"//:made"}) == "");
  CHECK(ws.output("made/out") == "made\n");
}

TEST_IN_EVERY_SANDBOX(variables, "a step gets a fixed environment, private folders and no standard input") {
  ws.launch.env["LEAK"] = "leaked";
  ws.launch.env["TZ"] = "Asia/Tokyo";
  ws.launch.env["LC_ALL"] = "de_DE.UTF-8";
  ws.launch.env["PYTHONPATH"] = "/callers/modules";
  ws.launch.env["https_proxy"] = "http://127.0.0.1:9";
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0";
  ws.write("../home/.profile", "");
  const std::string command = R"~(for d in $HOME $TMPDIR; do [ ! -e $d/.profile -a ! -e $d/left ]; done
      touch $HOME/left $TMPDIR/left; rm $(mktemp /dev/shm/XXXXXX); [ -z "$(cat)" ]
      { env; date +zone=%z; } > $OUT)~";
  ws.write("BUILD.toml", step("a", command, "env.OWN = 'declared'") + step("b", command, "inputs.x = ':a'"));
  ws.build();
  const std::string seen = ws.output("a/out");
  for (const char* word : {"OWN=declared\n", "CUDA_VISIBLE_DEVICES=\n", "zone=+0000\n"}) {
    CHECK_MENTIONS(seen, word);
  }
  for (const char* word : {"leaked", "Tokyo", "de_DE", "/callers/modules", "https_proxy"}) {
    CHECK_OMITS(seen, word);
  }
}

TEST_IN_EVERY_SANDBOX(network, "the network is there only when declared, and the error says what to add") {
  FileServer server(ws, "../served");
  ws.launch.env["https_proxy"] = server.url("");
  const std::string command =
      "exec 3<>/dev/tcp/127.0.0.1/" + server.port() +
      R"~(; printf 'GET /probe HTTP/1.0\r\n\r\n' >&3; cat <&3 > $OUT; echo $https_proxy >> $OUT)~";
  ws.write("BUILD.toml", step("a", command, "network = true"));
  ws.build();
  CHECK_MENTIONS(ws.output("a/out"), server.url(""));
  ws.write("BUILD.toml", step("a", command));
  CHECK_MENTIONS(ws.run({"//:a"}, 1).err, "network = true");
  CHECK(server.requests("probe") == 1);
}

TEST_IN_EVERY_SANDBOX(leftover_children, "what a step leaves running ends with it") {
  const Pause child;
  const Pause parent;
  ws.write("BUILD.toml",
           step("a", "setsid -f bash -c '" + child.command() + "'; " + parent.command() + "; : > $OUT"));
  Process build = ws.start({"//:a"});
  build.wait_for(start_mark("a"));
  child.wait_until_reached();
  CHECK(parent.finish(build).status == 0);
  child.wait_until_left();
}

TEST_IN_EVERY_SANDBOX(killed_build, "killing mlbuild ends its steps and their children, and leaves no lock") {
  const Pause child;
  const Pause parent;
  ws.write("BUILD.toml",
           step("a", "setsid -f bash -c '" + child.command() + "'; " + parent.command() + "; : > $OUT"));
  Process build = ws.start({"//:a"});
  build.wait_for(start_mark("a"));
  child.wait_until_reached();
  parent.wait_until_reached();
  build.signal(SIGKILL);
  child.wait_until_left();
  parent.wait_until_left();

  Process next = ws.start({"//:a", "--json"});
  CHECK(Report(parent.finish(next)).ran() == "a");
  ws.run({"fsck"});
}

TEST_IN_EVERY_SANDBOX(interrupted_build,
                      "an interrupted step gets TERM, and is not cached though it exits with 0") {
  const Pause pause;
  ws.write("BUILD.toml",
           step("a", "trap 'echo saving $?; : > $OUT; exit 0' TERM; " + pause.command() + " & wait"));
  Process build = ws.start({"//:a"});
  build.wait_for(start_mark("a"));
  pause.wait_until_reached();
  build.signal(SIGINT);
  const Outcome outcome = build.wait();
  CHECK(outcome.status == 130);
  CHECK_MENTIONS(outcome.err, "saving");
  pause.wait_until_left();
  CHECK_FALSE(ws.exists("mlbuild-out/a/out"));
  CHECK(ws.build({"-n"}).with_status("stale") == "a");
}

TEST_IN_EVERY_SANDBOX(keyboard_interrupt,
                      "Ctrl-C reaches Python as by hand, unless the script handles TERM") {
  ws.need_program("python3");
  ws.write("t.py", R"(import signal, sys, time
if sys.argv[1] == "handles":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("got " + "TERM"))
try:
    print("training", 6 * 7)
    time.sleep(1000)
except KeyboardInterrupt:
    time.sleep(6 if sys.argv[1] == "slow" else 0.1)
    print("saving")
    open("model", "w").write("saved")
)");
  const auto interrupted = [&](const std::string& command) {
    ws.write("BUILD.toml", step("a", command, "srcs = ['t.py']"));
    Process build = ws.start({"//:a"});
    build.wait_for("training 42");
    build.signal(SIGINT);
    const Outcome outcome = build.wait();
    CHECK(outcome.status == 130);
    return outcome.err;
  };
  CHECK_MENTIONS(interrupted("trap 'cp model copy' EXIT; python3 t.py slow | tee -i log"), "Ctrl-C again");
  ws.run({"get", ":a", "--to", "../got"});
  CHECK(ws.read("../got/model") + ws.read("../got/copy") == "savedsaved");
  CHECK_MENTIONS(interrupted("python3 t.py handles; true"), "got TERM");
  CHECK_MENTIONS(interrupted("trap 'echo trapped $((6 * 7))' TERM; python3 t.py plain; true"), "trapped 42");
}

TEST_IN_EVERY_SANDBOX(workspace_venv, "a virtual environment inside the workspace works from PATH") {
  ws.need_program("python3");
  ws.shell("python3 -m venv --without-pip .venv; echo 'NAME = 7' > $(echo .venv/lib/*)/site-packages/own.py");
  ws.put_first_on_path(".venv/bin");
  ws.write("BUILD.toml", step("a", "python -c 'import own; print(own.NAME)' > $OUT"));
  ws.build();
  CHECK(ws.output("a/out") == "7\n");
}

TEST_IN_EVERY_SANDBOX(named_cache, "a named cache keeps its files between runs and targets") {
  const std::string command =
      "mkdir -p $HOME/.cache/hub; echo x >> $HOME/.cache/hub/seen; cp $HOME/.cache/hub/seen $OUT";
  ws.write("BUILD.toml", step("a", command, "caches = ['hub']") + step("b", command, "caches = ['hub']") +
                             step("without", command));
  for (const char* label : {"//:a", "//:b", "//:without"}) {
    ws.build({label});
  }
  CHECK(ws.output("b/out") == "x\nx\n");
  CHECK(ws.output("without/out") == "x\n");
  CHECK(ws.ran() == "");
}

TEST_CASE("a step that ignores TERM is killed") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", step("a", "trap '' TERM INT; " + pause.command()));
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  build.signal(SIGINT);
  CHECK(build.wait().status == 130);
  pause.wait_until_left();
}

TEST_CASE("with namespaces denied, doctor names the fallback and a build says so once") {
  TestWorkspace ws;
  ws.launch.without_namespaces = true;
  CHECK(sandbox_of(ws) == "landlock");
  ws.write("BUILD.toml", step("a", ": > $OUT") + step("b", ": > $OUT"));
  CHECK(occurrences(lowercase(ws.build().err), "landlock") == 1);
  CHECK_MENTIONS(lowercase(ws.run({"lineage", "//:a", "--json"}).out), "landlock");
}

TEST_CASE("doctor reports namespaces where the kernel allows them") {
  const TestWorkspace ws;
  if (ws.shell("unshare --user --map-root-user --mount --pid --net --fork --mount-proc echo yes || true")
          .empty()) {
    SKIP("this machine denies namespaces");
  }
  CHECK(sandbox_of(ws) == "namespaces");
  CHECK_MENTIONS(ws.run({"doctor"}).out, "namespaces");
}

TEST_CASE("in namespaces, inputs are read-only even for root") {
  const TestWorkspace ws;
  need_namespaces(ws);
  ws.write("small", "x");
  ws.write("folder/file", "x");
  ws.write("BUILD.toml", step("a",
                              "for f in small ${{inputs.x}}/file /usr/mlbuild-test; do "
                              "if [ -w $f -o -w $(dirname $f) -a ! -e $f ]; then echo $f; fi; done > $OUT",
                              "srcs = ['small']\ninputs.x = 'folder'"));
  ws.build();
  CHECK(ws.output("a/out") == "");
}

TEST_CASE("in namespaces, a step's paths are the same in every checkout") {
  const TestWorkspace first;
  const TestWorkspace second;
  need_namespaces(first);
  for (const TestWorkspace* ws : {&first, &second}) {
    ws->write("p/in", "x");
    ws->write("p/BUILD.toml",
              step("a", "echo $PWD $HOME $TMPDIR $OUT ${{inputs.x}} > $OUT", "inputs.x = 'in'"));
    ws->build();
  }
  CHECK(first.output("p/a/out") == second.output("p/a/out"));
}

TEST_CASE("in namespaces, a step has a loopback of its own and can share work among processes") {
  const TestWorkspace ws;
  need_namespaces(ws);
  ws.need_program("python3");
  ws.write("main.py", R"(import multiprocessing, socket
if __name__ == "__main__":
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(("localhost", server.getsockname()[1])).send(b"hello")
    print(server.accept()[0].recv(5), multiprocessing.Pool(2).map(abs, [-1, -2]))
)");
  ws.write("BUILD.toml", step("a", "python3 main.py > $OUT", "srcs = ['main.py']"));
  ws.build();
  CHECK(ws.output("a/out") == "b'hello' [1, 2]\n");
}

TEST_CASE("the shell command opens a terminal in the step's sandbox") {
  TestWorkspace ws;
  ws.write("declared.txt", "");
  ws.write("hidden.txt", "");
  ws.write("BUILD.toml", step("a", "false", "srcs = ['declared.txt']\nenv.OWN = 'six'"));
  ws.launch.on_terminal = true;
  Process shell = ws.start({"shell", "//:a"});
  shell.type("[ -t 0 ] && echo \"sees:\" *.txt $OWN\n");
  shell.wait_for("sees: declared.txt six");
  shell.type("exit 0\n");
  CHECK(shell.wait().status == 0);
}

TEST_CASE("a failed step's folder is kept on request, at a printed path") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo x > evidence; false"));
  CHECK_FALSE(names_folder_with(ws, ws.run({"//:a"}, 1).err, "evidence"));
  CHECK(names_folder_with(ws, ws.run({"//:a", "--keep-failed"}, 1).err, "evidence"));
}

TEST_CASE("a running step's outputs can be watched at a printed path") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml", "[a]\noutputs.logs = 'logs/'\ncommand = 'touch ${{outputs.logs}}/events; " +
                             pause.command() + "'\n");
  Process build = ws.start({"//:a"});
  wait_until("the path to be printed", [&] { return names_folder_with(ws, build.err(), "events"); });
  CHECK(pause.finish(build).status == 0);
}

TEST_CASE("a secret reaches the step and is in no log, manifest, database or report") {
  TestWorkspace ws;
  const std::string secret = "hunter2-" + random_name();
  ws.launch.env["TOKEN"] = secret;
  const std::string leak =
      "echo is $TOKEN; echo $TOKEN >&2; printf ${TOKEN:0:10}; sleep 0.2; echo ${TOKEN:10}; ";
  ws.write("BUILD.toml", step("a", leak + "echo $TOKEN | rev > $OUT", "secrets = ['TOKEN']") +
                             step("b", leak + "false", "secrets = ['TOKEN']"));
  const Outcome built = ws.run({"//...", "-k", "--json", "--profile", "trace.json"}, 1);
  CHECK(ws.shell("rev mlbuild-out/a/out") == secret + "\n");
  CHECK_OMITS(built.out + built.err, secret);
  for (const Strings& query : {Strings{"logs", "//:a"}, Strings{"logs", "//:b"}, Strings{"why", "//:a"},
                               Strings{"lineage", "//:a", "--json"}, Strings{"runs", "--json"}}) {
    CHECK_OMITS(ws.run(query).out, secret);
  }
  CHECK(ws.shell("grep -rl $TOKEN .. || true") == "");
}

TEST_CASE("a source's time follows its bytes, so that a tool's own cache notices an edit") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "date +%s%N -r in > $OUT", "srcs = ['in']"));
  const auto time_of = [&](const std::string& bytes) {
    ws.write("in", bytes);
    ws.build({"--force"});
    return ws.output("a/out");
  };
  const std::string first = time_of("1");
  CHECK(time_of("2") != first);
  CHECK(time_of("1") == first);
}

TEST_IN_EVERY_SANDBOX(fixed_user, "a step has the same user name for everyone") {
  ws.launch.env["USER"] = ws.launch.env["LOGNAME"] = "someone";
  ws.write("BUILD.toml", step("a", "echo $USER $LOGNAME > $OUT"));
  ws.build();
  CHECK(ws.output("a/out") == "mlbuild mlbuild\n");
}

TEST_IN_EVERY_SANDBOX(live_python, "what Python prints shows at once, and outlasts a kill") {
  ws.need_program("python3");
  ws.write("BUILD.toml", step("a", "python3 -c 'import time; print(6 * 7, \"epochs\"); time.sleep(600)'"));
  Process build = ws.start({"//:a"});
  build.wait_for("42 epochs");
  wait_until("the run to be recorded", [&] { return ws.start({"logs", "//:a"}).wait().status == 0; });
  build.signal(SIGKILL);
  build.wait();
  CHECK_MENTIONS(ws.run({"logs", "//:a"}).out, "42 epochs");
}

TEST_IN_EVERY_SANDBOX(temporary_sockets,
                      "a socket fits in the temporary folder however deep the workspace lies") {
  ws.need_program("python3");
  ws.top = ws.path(std::string(120, 'd'));
  ws.write("workspace.toml", "");
  ws.write("BUILD.toml", step("a", "python3 -c 'import multiprocessing as m; m.Manager().shutdown()' > $OUT",
                              "timeout = '60s'"));
  CHECK(ws.ran() == "a");
}

TEST_IN_EVERY_SANDBOX(editable_copies, "a copy of a source or an input can be edited") {
  ws.write("small", "s");
  ws.write("folder/file", "f");
  ws.write("folder/large", std::string(2'000'000, 'L'));
  ws.write("BUILD.toml", step("made", "head -c 2M /dev/zero > $OUT") +
                             step("a",
                                  "mkdir c; cp -r small ${{inputs.x}}/* ${{inputs.made}} c; "
                                  "for f in c/*; do echo $f > $f; done; cat c/* > $OUT",
                                  "srcs = ['small']\ninputs = { x = 'folder', made = ':made' }"));
  ws.build();
  CHECK(ws.output("a/out") == "c/file\nc/large\nc/out\nc/small\n");
}

TEST_IN_EVERY_SANDBOX(cache_beside_input, "a file that a step writes beside its input is thrown away") {
  ws.write("few/sub/1", "");
  ws.shell("mkdir -p many/sub many/__pycache__; cd many/sub; seq 300 | xargs touch");
  const std::string command =
      "echo index | tee ${{inputs.x}}/sub/labels.cache ${{inputs.x}}.lock; "
      "test ! -e ${{inputs.x}}/__pycache__; cat ${{inputs.x}}/sub/labels.cache > $OUT";
  ws.write("BUILD.toml",
           step("few", command, "inputs.x = 'few'") + step("many", command, "inputs.x = 'many'"));
  CHECK(ws.ran() == "few many");
  CHECK(ws.output("many/out") == "index\n");
  CHECK(ws.shell("find few* many* -name '*.cache' -o -name '*.lock'") == "");
  CHECK(ws.ran() == "");
}

TEST_CASE("compiled Python and Jupyter's checkpoints are not sources") {
  const TestWorkspace ws;
  ws.write("pkg/code.py", "");
  ws.write("BUILD.toml", step("folder", "find pkg > $OUT", "srcs = ['pkg/']") +
                             step("glob", "find pkg > $OUT", "srcs = ['pkg/**/*']"));
  ws.build();
  ws.write("pkg/__pycache__/code.cpython-312.pyc", "");
  ws.write("pkg/.ipynb_checkpoints/code-checkpoint.py", "");
  CHECK(ws.ran() == "");
  ws.build({"--force"});
  CHECK(ws.output("folder/out") + ws.output("glob/out") == "pkg\npkg/code.py\npkg\npkg/code.py\n");
}

TEST_CASE("a step finds nothing of the one that ran before it") {
  TestWorkspace ws;
  SECTION("as it is") {}
  SECTION("as an ordinary user") {
    ws.launch.as_ordinary_user = true;
  }
  if (json_at(ws.run({"doctor", "--json"}).out, "/sandbox") != "namespaces") {
    SKIP("this kernel denies namespaces");
  }
  ws.write("mine", "");
  ws.write("BUILD.toml",
           step("a", "touch /tmp/left /dev/shm/left ~/left left $OUT; ipcmk -M 1; setsid -f sleep 99",
                "srcs = ['mine']") +
               step("b",
                    "{ ls -A /tmp /dev/shm ~ . | grep -v : | grep .; tail -n +2 "
                    "/proc/sysvipc/shm; grep -l sleep /proc/*/comm; } > $OUT || true",
                    "inputs.a = ':a'"));
  ws.build();
  CHECK(ws.output("b/out") == "");
}

}  // namespace
}  // namespace mlbuild::test
