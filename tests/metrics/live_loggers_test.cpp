#include "metrics/live_loggers.h"

#include <fmt/format.h>

#include <fstream>

#include "metrics/metrics_reader.h"
#include "support/catch.h"
#include "support/logger_records.h"
#include "support/process.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

std::string points_text(const Metrics& points) {
  return join(transformed(points,
                          [](const Metric& point) {
                            return fmt::format("{}@{}={}", point.name, point.step, point.value);
                          }),
              " ");
}

/// The points of a file that is read each time it has grown by `stride` bytes.
std::string read_in_pieces(LoggerFile (*resume)(std::string_view, LoggerCursor&), std::string_view bytes,
                           size_t stride) {
  LoggerCursor cursor;
  Metrics points;
  for (size_t size = 0; size < bytes.size();) {
    size = std::min(size + stride, bytes.size());
    const LoggerFile part = resume(bytes.substr(cursor.offset, size - cursor.offset), cursor);
    points.insert(points.end(), part.points.begin(), part.points.end());
  }
  CHECK(cursor.offset == bytes.size());
  return points_text(points);
}

/// A step's folder, whose loggers' files are followed.
class FollowedFolder {
 public:
  void write(const std::string& name, const std::string& bytes,
             std::ios::openmode mode = std::ios::trunc) const {
    std::ofstream(folder_.path() + "/" + name, mode) << bytes;
  }

  /// Looks until the last values are these, and gives the points that have come since the last call.
  std::string points_until(const std::string& latest) {
    wait_until(
        latest,
        [&] {
          loggers_.look();
          return points_text(loggers_.of_files().latest) == latest;
        },
        10);
    return points_text(std::exchange(loggers_.of_files().points, {}));
  }

 private:
  TemporaryFolder folder_;
  LiveLoggers loggers_{{{folder_.path()}, [](const std::string& /*path*/) { return false; }}, "", 0};
};

TEST_CASE("a file that is read in pieces gives each point once, wherever it is cut") {
  std::string events;
  std::string wandb = wandb_mark();
  std::string csv = "step,loss,size\n";
  std::string tsv = "timestamp\tstep\tloss\n";
  std::string lines;
  for (int step = 1; step <= 6; ++step) {
    events += event_record(scalar_event("loss", 1.0F / static_cast<float>(step), step));
    wandb += wandb_record(wandb_row("loss", std::to_string(step)));
    csv += fmt::format("{0},0.{0}25,{1}\r\n", step, step % 2 == 0 ? "" : "17");
    tsv += fmt::format("1700000000\t{0}\t0.{0}25\n", step);
    lines += fmt::format("{{\"step\": {0}, \"loss\": 0.{0}25}}\n", step);
  }
  for (size_t stride = 1; stride < 60; ++stride) {
    INFO(stride);
    CHECK(read_in_pieces(resume_tensorboard_events, events, stride) ==
          points_text(parse_tensorboard_events(events).points));
    CHECK(read_in_pieces(resume_wandb_run, wandb, stride) == points_text(parse_wandb_run(wandb).points));
    CHECK(read_in_pieces(resume_metrics_csv, csv, stride) == points_text(parse_metrics_csv(csv).points));
    CHECK(read_in_pieces(resume_dvclive_series, tsv, stride) ==
          points_text(parse_dvclive_series(tsv).points));
    CHECK(read_in_pieces(resume_metrics_json, lines + "\n", stride) ==
          points_text(parse_metrics_json(lines).points));
  }
}

TEST_CASE("half a row waits for its end") {
  FollowedFolder folder;
  folder.write("metrics.csv", "step,loss\n1,0.5\n2,0.2");
  CHECK(folder.points_until("loss@1=0.5") == "loss@1=0.5");
  folder.write("metrics.csv", "5\n", std::ios::app);
  CHECK(folder.points_until("loss@2=0.25") == "loss@2=0.25");
}

TEST_CASE("a file that is written anew or cut short is read from its start") {
  FollowedFolder folder;
  folder.write("metrics.csv", "step,loss\n1,4\n2,3\n");
  CHECK(folder.points_until("loss@2=3") == "loss@1=4 loss@2=3");
  folder.write("metrics.csv", "f1,step,loss\n,1,4\n,2,3\n1,3,2\n");
  CHECK(folder.points_until("f1@3=1 loss@3=2") == "f1@3=1 loss@3=2");
  folder.write("metrics.csv", "step,size\n1,9\n");
  CHECK(folder.points_until("size@1=9") == "size@1=9");
}

TEST_CASE("a second fold renames the rows of the first") {
  FollowedFolder folder;
  folder.write("metrics.csv", "fold,step,loss\n0,1,4\n0,2,3\n0,3,2\n");
  folder.points_until("fold@3=0 loss@3=2");
  folder.write("metrics.csv", "1,1,5\n", std::ios::app);
  CHECK(folder.points_until("fold_0/loss@3=2 fold_1/loss@1=5") ==
        "fold_0/loss@1=4 fold_0/loss@2=3 fold_0/loss@3=2 fold_1/loss@1=5");
}

TEST_CASE("a long history still gives only its new points") {
  FollowedFolder folder;
  std::string rows = "step,loss\n";
  for (int step = 1; step <= 3000; ++step) {
    rows += fmt::format("{},1\n", step);
  }
  folder.write("metrics.csv", rows);
  CHECK(occurrences(folder.points_until("loss@3000=1"), "loss") == 3000);
  folder.write("metrics.csv", "3001,2\n3002,3\n", std::ios::app);
  CHECK(folder.points_until("loss@3002=3") == "loss@3001=2 loss@3002=3");
}

}  // namespace
}  // namespace mlbuild::test
