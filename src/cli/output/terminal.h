#pragma once

#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "cli/output/layout.h"
#include "engine/events.h"
#include "os/process/wait_notice.h"

namespace mlbuild::cli {

struct RevisionMetrics;

/// Shows a build on standard error: lines that stay and, on a terminal, a live line for each running step.
/// A share is shown only if it fails.
class Terminal : public BuildDisplay {
 public:
  /// A quiet one shows only warnings, failures and stale targets.
  explicit Terminal(bool quiet = false) : quiet_(quiet) {}
  ~Terminal() override;

  void step_started(const std::string& label, const Action& action) override;
  void step_staged(const std::string& label, const std::string& output_folder) override;
  void step_output(const std::string& label, std::string_view bytes) override;
  void step_progress(const std::string& label, const Progress& progress) override;
  void target_finished(const TargetReport& report) override;
  void notice(const std::string& text) override;

  /// For a step that ends with no report.
  void step_dropped(const std::string& label);

  /// Call it before the build.
  void only_count_cached() { lists_cached_ = false; }

  /// Call it before the build. Each metric then has the baseline's value beside it.
  void compare_with(const RevisionMetrics& baseline) { baseline_ = &baseline; }

  /// Prints a line, even in a quiet build.
  void say(const std::string& line);

 private:
  struct Running {
    std::string label;
    int cpus;
    int gpus;
    double started;
    Progress progress;
    std::string unfinished_line;
    std::string output_folder;  ///< Cleared once it has been shown.
  };

  Running* find(const std::string& label);
  void add_line(std::string_view line, size_t hang);
  void add_output_line(const std::string& label, std::string_view line);
  void add_log_end(const TargetReport& report);
  void add_failure_details(const TargetReport& report);
  void tick(const std::stop_token& stop);

  /// Writes the lines that wait, and the live ones below them.
  void draw();

  const bool quiet_;
  const RevisionMetrics* baseline_ = nullptr;
  bool lists_cached_ = true;  ///< Whether a cached target with nothing to say gets a line.
  std::mutex mutex_;
  std::list<Running> running_;
  std::string waiting_;
  size_t live_lines_ = 0;
  size_t width_ = width_of(stderr);
  std::string last_speaker_;  ///< The step whose output the last line was; empty after any other line.
  bool omits_label_ = false;  ///< Whether that line was shown without its label.
  std::jthread ticker_;
  WaitListener waits_{[this](const std::string& text) {
    if (!quiet_) {
      notice(text);
    }
  }};
};

}  // namespace mlbuild::cli
