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

TEST_CASE("metrics past the limit of volume fail the step") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", ": > $OUT; truncate -s 20G $MLBUILD_METRICS"));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "limit");
}

TEST_CASE("a log past the limit of volume fails the step") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("a", ": > $OUT; yes $(printf %01000d 0)"));
  // A failed step's log is shown, and this one is too large to keep.
  const std::string report = ws.shell(shell_word(mlbuild_program()) + " //:a -q --json 2> /dev/null || true");
  CHECK(json_at(report, "/ok") == "false");
  CHECK_MENTIONS(report, "limit");
}

}  // namespace
}  // namespace mlbuild::test
