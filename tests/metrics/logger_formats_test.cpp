#include "metrics/logger_formats.h"

#include <cmath>

#include "metrics/metrics_reader.h"
#include "support/catch.h"
#include "support/logger_records.h"

namespace mlbuild::test {
namespace {

/// Cuts the file at each byte of its second record, and changes each.
void check_damage(LoggerFile (*parse)(std::string_view), const std::string& first,
                  const std::string& second) {
  const std::string whole = first + second;
  REQUIRE(parse(whole).points.size() == 2);
  CHECK(parse(whole).problem == "");
  const std::string kept = metric_lines(parse(first).points);
  for (size_t at = first.size() + 1; at < whole.size(); ++at) {
    INFO(at);
    const LoggerFile cut = parse(whole.substr(0, at));
    CHECK(metric_lines(cut.points) == kept);
    CHECK_MENTIONS(cut.problem, "cut short at byte " + std::to_string(first.size()));
    std::string changed = whole;
    changed[at] = static_cast<char>(changed[at] ^ 0x10);
    CHECK(metric_lines(parse(changed).points) == kept);
  }
}

TEST_CASE("the checksums have their published check values") {
  CHECK(crc32_ieee("123456789") == 0xcbf43926);
  CHECK(crc32_castagnoli("123456789") == 0xe3069283);
}

TEST_CASE("a damaged event file gives the scalars before the damage") {
  const std::string first = event_record(scalar_event("accuracy", 0.9F, 300));
  CHECK(metric_lines(parse_tensorboard_events(first).points) == metric_lines({{"accuracy", 0.9, 300}}));
  check_damage(parse_tensorboard_events, first, event_record(scalar_event("accuracy", 0.5F, 301)));
  CHECK_MENTIONS(parse_tensorboard_events("this is some other file").problem, "damaged at byte 0");
}

TEST_CASE("a damaged W&B run gives the rows before the damage") {
  check_damage(parse_wandb_run, wandb_mark() + wandb_record(wandb_row("loss", "2")),
               wandb_record(wandb_row("loss", "1")));
  CHECK_MENTIONS(parse_wandb_run("this is some other file").problem, "does not start");
}

TEST_CASE("a metrics.csv gives its whole rows") {
  const std::string start = "step,\"top,1\",split\r\n1,nan,val\r\n2,,val\r\n";
  for (const char* end :
       {"", "3,0.2", "3,0.2,va", "3,0.2\r\n4,0.1,val\r\n", "3,N/A,val\r\n", "3,\"0.2\r\n"}) {
    INFO(end);
    const LoggerFile file = parse_metrics_csv(start + end);
    CHECK(metric_lines(file.points) == metric_lines({{"top,1", NAN, 1}}));
    CHECK(file.problem.starts_with("row 4 ") == (*end != '\0'));
  }
}

TEST_CASE("a metrics.csv without steps counts only if it has one row") {
  CHECK(metric_lines(parse_metrics_csv(",f1\n0,0.5\n").points) == metric_lines({{"f1", 0.5}}));
  const LoggerFile classes = parse_metrics_csv("class,f1\ncat,0.5\ndog,0.9\n");
  CHECK(classes.points.empty());
  CHECK_MENTIONS(classes.problem, "no `step`");
}

TEST_CASE("a trainer_state.json of the wrong shape is a problem") {
  for (const char* text : {R"({"log_history": [{"loss": 1)", "[]", R"({"log_history": 3})"}) {
    const LoggerFile file = parse_trainer_state(text);
    CHECK(file.points.empty());
    CHECK(file.problem != "");
  }
}

}  // namespace
}  // namespace mlbuild::test
