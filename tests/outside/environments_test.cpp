#include <csignal>

#include "outside/server.h"
#include "support/file_server.h"
#include "support/locations.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

class Packaged : public TestWorkspace {
 public:
  Packaged() { need_program("python3"); }

  void publish(const std::string& words, const std::string& edition = "") const {
    shell("EDITION=" + edition + " python3 " + shell_word(source_folder() + "/tests/outside/publish.py") +
          " " + words);
  }
  size_t installed() const { return occurrences(shell("ls .mlbuild/store/environments/*/receipt"), "\n"); }
};

/// //:a runs `tool`, from a conda channel in ../channel.
class WithConda : public Packaged {
 public:
  WithConda() {
    offer_program(*this, "micromamba");
    launch.env["MAMBA_ROOT_PREFIX"] = path("../mamba");
    publish("conda ../channel base 1.0");
    publish("conda ../channel tool 1.0 base");
    ask("- tool");
    write("BUILD.toml", "[env]\nrule = 'environment'\ninputs.conda = 'environment.yml'\n" +
                            step("a", "tool > $OUT", "environment = ':env'"));
  }

  void ask(const std::string& lines) const {
    write("environment.yml", "name: any\nchannels: [../channel, nodefaults]\ndependencies:\n" + lines + "\n");
  }
};

TEST_CASE("an observed step finds its environment, which lies in the workspace's store") {
  const WithConda ws;
  ws.write("BUILD.toml", ws.read("BUILD.toml") + "may_read = ['.']\n");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "tool 1.0 activated\n");
  CHECK(ws.ran() == "");
}

TEST_CASE("a conda environment is pinned at first use, and only an update of the lock moves it") {
  const WithConda ws;
  CHECK(ws.build({"-n"}).with_status("stale") == "a");
  CHECK(!ws.exists("mlbuild.lock"));
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "tool 1.0 activated\n");
  CHECK_MENTIONS(ws.read("mlbuild.lock"), "channel::base=1.0=0");
  CHECK_OMITS(ws.read("mlbuild.lock"), ws.path(".."));

  ws.publish("conda ../channel tool 2.0 base");
  ws.write("environment.yml",
           "\xEF\xBB\xBF# A comment.\r\nchannels:\r\n  - ../channel\r\ndependencies: [tool]\r\n");
  CHECK(ws.ran({"--locked"}) == "");
  ws.remove(".mlbuild");
  ws.build({"--locked"});
  CHECK(ws.output("a/out") == "tool 1.0 activated\n");

  ws.run({"lock", "--update"});
  CHECK_MENTIONS(ws.build()["//:a"].reasons, "tool 1.0 -> 2.0");
  CHECK_MENTIONS(ws.run({"lineage", "//:a", "--full"}).out, "tool=2.0");
}

TEST_CASE("a new request keeps the other pins, and a locked build refuses it") {
  const WithConda ws;
  ws.build();
  ws.publish("conda ../channel tool 2.0 base");
  ws.publish("conda ../channel extra 1.0");
  ws.ask("- tool\n- extra");
  const std::string lock = ws.read("mlbuild.lock");
  CHECK_MENTIONS(ws.build({"--locked"}, 1).err, "mlbuild lock");
  ws.run({"lock", "--locked"}, 1);
  CHECK(ws.read("mlbuild.lock") == lock);
  CHECK(trim(ws.build()["//:a"].reasons) == "extra 1.0 added");
}

TEST_CASE("targets and builds share one environment, which is made again if its folder moves") {
  WithConda ws;
  ws.write("BUILD.toml",
           ws.read("BUILD.toml") + step("b", "base > $OUT", "environment.conda = 'environment.yml'"));
  Process first = ws.start({"//:a"});
  Process second = ws.start({"//:b"});
  const Outcome one = first.wait();
  const Outcome other = second.wait();
  CHECK(one.status + other.status == 0);
  CHECK(occurrences(one.err + other.err, "solving the environment") == 1);
  CHECK(ws.installed() == 1);

  ws.shell("cp -a . ../moved");
  ws.top = ws.path("../moved");
  CHECK(ws.ran() == "");
  CHECK_MENTIONS(ws.build({"--force"}).err, "installing the environment");
}

