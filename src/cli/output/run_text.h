#pragma once

#include <string>
#include <vector>

#include "lineage/trace.h"

// Runs as people read them. All text that comes back is safe for a terminal.
namespace mlbuild::cli {

/// How many digits of a digest or commit are shown.
constexpr size_t kShortDigest = 12;

/// Lines that each start with a heading; a heading that repeats is left blank.
class Details {
 public:
  static constexpr size_t kHeadingWidth = 12;

  /// Adds nothing for empty text.
  void add(std::string_view heading, const std::string& text);

  Strings take() { return std::move(lines_); }

 private:
  std::string heading_;
  Strings lines_;
};

/// One of those lines, indented, and wrapped beside its heading.
std::string wrapped_detail(const std::string& line, size_t indent, size_t width);

/// The versions of tracked data that a run read, and the runs whose checkpoint it started from.
void add_versions_and_checkpoints(Details& details, const TracedRun& traced);

/// "//models:train  run 12  done  2026-03-01T09:30:00Z  0.9s  ada@lab".
std::string run_headline(const StoredRun& run);

/// Empty while it is not known.
std::string run_duration_text(const StoredRun& run);

/// "lr=0.1", and "accuracy=0.853", one for each.
Strings param_texts(const StoredRun& run);
Strings metric_texts(const StoredRun& run);

/// "4f1c2ab90d3e on main, with uncommitted changes"; empty outside a repository.
std::string git_text(const GitState& git);

/// "1.2 KiB  4f1c2ab90d3e".
std::string content_text(const Content& content);

/// Lines for all that is known of a run, below its headline.
Strings run_details(const TracedRun& traced, const ObservedInputs& host_inputs);

}  // namespace mlbuild::cli
