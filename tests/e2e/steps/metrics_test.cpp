#include "support/locations.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

std::string reporting(const Strings& lines) {
  std::string command = ": > $OUT";
  for (const std::string& line : lines) {
    command += "; echo " + shell_word(line) + " >> $MLBUILD_METRICS";
  }
  return command;
}

TEST_CASE("a metric's last value is its result, from the cache too") {
  const TestWorkspace ws;
  ws.write(
      "BUILD.toml",
      step("a", reporting({R"({"step": 1, "loss": 0.9, "words": 5120})", R"({"step": 2, "loss": 0.25})"})));
  const std::map<std::string, double> wanted = {{"loss", 0.25}, {"words", 5120}};
  CHECK(ws.build()["//:a"].metrics == wanted);
  CHECK(ws.build()["//:a"].metrics == wanted);
  CHECK_MENTIONS(ws.run({"//:a"}).err, "loss 0.25");
}

TEST_CASE("a missed gate keeps and shows the result, fails the target and skips its dependents") {
  const TestWorkspace ws;
  const auto declare = [&](const std::string& gate) {
    ws.write("BUILD.toml",
             step("test", reporting({R"({"accuracy": 0.8})"}), "expect.accuracy = '" + gate + "'") +
                 step("ship", ": > $OUT", "inputs.x = ':test'"));
  };
  declare(">= 0.84");
  const Report missed = ws.build({}, 1);
  CHECK(missed.with_status("failed") == "test");
  CHECK(missed.with_status("skipped") == "ship");
  CHECK(missed["//:test"].metrics.at("accuracy") == 0.8);
  CHECK_MENTIONS(missed["//:test"].error, "0.84");
  CHECK(ws.exists("mlbuild-out/test/out"));
  CHECK(ws.build({}, 1).starts("test") == 0);

  declare(">= 0.8");
  CHECK(ws.ran() == "ship");
  declare("> 0.8");
  CHECK(ws.build({}, 1).starts("test") == 0);
}

TEST_CASE("NaN or a missing metric passes no gate") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("nan", reporting({R"({"loss": 0.5})", R"({"loss": NaN})"}), "expect.loss = '!= 1'") +
               step("missing", reporting({R"({"other": 0})"}), "expect.loss = '< 1'"));
  const Report report = ws.build({"-k"}, 1);
  CHECK(report.with_status("failed") == "missing nan");
  CHECK_MENTIONS(report["//:missing"].error, "loss");
}

TEST_CASE("a line of metrics that is not JSON never passes for a value") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", reporting({R"({"loss": 0.1)"}), "expect.loss = '< 1'"));
  CHECK(ws.build({}, 1)["//:a"].metrics.empty());
}

TEST_CASE("a scrape pattern reads the stored log, so a new one needs no rerun") {
  const TestWorkspace ws;
  const std::string command = "echo loss=0.9; echo loss=2.5e-1; echo 'Accuracy: 91%' >&2; : > $OUT";
  ws.write("BUILD.toml", step("a", command, R"(scrape = { loss = 'loss=(\S+)' })"));
  CHECK(ws.build()["//:a"].metrics.at("loss") == 0.25);

  ws.write("BUILD.toml",
           step("a", command, "scrape.accuracy = 'Accuracy: (\\d+)%'\nexpect.accuracy = '> 90'"));
  const Report report = ws.build();
  CHECK(report.ran() == "");
  CHECK(report["//:a"].metrics == std::map<std::string, double>{{"accuracy", 91}});
}

TEST_CASE("a scrape pattern that gives no final value is reported in each build, and fails its gate") {
  const TestWorkspace ws;
  const std::string command = "echo loss 0.1; echo 'loss tensor(nan)'; : > $OUT";
  ws.write("BUILD.toml", step("a", command, "scrape.accuracy = 'accuracy (.+)'"));
  for (int build = 0; build < 3; ++build) {
    CHECK_MENTIONS(ws.run({"//..."}).err, "scrape pattern for \"accuracy\" matches nothing");
  }
  ws.write("BUILD.toml", step("a", command, "scrape.loss = 'loss (.+)'\nexpect.loss = '< 1'"));
  const TargetReport report = ws.build({}, 1)["//:a"];
  CHECK(report.metrics.empty());
  CHECK_MENTIONS(report.warnings, "tensor(nan)");
}

TEST_CASE("a line of metrics past the limit is passed over with a warning") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "truncate -s 300M $MLBUILD_METRICS; " + reporting({"", R"({"loss": 1})"})));
  const TargetReport report = ws.build()["//:a"];
  CHECK(report.metrics.at("loss") == 1);
  CHECK_MENTIONS(report.warnings, "limit");
}

TEST_CASE("a log past the limit keeps its head and its tail, and says so") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("a", "echo first; head -c 300M < <(yes $(printf %01000d 0)); echo loss=0.5; : > $OUT",
                R"(scrape.loss = 'loss=(\S+)')"));
  const TargetReport report = ws.build({"-q"})["//:a"];
  CHECK(report.metrics.at("loss") == 0.5);
  CHECK_MENTIONS(report.warnings, "left out");
  CHECK(ws.shell(shell_word(mlbuild_program()) + " logs //:a | grep -oE 'first|left out here|loss'") ==
        "first\nleft out here\nloss\n");
}

TEST_CASE("a progress bar leaves its last drawings in the log") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "seq -f 'step %.0f' 200000 | tr '\\n' '\\r'; echo; echo end; : > $OUT"));
  ws.build({"-q"});
  const std::string log = ws.run({"logs", "//:a"}).out;
  CHECK_MENTIONS(log, "step 200000\r\nend\n");
  CHECK(log.size() < 2000);
}

TEST_CASE("scrape finds the last value on a line that another bar then draws over") {
  const TestWorkspace ws;
  ws.write(
      "BUILD.toml",
      step("a", R"(echo loss=0.5; printf '\rloss=%s' 7 8 9; printf '\rTesting %s' $(seq 50); echo; : > $OUT)",
           R"(scrape.loss = 'loss=(\S+)')"));
  CHECK(ws.build({"-q"})["//:a"].metrics.at("loss") == 9);
}

TEST_CASE("a quiet failure shows the end of the log") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "seq -f 'line %.0f.' 5000; false"));
  const std::string said = ws.run({"//:a", "-q"}, 1).err;
  CHECK_MENTIONS(said, "line 5000.");
  CHECK_MENTIONS(said, "mlbuild logs");
  CHECK_OMITS(said, "line 4000.");
}

TEST_CASE("a step's warnings are shown in a quiet build") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", "echo 'two labels differ' >> $MLBUILD_WARNINGS; : > $OUT"));
  CHECK_MENTIONS(ws.run({"//:a", "-q"}).err, "warning: two labels differ");
}

}  // namespace
}  // namespace mlbuild::test