TEST_CASE("an install that was killed is not used") {
  const WithConda ws;
  const Pause pause;
  const std::string real = ws.read("../offered/micromamba");
  ws.write("../offered/real", real, 0755);
  ws.write("../offered/micromamba", "#!/bin/sh\nreal \"$@\"; rm \"$4/bin/tool\"; " + pause.command() + "\n",
           0755);
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  build.signal(SIGKILL);
  build.wait();
  pause.release();
  ws.write("../offered/micromamba", real, 0755);
  CHECK(ws.ran() == "a");
}

TEST_CASE("an environment extends its base, and overrides its requests") {
  const WithConda ws;
  ws.publish("conda ../channel tool 2.0 base");
  ws.publish("conda ../channel extra 1.0");
  ws.ask("- tool=1\n- extra\nvariables: {greeting: kept}");
  ws.write("more.yml", "dependencies: [tool=2]\nvariables: {GREETING: hi}");
  ws.write("BUILD.toml",
           ws.read("BUILD.toml") + step("b", "{ tool; extra; echo $GREETING $greeting; } > $OUT",
                                        "environment = { base = ':env', conda = 'more.yml' }"));
  ws.build();
  CHECK(ws.output("a/out") == "tool 1.0 activated\n");
  CHECK(ws.output("b/out") == "tool 2.0 activated\nextra 1.0 activated\nhi kept\n");
}

TEST_CASE("an imported Azure ML job builds in its environment") {
  const WithConda ws;
  ws.remove("BUILD.toml");
  ws.write("job.yml",
           "name: job\ncommand: tool > ${{outputs.said}}\noutputs: {said: {type: uri_file}}\nenvironment: "
           "{conda_file: environment.yml}\n");
  ws.run({"import", "job.yml"});
  ws.build();
  CHECK(ws.shell("cat mlbuild-out/*/said*") == "tool 1.0 activated\n");
}

TEST_CASE("faults of an environment name their file") {
  WithConda ws;
  ws.ask("- absent");
  const std::string error = ws.build({}, 1)["//:a"].error;
  CHECK_MENTIONS(error, "environment.yml");
  CHECK_MENTIONS(error, "absent");
  ws.ask("- tool\n- [nested]");
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "environment.yml:5:3");
  for (const std::string local : {"-e .", "own @ ./own.whl", "own-1.0.tar.gz"}) {
    ws.ask("- pip: ['" + local + "']");
    CHECK_MENTIONS(ws.run({":a"}, 2).err, "editable or a local path");
  }
  for (const char* slip :
       {"- pip: requests", "pip: [requests]", "dependencies: [tool]", "variables: [A=1]"}) {
    ws.ask(slip);
    CHECK_MENTIONS(ws.run({":a"}, 2).err, "environment.yml:4");
  }
  ws.ask("- tool");
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0";
  CHECK_MENTIONS(ws.build({"--set", "//:a.resources.gpus=1"}).err, "no CUDA");
  ws.write("BUILD.toml", "[x]\nrule = 'environment'\nparams.base = ':x'");
  CHECK_MENTIONS(ws.run({":x"}, 2).err, "extend each other");
  ws.write("BUILD.toml", step("a", "true", "environment.conda = 'gone.yml'"));
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "gone.yml");
}

