#include <csignal>

#include "support/pause.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// //:train does one `work` for each epoch that its checkpoint lacks. `after_second` runs after epoch 2.
class Training : public TestWorkspace {
 public:
  explicit Training(const std::string& checkpoint, const std::string& after_second = "true") {
    write("../tools/bin/work", "#!/bin/sh\necho weights $1\n", 0755);
    put_first_on_path("../tools/bin");
    write("train.sh", R"~(state=$MLBUILD_CHECKPOINT/state; touch $state
      for epoch in $(seq $(( $(wc -l < $state) + 1 )) $1); do
        work $epoch >> $state
        echo "{\"step\": $epoch, \"epoch\": $epoch}" >> $MLBUILD_METRICS
        echo "trained $epoch" >&2
        if [ $epoch = 2 ]; then )~" +
                          after_second + R"~(; fi
      done; cat $state)~");
    write("BUILD.toml",
          step("train", "bash -e train.sh ${{params.epochs}} > $OUT",
               "srcs = ['train.sh']\nparams = { epochs = 3, lr = 0.1 }\ncheckpoint = " + checkpoint));
  }

  /// Builds, and gives the epochs that really ran, such as "123".
  std::string epochs(const Strings& arguments = {}, int status = 0) const {
    const std::string said = build(arguments, status).err;
    std::string ran;
    for (char epoch = '1'; epoch <= '9'; ++epoch) {
      ran += contains(said, std::string("trained ") + epoch) ? std::string(1, epoch) : "";
    }
    return ran;
  }

  std::string epochs_up_to(int count) const {
    return epochs({"--set", "//:train.epochs=" + std::to_string(count)});
  }
};

const char* const kGrows = "{ grows = 'epochs' }";
const char* const kThreeEpochs = "weights 1\nweights 2\nweights 3\n";

TEST_CASE("a checkpoint outlives a failure and comes back for the same key only") {
  const Training ws("true", "exit 1");
  CHECK(ws.epochs({}, 1) == "12");
  CHECK(ws.epochs({"--set", "//:train.lr=0.2"}, 1) == "12");
  CHECK(ws.epochs() == "3");
  CHECK(ws.output("train/out") == kThreeEpochs);
}

TEST_CASE("a checkpoint outlives a kill or an interrupt") {
  const Pause pause;
  Training ws("true", pause.command());
  int signal = SIGKILL;
  SECTION("kill") {}
  SECTION("kill, without namespaces") {
    ws.launch.without_namespaces = true;
  }
  SECTION("interrupt") {
    signal = SIGINT;
  }
  Process build = ws.start({"//:train"});
  pause.wait_until_reached();
  build.signal(signal);
  build.wait();
  pause.wait_until_left();
  CHECK(ws.epochs() == "3");
  CHECK(ws.output("train/out") == kThreeEpochs);
}

TEST_CASE("a finished checkpoint seeds a larger value of the param that grows, and the reason says so") {
  const Training ws(kGrows);
  CHECK(ws.epochs() == "123");
  CHECK(ws.epochs_up_to(5) == "45");
  CHECK(ws.output("train/out") == std::string(kThreeEpochs) + "weights 4\nweights 5\n");
  CHECK_MENTIONS(ws.run({"why", "//:train"}).out, "resumed");
  CHECK(ws.epochs() == "");
  CHECK(ws.epochs_up_to(7) == "67");
}

TEST_CASE("a finished checkpoint never seeds a smaller value") {
  const Training ws(kGrows);
  CHECK(ws.epochs_up_to(2) == "12");
  CHECK(ws.epochs_up_to(6) == "3456");
  CHECK(ws.epochs() == "3");
  CHECK(ws.output("train/out") == kThreeEpochs);
  CHECK(ws.epochs_up_to(1) == "1");
}

TEST_CASE("a finished checkpoint seeds nothing that differs in another way, or that does not grow") {
  const Training ws(kGrows);
  ws.build();
  CHECK(ws.epochs({"--set", "//:train.epochs=4", "--set", "//:train.lr=0.2"}) == "1234");
  const Training plain("true");
  plain.build();
  CHECK(plain.epochs_up_to(4) == "1234");
}

TEST_CASE("forcing and checking start with an empty checkpoint") {
  const Training ws(kGrows);
  ws.epochs_up_to(2);
  CHECK(ws.epochs({"--force"}) == "123");
  CHECK(ws.epochs({"--check"}) == "123");
  const Training failing("true", "exit 1");
  failing.build({}, 1);
  CHECK(failing.epochs({"--force"}, 1) == "12");
}

TEST_CASE("a checkpoint is used only while the tools that made it are unchanged") {
  const Training finished(kGrows);
  const Training failed("true", "exit 1");
  finished.build();
  failed.build({}, 1);
  for (const Training* ws : {&finished, &failed}) {
    ws->write("../tools/bin/work", "#!/bin/sh\necho better weights $1\n", 0755);
  }
  CHECK(finished.epochs_up_to(4) == "1234");
  CHECK(failed.epochs({}, 1) == "12");
}

TEST_CASE("a resumed result depends on the tools that only its checkpoint used") {
  const Training ws(kGrows, "early-tool");
  ws.write("../tools/bin/early-tool", "#!/bin/sh\n", 0755);
  ws.build();
  CHECK(ws.epochs_up_to(4) == "4");
  ws.write("../tools/bin/early-tool", "#!/bin/sh\n# upgraded\n", 0755);
  CHECK(ws.epochs_up_to(4) == "1234");
}

TEST_CASE("a checkpoint that was cut short by a kill is dropped when its tools change") {
  const Pause pause;
  const Training ws("true", pause.command());
  Process killed = ws.start({"//:train"});
  pause.wait_until_reached();
  killed.signal(SIGKILL);
  pause.wait_until_left();
  ws.write("../tools/bin/work", "#!/bin/sh\necho better $1\n", 0755);
  Process next = ws.start({"//:train"});
  CHECK(pause.finish(next).status == 0);
  CHECK(ws.output("train/out") == "better 1\nbetter 2\nbetter 3\n");
}

TEST_CASE("an unfinished checkpoint outlasts an attempt with the wrong tools") {
  Training ws("true", "exit 1");
  CHECK(ws.epochs({}, 1) == "12");
  const Variables right = ws.launch.env;
  ws.write("../wrong/bin/work", "#!/bin/sh\nexit 1\n", 0755);
  ws.put_first_on_path("../wrong/bin");
  CHECK_MENTIONS(ws.build({}, 1)["//:train"].reasons, "set aside");
  ws.launch.env = right;
  CHECK(ws.epochs() == "3");
  CHECK(ws.output("train/out") == kThreeEpochs);
}

TEST_CASE("a check with nothing to compare runs nothing, and leaves the checkpoint") {
  const Training ws("true", "exit 1");
  CHECK(ws.epochs({}, 1) == "12");
  CHECK_MENTIONS(ws.build({"--check"}, 1)["//:train"].error, "no result to compare");
  CHECK(ws.epochs() == "3");
}

}  // namespace
}  // namespace mlbuild::test
