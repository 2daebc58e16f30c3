#pragma once

#include <string>

#include "cli/building/build_session.h"

namespace mlbuild::cli {

/// A case for each step, and for each of its gates.
std::string junit_xml(const BuildSummary& summary, bool stale_fails);

/// A table of the steps and one of the gates, below the build's last `line`.
std::string summary_markdown(const BuildSummary& summary, const std::string& line, bool stale_fails);

/// Makes the folders above it too.
void write_report_file(const std::string& path, const std::string& text);

}  // namespace mlbuild::cli