TEST_CASE("a requirements file is installed with its inclusions, markers and extras") {
  Packaged ws;
  offer_python(ws);
  SECTION("by pip") {}
  SECTION("by uv") {
    offer_program(ws, "uv");
  }
  ws.publish("wheel wheels numeric 1.0 plots");
  ws.publish("wheel wheels plots 1.0");
  ws.write("deps/base.txt", "--no-index\n-f ../wheels\nnumeric[more] \\\n  >= 1  # loose\n");
  ws.write("requirements.txt", "# Ours.\n-r deps/base.txt\nabsent; sys_platform == 'win32'\n");
  ws.write("BUILD.toml",
           step("a", "python -c 'import numeric, plots' > $OUT; ! python -c 'import pip' 2>/dev/null",
                "environment.requirements = 'requirements.txt'"));
  ws.build();
  CHECK(ws.output("a/out") == "numeric 1.0\nplots 1.0\n");

  ws.publish("wheel wheels numeric 2.0 plots");
  ws.shell("(echo '# More.'; cat requirements.txt) | iconv -t UTF-16 > new; mv new requirements.txt");
  CHECK(ws.ran() == "");
  ws.remove(".mlbuild/store/environments");
  ws.build({"--force", "--locked"});
  CHECK(ws.output("a/out") == "numeric 1.0\nplots 1.0\n");
  ws.run({"lock", "--update"});
  CHECK_MENTIONS(ws.build()["//:a"].reasons, "numeric 1.0 -> 2.0");
}

/// //:a imports `own`, from the wheels that requirements.txt names.
class WithWheel : public Packaged {
 public:
  WithWheel() {
    offer_python(*this);
    publish("wheel wheels own 1.0", "a");
    write("requirements.txt", "--no-index\n-f wheels\nown\n");
    write("BUILD.toml",
          step("a", "python -c 'import own' > $OUT", "environment.requirements = 'requirements.txt'"));
  }
};

TEST_CASE("a wheel of your own that is built again under its version is no hit") {
  WithWheel ws;
  offer_program(ws, "uv");
  ws.build();
  ws.publish("wheel wheels own 1.0", "b");
  ws.build({"--locked"}, 1);
  ws.build();
  CHECK(ws.output("a/out") == "own 1.0b\n");
}

TEST_CASE("a requirement's hash is checked on every machine") {
  WithWheel ws;
  offer_program(ws, "uv");
  const FileServer server(ws, "../served");
  ws.publish("wheel ../served own 1.0", "a");
  ws.write("../served/links.html", "<a href='own-1.0-py3-none-any.whl'>own-1.0-py3-none-any.whl</a>");
  ws.write("requirements.txt", "--no-index\n-f " + server.url("links.html") + "\nown==1.0 --hash=sha256:" +
                                   ws.shell("sha256sum ../served/*.whl").substr(0, 64));
  ws.launch.env["UV_NO_CACHE"] = "1";
  ws.build();
  ws.publish("wheel ../served own 1.0", "b");
  ws.remove(".mlbuild");
  CHECK_MENTIONS(lowercase(ws.build({"--locked"}, 1).err), "hash");
}

TEST_CASE("the credentials in a requirement's URL are used, and never stored") {
  const WithWheel ws;
  FileServer server(ws, "wheels");
  const std::string file = "own-1.0-py3-none-any.whl?token=hunter2";
  ws.write("requirements.txt", "--no-index\nown @ http://me:hunter2@127.0.0.1:" + server.port() + "/" + file);
  ws.build();
  ws.remove(".mlbuild");
  ws.build({"--locked"});
  CHECK(server.requests(file) == 2);
  CHECK(ws.shell("grep -rl hunter2 mlbuild.lock .mlbuild --exclude-dir environments || true") == "");
}

TEST_CASE("a conda package that is published again is noticed, and a pin keeps its channel") {
  const WithConda ws;
  ws.publish("conda ../first other 1.0");
  ws.write("environment.yml", "channels: [../first, ../channel]\ndependencies: [tool]");
  ws.build();
  ws.publish("conda ../first tool 1.0 base", "a");
  ws.shell("rm -rf .mlbuild ../mamba ../home/.mamba ../home/.cache");
  ws.build({"--locked"});
  CHECK(ws.output("a/out") == "tool 1.0 activated\n");
  ws.publish("conda ../channel tool 1.0 base", "b");
  ws.shell("rm -rf .mlbuild ../mamba ../home/.mamba ../home/.cache");
  CHECK_MENTIONS(ws.build({"--locked"}, 1).err, "gave other packages");
}

