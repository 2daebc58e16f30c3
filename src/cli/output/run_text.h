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
  /// Adds nothing for empty text.
  void add(std::string_view heading, const std::string& text);

  /// Adds one line with all the items.
  void add_list(std::string_view heading, const Strings& items, std::string_view separator = "  ");

  /// Prints each line wrapped beside its heading.
  void print(size_t indent, size_t width) const;

 private:
  struct Line {
    std::string text;
    size_t hang = 0;
  };

  std::string heading_;
  std::vector<Line> lines_;
};

/// The end of an input's line, such as "  from run 3"; empty for an input that no run made.
std::string producer_text(const UsedInput& input, RunNumber producer);

/// The versions of tracked data that a run read, and the runs whose checkpoint it started from.
void add_versions_and_checkpoints(Details& details, const TracedRun& traced);

/// "//models:train  run 12  done  2026-03-01T09:30:00Z  0.9s  ada@lab".
std::string run_headline(const StoredRun& run);

/// Empty while it is not known.
std::string run_duration_text(const StoredRun& run);

/// "lr=0.1", and "accuracy=0.853", one for each.
Strings param_texts(const StoredRun& run);
Strings metric_texts(const StoredRun& run);

/// The heading and the cells of the column that tells versions of the code and data apart.
constexpr std::string_view kVersionHeading = "CODE+DATA";
std::string version_text(int version);

/// The line below a table with that column. The two runs have different versions.
std::string versions_note(RunNumber one, RunNumber other);

/// "cpu 1.8 (peak 2.0)", "memory 1.2 GiB (peak 1.5 GiB)" and so on: the means over the run.
Strings usage_texts(const StoredRun& run);

/// "4f1c2ab90d3e on main, with uncommitted changes"; empty outside a repository.
std::string git_text(const GitState& git);

/// "1.2 KiB  4f1c2ab90d3e".
std::string content_text(const Content& content);

/// Lines for all that is known of a run, below its headline.
void add_all_details(Details& details, const TracedRun& traced, const ObservedInputs& host_inputs);

/// With its tags, if it has any.
std::string run_number_text(const StoredRun& run);

}  // namespace mlbuild::cli
