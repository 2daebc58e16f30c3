#include "metrics/scrape.h"

#include <fmt/format.h>

#include "base/text.h"
#include "support/catch.h"

namespace mlbuild::test {
namespace {

/// The values, and then the problem if there is one.
std::string scraped(const std::string& pattern, std::string_view log) {
  Strings values;
  const std::string problem =
      scrape(log, pattern, [&](double value) { values.push_back(fmt::format("{}", value)); });
  return join(values, " ") + (problem.empty() ? "" : "; " + problem);
}

TEST_CASE("a number is read whole when the group takes a part of it") {
  CHECK(scraped("loss ([0-9.]+)", "loss 0.4\nloss 1e-05\nloss 2.5E+3, next\nloss 3.\n") ==
        "0.4 1e-05 2500 3");
  CHECK(scraped("([0-9.]+) nats", "1e-05 nats\n-0.5 nats\n") == "1e-05 -0.5");
  CHECK(scraped(R"((\d+)%)", "91.5%\n") == "91.5");
  CHECK(scraped("loss.*([0-9.]+)", "loss is 0.25\n") == "0.25");
  CHECK(scraped(R"((\d+) done)", "epoch-3 done\n1-2 done\nno.4 done\n...5 done\n--6 done\nphase7 done") ==
        "3 2 4 5 6 7");
}

TEST_CASE("a last value that the group is too narrow for is still the last value") {
  for (const std::string pattern : {"loss: ([0-9.]+)", R"(^loss: (\d+\.\d+)$)",
                                    R"((?:lo)ss[(:] (?P<v>0\.\d+))", R"(\(?loss: ([\d.]+))"}) {
    INFO(pattern);
    CHECK(scraped(pattern, "loss: 0.4\nloss: nan\n") == "0.4 nan");
    CHECK(scraped(pattern, "loss: 0.4\nloss: Infinity\n") == "0.4 inf");
    CHECK(scraped(pattern, "loss: 0.4\nloss: -2.5\n") == "0.4 -2.5");
    CHECK(scraped(pattern, "loss: 0.4\nloss: 1e+20\n") == "0.4 1e+20");
    CHECK(scraped(pattern, "loss: 0.4\nloss: info follows\n") == "0.4");
  }
  CHECK(scraped("loss=([0-9.]+)", "\rloss=0.4\rloss=NaN") == "0.4 nan");
  CHECK(scraped(R"(acc.*?(\d+\.\d+))", "acc of epoch 3: 0.9\nacc took 2 s\n") == "0.9");
}

TEST_CASE("a pattern that gives no final value says why") {
  CHECK(scraped("loss (.+)", "") == "; matches nothing in the log");
  CHECK(scraped("loss (.+)", "loss 1\nloss curve saved\n") == "1");
  CHECK(scraped("loss (.+)", "loss 1\nloss None\nloss curve saved\n") ==
        "1; ends with the match \"None\", which is not a number");
  CHECK(scraped("rows ([0-9,]+)", "rows 999\nrows 1,000\n") ==
        "999; ends with the match \"1,000\", which is not a number");
}

TEST_CASE("an earlier value does not stand in for a last one that the pattern cannot take") {
  for (const std::string last :
       {"tensor(nan)", "tensor(0.9, device='cuda:0')", "None", "[0.9]", "1,234.5", "0,93"}) {
    const std::string line = suggest_scrape("loss 1");
    const std::string suggested(split(line, '\'').at(1));
    for (const std::string& pattern : Strings{"loss ([0-9.]+)", suggested}) {
      CHECK(scraped(pattern, "loss 0.5\nloss " + last + "\n") ==
            fmt::format("0.5; ends with the match {}, which is not a number", quote(last)));
    }
  }
  CHECK(scraped("loss=([0-9.]+) acc=[0-9.]+", "loss=0.5 acc=1\nloss=nan acc=nan\n") == "0.5 nan");
  CHECK(scraped("loss=[0-9.]+ acc=([0-9.]+)", "loss=0.5 acc=1\nloss=1e-05 acc=0.2\n") == "1 0.2");
  CHECK(scraped("loss=([0-9.]+) acc=[0-9.]+", "loss=0.5 acc=1\nloss=0.7 of one batch, nan\n") == "0.5");
}

TEST_CASE("a comma between values is no part of a number") {
  CHECK(scraped("loss ([0-9.]+)",
                "loss 0.5, acc 0.9\nloss 2,acc 1\nloss 0.25,100\nloss curve saved to x.png") == "0.5 2 0.25");
  CHECK(scraped("([0-9.]+)$", "1,0.5\n2,0.25,0.75\n") == "0.5 0.75");
  CHECK(scraped(R"(^\d+,(\d+))", "1,200\n") == "200");
}

TEST_CASE("the suggested line reads the loss that the log has, in any spelling") {
  const std::string log =
      "Loss: 0.4 val_loss: 9\nloss = -1e-05\nloss info\nloss nan\nloss: inf val_loss: 8\n";
  const std::string line = suggest_scrape(log);
  REQUIRE(line.starts_with("scrape = { loss = '"));
  CHECK(scraped(std::string(split(line, '\'').at(1)), log) == "0.4 -1e-05 nan inf");
  CHECK(suggest_scrape("train_loss=2\n").starts_with("scrape = { train_loss = '"));
  CHECK(suggest_scrape("a lossless copy\n") == "");
}

}  // namespace
}  // namespace mlbuild::test