/// Two package indexes on the loopback address, and //:a, which imports `numeric`.
class WithIndexes : public Packaged {
 public:
  WithIndexes() {
    offer_python(*this);
    // Off PATH, so that it writes locks but installs only where a test offers it again.
    offer_program(*this, "uv");
    shell("mv ../offered/uv ..");
    std::erase_if(launch.env, [](const auto& variable) {
      return variable.first.starts_with("PIP_") || variable.first.starts_with("UV_");
    });
    launch.env["UV_NO_CACHE"] = "1";
    launch.env["UV_PYTHON_DOWNLOADS"] = "never";
    launch.env["PIP_CONFIG_FILE"] =
        write("../pip.conf", "[global]\nindex-url = " + first.url("simple") + "\n");
    declare("python -c 'import numeric' > $OUT");
  }

  void declare(const std::string& command, const std::string& key = "pyproject = 'pyproject.toml'") const {
    write("BUILD.toml", step("a", command, "environment." + key));
  }

  void ask(const std::string& dependencies, const std::string& more = "") const {
    write("pyproject.toml",
          "[project]\nname = 'Own_Project'\nversion = '1'\nrequires-python = '>=3.9'\n"
          "dependencies = [" +
              dependencies + "]\n" + more + "\n");
  }

  void lock_with_uv() const { shell("../uv lock -q --default-index " + first.url("simple")); }

  FileServer first{*this, "../first"};
  FileServer second{*this, "../second"};
};

TEST_CASE("pip and uv both follow pip's index settings, and look past the first index") {
  WithIndexes ws;
  SECTION("by pip") {}
  SECTION("by uv") {
    offer_program(ws, "uv");
  }
  ws.publish("wheel ../first numeric 2.0");
  ws.publish("wheel ../second numeric 1.0");
  ws.publish("wheel ../second plots 1.0");
  ws.publish("wheel ../first plots 2.0");
  ws.publish("wheel ../second tables 2.0");
  ws.publish("wheel ../links linked 1.0");
  ws.launch.env["PIP_EXTRA_INDEX_URL"] = ws.second.url("simple");
  ws.write("../pip.conf", ws.read("../pip.conf") + "[install]\nfind_links =\n  " + ws.path("../absent") +
                              "\n  " + ws.path("../links") + "\n");
  ws.write("requirements.txt", "numeric\nplots<2\ntables\nlinked\n");
  ws.declare("python -c 'import numeric, plots, tables, linked' > $OUT", "requirements = 'requirements.txt'");
  ws.build();
  CHECK(ws.output("a/out") == "numeric 2.0\nplots 1.0\ntables 2.0\nlinked 1.0\n");
  CHECK_OMITS(ws.read("mlbuild.lock"), "127.0.0.1");
}

TEST_CASE("a pyproject gives its dependencies but not itself, and other edits move no pin") {
  WithIndexes ws;
  offer_program(ws, "uv");
  ws.publish("wheel ../first numeric 1.0");
  ws.publish("wheel ../second plots 1.0");
  ws.publish("wheel ../first checker 1.0");
  const std::string more =
      "[project.optional-dependencies]\ndraw = ['plots']\nunused = ['absent']\n"
      "[dependency-groups]\ndev = [{include-group = 'lint'}]\nlint = ['checker']\n"
      "[[tool.uv.index]]\nurl = " +
      quote(ws.second.url("simple"));
  ws.ask("'numeric >= 1', 'own-project[draw]', 'absent; sys_platform == \"win32\"'", more);
  ws.declare("python -c 'import numeric, plots, checker' > $OUT");
  ws.build();
  CHECK(ws.output("a/out") == "numeric 1.0\nplots 1.0\nchecker 1.0\n");
  CHECK_OMITS(ws.read("mlbuild.lock"), "own-project");
  ws.publish("wheel ../first numeric 2.0");
  ws.ask("'absent; sys_platform == \"win32\"', 'own-project[draw]', 'numeric>=1'",
         "description = 'New.'\n" + more + "\n[tool.ruff]\nline-length = 99");
  CHECK(ws.ran({"--locked"}) == "");
}

