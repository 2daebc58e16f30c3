#include "cli/output/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <map>

#include "base/clock.h"
#include "base/units.h"
#include "cli/building/baseline.h"
#include "cli/output/style.h"

namespace mlbuild::cli {
namespace {

constexpr size_t kMostReasons = 4;
constexpr size_t kLongestReason = 100;
constexpr size_t kMostMetrics = 6;
constexpr size_t kLongestLine = 64 * kKiB;
constexpr double kSecondsBeforeOutputPath = 5;
constexpr size_t kShortRunId = 12;
constexpr size_t kStatusWidth = 8;

/// At most `width` bytes, cut between characters.
std::string shortened(std::string text, size_t width) {
  if (text.size() > width && width > 3) {
    size_t end = width - 3;
    while (end > 0 && (text[end] & 0xC0) == 0x80) {
      --end;
    }
    text.replace(end, std::string::npos, "...");
  }
  return text;
}

std::string metrics_text(const Metrics& metrics) {
  std::string text;
  for (size_t i = 0; i < std::min(metrics.size(), kMostMetrics); ++i) {
    text += fmt::format("  {} {}", printable(metrics[i].name), metric_text(metrics[i].value));
  }
  return text;
}

std::string compared_metrics_text(const TargetReport& report, const RevisionMetrics& baseline) {
  const Metrics& metrics = report.result.value().metrics;
  const bool is_stored = baseline.find(report.label) != nullptr;
  std::string text;
  for (size_t i = 0; i < std::min(metrics.size(), kMostMetrics); ++i) {
    text += metrics_text({metrics[i]});
    // That there is no result is said once, at the end.
    if (is_stored || i + 1 == std::min(metrics.size(), kMostMetrics)) {
      text += fmt::format(" ({} at {})", baseline.value_text(report.label, metrics[i].name),
                          printable(baseline.revision));
    }
  }
  return text;
}

std::string reasons_text(const Strings& reasons) {
  Strings shown;
  for (size_t i = 0; i < std::min(reasons.size(), kMostReasons); ++i) {
    shown.push_back(shortened(reasons[i], kLongestReason));
  }
  if (reasons.size() > shown.size()) {
    shown.push_back(fmt::format("{} more in `mlbuild why`", reasons.size() - shown.size()));
  }
  return shown.empty() ? "" : "  (" + join(shown, "; ") + ")";
}

std::string progress_text(const Progress& progress) {
  constexpr int kBarWidth = 20;
  std::string text;
  if (progress.total > 0 && progress.done >= 0 && progress.done <= progress.total) {
    const auto filled = static_cast<int>(kBarWidth * progress.done / progress.total);
    text = fmt::format("  [{:<{}}] ", std::string(filled, '#'), kBarWidth);
    text += progress.in_bytes ? size_text(progress.done) + " of " + size_text(progress.total)
                              : fmt::format("{} {}/{}", progress.in_shares ? "shares" : "epoch",
                                            progress.done, progress.total);
  } else if (progress.done > 0) {
    text = "  " + (progress.in_bytes ? size_text(progress.done) : fmt::format("step {}", progress.done));
  }
  return text + metrics_text(progress.latest);
}

Colour colour_of(Status status) {
  static const std::map<Status, Colour> colours{
      {Status::Ran, Colour::Green}, {Status::Failed, Colour::Red}, {Status::Stale, Colour::Yellow}};
  return colours.contains(status) ? colours.at(status) : Colour::Faint;
}

std::string report_line(const TargetReport& report, const RevisionMetrics* baseline) {
  std::string line = paint(fmt::format("{:<8}", name_of(report.status)), colour_of(report.status));
  line += printable(report.label);
  if (report.started_at > 0 && report.status != Status::Cached) {
    const bool is_divided = report.target != nullptr && report.target->each;
    line += "  " + duration_text(
                       std::max(report.finished_at - report.started_at, is_divided ? 0 : report.times.run));
  }
  for (const Named<Value>& param : report.chosen) {
    line += fmt::format("  {}={}", param.name, printable(param.value.json()));
  }
  if (report.result) {
    line += baseline != nullptr && !report.is_trial ? compared_metrics_text(report, *baseline)
                                                    : metrics_text(report.result->metrics);
  }
  return line + reasons_text(report.reasons);
}

/// What a terminal would show of a line that a progress bar has drawn over.
std::string_view last_drawing(std::string_view line) {
  while (line.ends_with('\r')) {
    line.remove_suffix(1);
  }
  return line.substr(line.rfind('\r') + 1);
}

}  // namespace

Terminal::~Terminal() {
  const std::lock_guard lock(mutex_);
  running_.clear();
  draw();
}

Terminal::Running* Terminal::find(const std::string& label) {
  const auto found = std::ranges::find(running_, label, &Running::label);
  return found == running_.end() ? nullptr : &*found;
}

void Terminal::step_started(const std::string& label, const Action& action) {
  if (names_share(label)) {
    return;
  }
  const std::lock_guard lock(mutex_);
  running_.remove_if([&](const Running& step) { return step.label == label; });
  running_.push_back({label, action.cpus, action.gpus, steady_seconds(), {}, {}, {}});
  if (!ticker_.joinable() && !quiet_) {
    ticker_ = std::jthread(std::bind_front(&Terminal::tick, this));
  }
}

void Terminal::step_staged(const std::string& label, const std::string& output_folder) {
  const std::lock_guard lock(mutex_);
  if (Running* step = find(label); step != nullptr) {
    step->output_folder = output_folder;
  }
}

void Terminal::add_line(std::string_view line, size_t hang) {
  waiting_ += wrapped(line, width_, hang) + "\n";
  last_speaker_.clear();
}

/// A step's own text is never changed. Where it does not fit beside the label, it goes below it.
void Terminal::add_output_line(const std::string& label, std::string_view line) {
  const std::string prefix = printable(label) + " |";
  const std::string_view text = last_drawing(line);
  const bool is_too_wide = width_ != kUnlimitedWidth && columns_in(prefix) + 1 + columns_in(text) > width_;
  const bool follows_itself = label == last_speaker_;
  if (is_too_wide && !follows_itself) {
    waiting_ += paint(prefix, Colour::Faint) + "\n";
  }
  omits_label_ = is_too_wide || (omits_label_ && follows_itself);
  last_speaker_ = label;
  waiting_.append(paint(omits_label_ ? "|" : prefix, Colour::Faint)).append(" ").append(text).append("\n");
}

void Terminal::step_output(const std::string& label, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  Running* step = find(label);
  if (quiet_ || step == nullptr) {
    return;
  }
  std::string& text = step->unfinished_line.append(bytes);
  size_t start = 0;
  for (size_t end = text.find('\n'); end != std::string::npos; end = text.find('\n', start)) {
    add_output_line(label, std::string_view(text).substr(start, end - start));
    start = end + 1;
  }
  text.erase(0, start);
  if (text.size() > kLongestLine) {
    add_output_line(label, std::exchange(text, {}));
  }
  if (!waiting_.empty()) {
    draw();
  }
}

void Terminal::step_progress(const std::string& label, const Progress& progress) {
  const std::lock_guard lock(mutex_);
  if (Running* step = find(label)) {
    step->progress = progress;
  }
}

void Terminal::add_log_end(const TargetReport& report) {
  constexpr size_t kMostLines = 100;
  const Descriptor log = try_open(report.log_path, O_RDONLY);
  const uint64_t skipped = status_of(log).size - std::min<uint64_t>(status_of(log).size, kLongestLine);
  lseek(log.get(), static_cast<off_t>(skipped), SEEK_SET);
  const std::string end = log ? read_all(log, report.log_path) : "";
  const std::vector<std::string_view> lines = split(end, '\n');
  const size_t first = lines.size() - std::min(lines.size(), kMostLines);
  if (skipped > 0 || first > 0) {
    add_output_line(
        report.label,
        fmt::format("(the end of its log; `mlbuild logs {}` has all of it)",
                    printable(shell_word(contains(report.label, "{")
                                             ? std::string(file_name(report.log_path).substr(0, kShortRunId))
                                             : report.label))));
  }
  for (size_t i = first; i < lines.size(); ++i) {
    add_output_line(report.label, lines[i]);
  }
}

void Terminal::add_failure_details(const TargetReport& report) {
  if ((quiet_ || names_share(report.label)) && !report.log_path.empty()) {
    add_log_end(report);
  }
  add_line(report_line(report, baseline_), kStatusWidth);
  add_line(fmt::format("        {} {}", paint("error:", Colour::Red), report.error), 2);
  for (const std::string& hint : report.hints) {
    add_line("        " + hint, 2);
  }
}

void Terminal::target_finished(const TargetReport& report) {
  const bool says_nothing =
      report.reasons.empty() && (report.status == Status::Cached || report.status == Status::Skipped);
  if ((says_nothing && !lists_cached_ && report.started_at == 0) ||
      (names_share(report.label) && report.status != Status::Failed)) {
    return;
  }
  const std::lock_guard lock(mutex_);
  if (const Running* step = find(report.label); step != nullptr && !step->unfinished_line.empty()) {
    add_output_line(report.label, step->unfinished_line);
  }
  running_.remove_if([&](const Running& step) { return step.label == report.label; });
  if (report.status == Status::Failed) {
    add_failure_details(report);
  } else if (!quiet_ || report.status == Status::Stale || !report.warnings.empty()) {
    add_line(report_line(report, baseline_), kStatusWidth);
  }
  for (const std::string& warning : report.warnings) {
    add_line(fmt::format("        {} {}", paint("warning:", Colour::Yellow), warning), 2);
  }
  if (!is_live_terminal() || running_.empty() || quiet_) {
    draw();
  }
}

void Terminal::step_dropped(const std::string& label) {
  const std::lock_guard lock(mutex_);
  if (const Running* step = find(label); step != nullptr && !step->unfinished_line.empty()) {
    add_output_line(label, step->unfinished_line);
  }
  running_.remove_if([&](const Running& step) { return step.label == label; });
  draw();
}

void Terminal::notice(const std::string& text) {
  say(paint("note:", Colour::Yellow) + " " + text);
}

void Terminal::say(const std::string& line) {
  const std::lock_guard lock(mutex_);
  add_line(line, 2);
  draw();
}

void Terminal::tick(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kInterval(100);
  std::unique_lock lock(mutex_);
  std::condition_variable_any pause;
  while (!pause.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    for (Running& step : running_) {
      if (!step.output_folder.empty() && steady_seconds() > step.started + kSecondsBeforeOutputPath) {
        add_line(paint(fmt::format("{:<8}{}  its outputs can be watched in {}", "running",
                                   printable(step.label), printable(std::exchange(step.output_folder, {}))),
                       Colour::Faint),
                 kStatusWidth);
      }
    }
    draw();
  }
}

void Terminal::draw() {
  std::string text = live_lines_ > 0 ? fmt::format("\x1b[{}F\x1b[J", std::exchange(live_lines_, 0)) : "";
  text += std::exchange(waiting_, {});
  winsize size{};
  if (is_live_terminal() && !quiet_ && ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) {
    width_ = width_of(stderr);
    const size_t width = size.ws_col > 0 ? size.ws_col : kStandardWidth;
    const size_t height = size.ws_row > 0 ? size.ws_row : 24;
    for (auto step = running_.begin(); step != running_.end() && live_lines_ + 2 < height;
         ++step, ++live_lines_) {
      const std::string cpus = step->cpus == Resources::kAutoCpus ? "auto cpus" : counted(step->cpus, "cpu");
      const std::string gpus = step->gpus > 0 ? ", " + counted(step->gpus, "gpu") : "";
      const std::string_view drawing = trim(last_drawing(step->unfinished_line));
      const std::string line = fmt::format("{}  {}{}  {}{}  {}", printable(step->label), cpus, gpus,
                                           duration_text(steady_seconds() - step->started),
                                           progress_text(step->progress), printable(drawing));
      text += paint("running ", Colour::Cyan) +
              shortened(std::string(trim(line)), std::max<size_t>(width, 13) - 9) + "\n";
    }
  }
  fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace mlbuild::cli
