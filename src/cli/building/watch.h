#pragma once

#include "cli/command.h"
#include "engine/events.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild::cli {

/// Runs the build that `arguments` describe, and again whenever something that it read has changed, until
/// interrupted.
int watch(const Arguments& arguments, const Workspace& workspace);

/// In a build that `watch` started, the file for what it reads. The programs that it runs do not inherit
/// that.
std::optional<std::string> take_reads_file();
void write_reads(const std::string& file, const PackageSet& packages,
                 const std::vector<const TargetReport*>& reports);

}  // namespace mlbuild::cli