TEST_CASE("a uv.lock gives its versions and hashes, with or without uv") {
  WithIndexes ws;
  SECTION("by pip") {}
  SECTION("by uv") {
    offer_program(ws, "uv");
  }
  ws.publish("wheel ../first numeric 1.0 plots");
  ws.publish("wheel ../first plots 1.0");
  ws.publish("wheel ../first windows 1.0");
  ws.publish("wheel ../first unused 1.0");
  ws.ask("'numeric[more]', 'windows; sys_platform == \"win32\"'", "optional-dependencies.x = ['unused']");
  ws.lock_with_uv();
  ws.publish("wheel ../first plots 2.0");
  ws.declare(
      "python -c 'import numeric, plots' > $OUT; ! python -c 'import windows' && ! python -c 'import "
      "unused'");
  ws.build();
  CHECK(ws.output("a/out") == "numeric 1.0\nplots 1.0\n");
  CHECK_OMITS(ws.read("mlbuild.lock"), "127.0.0.1");
  ws.write("pyproject.toml", replace_all(ws.read("pyproject.toml"), "version = '1'", "version = '2'"));
  ws.lock_with_uv();
  CHECK(ws.ran({"--locked"}) == "");

  ws.publish("wheel ../first plots 1.0", "b");
  ws.remove(".mlbuild");
  CHECK_MENTIONS(lowercase(ws.build({"--locked"}, 1).err), "hash");
}

TEST_CASE("a uv.lock with conflicting groups gives the packages of the default group") {
  const WithIndexes ws;
  ws.publish("wheel ../first numeric 1.0 plots");
  ws.publish("wheel ../first plots 1.0");
  ws.publish("wheel ../first plots 2.0");
  ws.declare("python -c 'import plots' > $OUT");
  for (const auto& [group, version] : {std::pair<std::string, std::string>("cpu", "1.0"), {"gpu", "2.0"}}) {
    ws.ask("'numeric[more]'",
           "[dependency-groups]\ncpu = ['plots==1.0']\ngpu = ['plots==2.0']\n[tool.uv]\n"
           "conflicts = [[{ group = 'cpu' }, { group = 'gpu' }]]\ndefault-groups = ['" +
               group + "']");
    ws.lock_with_uv();
    CHECK_MENTIONS(ws.read("uv.lock"), "extra == 'group-");
    ws.build();
    CHECK(ws.output("a/out") == "plots " + version + "\n");
    CHECK_OMITS(ws.read("mlbuild.lock"), "extra ==");
  }
}

TEST_CASE("faults of a pyproject name their place") {
  const WithIndexes ws;
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "\"pyproject.toml\" does not exist");
  ws.ask("1");
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "pyproject.toml:5");
  ws.ask("'near'", "[tool.uv.sources]\nnear = {path = '../near'}");
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "editable or a local path");
  ws.write("pyproject.toml", "[project]\nname = 'own'\nrequires-python = '<3'");
  CHECK_MENTIONS(ws.build({}, 1).err, "needs Python <3");

  ws.publish("wheel ../first numeric 1.0");
  ws.ask("'numeric'");
  ws.lock_with_uv();
  for (const char* edited : {"'numeric>=2'", "'numeric', 'plots'", "'numeric[more]'", ""}) {
    ws.ask(edited);
    CHECK_MENTIONS(ws.run({":a"}, 2).err, "uv.lock is out of date");
  }
}

TEST_CASE("a pixi.toml gives its packages, and a pixi.lock their versions") {
  WithConda ws;
  const std::string manifest =
      "[workspace]\nname = 'own'\nchannels = ['../channel']\nplatforms = ['linux-64', 'linux-aarch64']\n"
      "[activation.env]\nGREETING = 'hi'\n[target.linux.dependencies]\ntool = '>=1'\n";
  ws.write("pixi.toml", manifest);
  ws.write("BUILD.toml", "[env]\nrule = 'environment'\ninputs.pixi = 'pixi.toml'\n" +
                             step("a", "{ tool; base; echo $GREETING; } > $OUT", "environment = ':env'"));
  offer_program(ws, "pixi");
  ws.shell("pixi lock -q; mv pixi.lock ..");
  ws.publish("conda ../channel tool 2.0 base");
  ws.publish("conda ../channel base 2.0");
  ws.build();
  CHECK(ws.output("a/out") == "tool 2.0 activated\nbase 2.0 activated\nhi\n");
  ws.shell("mv ../pixi.lock .");
  ws.build();
  CHECK(ws.output("a/out") == "tool 1.0 activated\nbase 1.0 activated\nhi\n");
  ws.write("pixi.toml", manifest + "[tasks]\ngreet = 'echo hi'\n");
  CHECK(ws.ran({"--locked"}) == "");
  for (const std::string& edited : {manifest + "extra = '*'\n", replace_all(manifest, ">=1", ">=2")}) {
    ws.write("pixi.toml", edited);
    CHECK_MENTIONS(ws.run({":a"}, 2).err, "pixi.lock is out of date");
  }
  ws.write("pixi.toml", replace_all(manifest, "'hi'", "'$HOME'"));
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "cannot refer to another variable");
  ws.write("pixi.toml", manifest + "[activation]\nscripts = ['setup.sh']\n");
  CHECK_MENTIONS(ws.run({":a"}, 2).err, "does not run pixi's activation scripts");
}

/// Has the files of a small system in ../image, and a Podman that keeps its images beside them.
template <class Base>
class WithImage : public Base {
 public:
  WithImage() {
    this->need_program("busybox");
    this->need_program("podman");
    this->write("../containers.conf",
                "[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nlock_type = 'file'\n");
    this->launch.env["CONTAINERS_CONF"] = this->path("../containers.conf");
    this->write("../runtime/podman",
                "#!/bin/sh\nstate=" + this->path("../p") +
                    "\nexec /usr/bin/podman --root $state --runroot ${state}r --tmpdir ${state}t "
                    "--storage-driver vfs --runtime runc \"$@\"\n",
                0755);
    this->put_first_on_path("../runtime");
    this->shell(
        "mkdir -p ../image/{bin,etc,tmp}; cd ../image; cp $(type -P busybox) bin; for name in sh cat ls "
        "sleep test; do ln -s busybox bin/$name; done");
  }

  void import(const std::string& edition) const {
    this->write("../image/etc/edition", edition + "\n");
    this->shell("tar -C ../image -c . | podman import -q -c 'ENV FROM_IMAGE=yes' - localhost/tiny:latest");
  }
};

TEST_CASE("a step in an image sees its files and variables, and a tag stays pinned") {
  const WithImage<TestWorkspace> ws;
  ws.import("one");
  ws.write("in", "data\n");
  ws.write("BUILD.toml",
           step("a",
                "test ! -e /usr/bin/awk; { cat /etc/edition ${{inputs.in}}; echo $FROM_IMAGE ${{params.p}}; "
                "} > $OUT",
                "inputs.in = 'in'\nparams.p = \"it's  $x\"\nenvironment.image = 'localhost/tiny:latest'"));
  ws.build();
  CHECK(ws.output("a/out") == "one\ndata\nyes it's  $x\n");
  ws.import("two");
  CHECK(ws.ran() == "");
  ws.run({"gc", "--max-size", "0"});
  ws.build({"--force"});
  CHECK(ws.output("a/out").starts_with("one"));
  ws.run({"lock", "--update"});
  CHECK_MENTIONS(ws.build()["//:a"].reasons, "image: sha256:");
  CHECK(ws.output("a/out").starts_with("two"));
}

TEST_CASE("a Dockerfile is built again when its folder changes, and a comment reruns nothing") {
  const WithImage<TestWorkspace> ws;
  ws.import("one");
  ws.write("docker/Dockerfile", "FROM localhost/tiny:latest\nCOPY added /etc/added\n");
  ws.write("docker/added", "first\n");
  ws.write("BUILD.toml", step("a", "cat /etc/added > $OUT", "environment.dockerfile = 'docker/'"));
  ws.build();
  ws.write("docker/Dockerfile", "# A comment.\n" + ws.read("docker/Dockerfile"));
  CHECK(ws.ran() == "");
  ws.write("docker/added", "second\n");
  ws.build();
  CHECK(ws.output("a/out") == "second\n");
}

TEST_CASE("localhost has an address in an image, without the network") {
  const WithImage<TestWorkspace> ws;
  ws.import("one");
  ws.write("BUILD.toml",
           step("a", "busybox nc localhost 1 2> $OUT || true", "environment.image = 'localhost/tiny'"));
  ws.build();
  CHECK_MENTIONS(ws.output("a/out"), "Connection refused");
}

TEST_CASE("a short name is pulled from Docker's registry, as Podman would not guess") {
  WithImage<TestWorkspace> ws;
  ws.import("one");
  // Of two tags that Podman gives one image at once, one may be lost.
  ws.write("../offline/podman", "#!/bin/sh\nreal=" + ws.path("../runtime/podman") + R"(
[ $1 = pull ] || exec $real "$@"
case $3 in docker.io/*) exec flock $real $real tag localhost/tiny $3;; esac
echo 'short-name did not resolve to an alias' >&2; exit 125
)",
           0755);
  ws.put_first_on_path("../offline");
  ws.write("BUILD.toml", step("a", "cat /etc/edition > $OUT", "environment.image = 'team/trainer:2'") +
                             step("b", "cat /etc/edition > $OUT", "environment.image = 'python'"));
  CHECK(ws.ran() == "a b");
  CHECK_MENTIONS(ws.shell("podman images"), "docker.io/library/python");
}

TEST_CASE("with Docker's containerd store, a built image is found, and a local one needs no registry") {
  WithImage<TestWorkspace> ws;
  ws.need_program("python3");
  ws.import("one");
  ws.shell("podman tag localhost/tiny docker.io/library/mine");
  // Podman stands in, with the answers that Docker gives.
  ws.write("../offline/docker", R"(#!/usr/bin/env python3
import json, os, subprocess, sys
words = sys.argv[1:]
if words[0] == "pull":
    sys.exit(os.environ.get("REGISTRY", "pull access denied for mine, repository does not exist"))
done = subprocess.run(["podman", *words], stdout=subprocess.PIPE, text=True)
if "--iidfile" in words:
    open(words[words.index("--iidfile") + 1], "w").write("sha256:" + "0" * 64)
if words[0] == "image" and done.returncode == 0:
    image = json.loads(done.stdout)[0]
    id = "sha256:" + image["Id"]
    done.stdout = json.dumps([image | {"Id": id, "RepoTags": ["mine:latest"], "RepoDigests": ["mine@" + id]}])
print(done.stdout)
sys.exit(done.returncode)
)",
           0755);
  ws.put_first_on_path("../offline");
  ws.launch.env["MLBUILD_CONTAINERS"] = "docker";
  ws.write("docker/Dockerfile", "FROM localhost/tiny:latest\nCOPY Dockerfile /etc/\n");
  ws.write("BUILD.toml", step("a", "cat /etc/edition > $OUT", "environment.image = 'mine'") +
                             step("b", "cat /etc/Dockerfile > $OUT", "environment.dockerfile = 'docker/'"));
  CHECK(ws.ran() == "a b");
  ws.run({"lock", "--update"});
  ws.launch.env["REGISTRY"] = "i/o timeout";
  CHECK_MENTIONS(ws.run({"lock", "--update"}, 1).err, "i/o timeout");
}

TEST_CASE("an image and a Dockerfile's folder of one name are two environments") {
  const WithImage<TestWorkspace> ws;
  ws.import("one");
  ws.write("tiny/Dockerfile", "FROM localhost/tiny\nCOPY edition /etc/edition\n");
  ws.write("tiny/edition", "built\n");
  ws.write("BUILD.toml", step("a", "cat /etc/edition > $OUT", "environment.dockerfile = 'tiny'") +
                             step("b", "cat /etc/edition > $OUT", "environment.image = 'tiny'"));
  ws.build();
  CHECK(ws.output("a/out") + ws.output("b/out") == "built\none\n");
}

TEST_CASE("conda packages are layered on an image") {
  const WithImage<WithConda> ws;
  ws.import("one");
  ws.write("BUILD.toml", step("a", "{ tool; cat /etc/edition; } > $OUT",
                              "environment = { image = 'localhost/tiny', conda = 'environment.yml' }"));
  ws.build();
  CHECK(ws.output("a/out") == "tool 1.0 activated\none\n");
}

TEST_CASE("requirements are layered on an image, with its own Python") {
  const WithImage<Packaged> ws;
  ws.shell(R"(cd ../image; lib=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
    cp -L --parents /usr/bin/python3 $(ldd /usr/bin/python3 $lib/lib-dynload/*.so | grep -o '/[^ :]* (' | cut -d' ' -f1 | sort -u) .
    cp -r --parents $lib /usr/lib/python3/dist-packages/pip .)");
  ws.import("one");
  ws.publish("wheel wheels numeric 1.0");
  ws.write("requirements.txt", "--no-index\n--find-links=wheels\nnumeric\n");
  ws.write("BUILD.toml",
           step("a", "{ python3 -c 'import numeric'; cat /etc/edition; } > $OUT",
                "environment = { image = 'localhost/tiny', requirements = 'requirements.txt' }"));
  ws.build();
  CHECK(ws.output("a/out") == "numeric 1.0\none\n");
}

TEST_CASE("the GPU's driver joins an image's library path, and the target's") {
  WithImage<TestWorkspace> ws;
  offer_program(ws, "apptainer");
  ws.write("../driver/libcuda.so.1", "driver\n");
  ws.write("../driver/libcudnn.so.9", "not the driver\n");
  ws.launch.env["LD_LIBRARY_PATH"] = ws.path("../driver");
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0";
  ws.shell("tar -C ../image -c . | podman import -q -c 'ENV LD_LIBRARY_PATH=/own' - localhost/tiny:latest");
  // This is how Apptainer keeps the variables of a Docker image.
  ws.write("../image/.singularity.d/env/10-docker2singularity.sh",
           R"(export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-"/own"}")", 0755);
  ws.shell("apptainer -q build tiny.sif ../image");
  const std::string command = "{ echo $LD_LIBRARY_PATH; cat ${LD_LIBRARY_PATH#*:}/libcu*; } > $OUT";
  const std::string start = "resources.gpus = 1\nenvironment.image = ";
  ws.write("BUILD.toml", step("a", command, start + "'localhost/tiny'") +
                             step("b", command, start + "'tiny.sif'") +
                             step("c", command, start + "'localhost/tiny'\nenv.LD_LIBRARY_PATH = '/set'"));
  ws.build();
  CHECK(ws.output("a/out") == "/own:/run/mlbuild/gpu\ndriver\n");
  CHECK(ws.output("b/out") == "/own:/run/mlbuild/gpu\ndriver\n");
  CHECK(ws.output("c/out") == "/set:/run/mlbuild/gpu\ndriver\n");
}

TEST_CASE("an Apptainer image file is unpacked, and pinned by its bytes") {
  WithImage<TestWorkspace> ws;
  offer_program(ws, "apptainer");
  ws.write("BUILD.toml", step("a", "cat /etc/edition > $OUT", "environment.image = 'tiny.sif'"));
  for (const std::string edition : {"one\n", "two\n"}) {
    ws.write("../image/etc/edition", edition);
    ws.shell("apptainer -q build --force tiny.sif ../image");
    CHECK(ws.ran() == "a");
    CHECK(ws.output("a/out") == edition);
    CHECK(ws.ran() == "");
  }
}

}  // namespace
}  // namespace mlbuild::test
