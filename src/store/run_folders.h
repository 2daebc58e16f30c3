#pragma once

#include "store/layout.h"

// A step runs in a folder of the store that is named after its run. What it wrote there and no output holds,
// its leftovers, stays until gc. So a kill, which leaves no time to save anything, loses nothing.
namespace mlbuild {

/// The part of a run's folder that holds its leftovers, once they have been sorted out.
constexpr std::string_view kLeftovers = "left";

/// The areas of the store with such folders. The first release kept only those of failed runs.
constexpr std::array<std::string_view, 2> kRunAreas{"runs", "failed"};

std::string run_folder(const StoreLayout& layout, const std::string& run);

/// The folders of the runs whose ids start with that text, those of their other nodes and earlier starts too.
Strings find_run_folders(const StoreLayout& layout, std::string_view start);

/// Makes a run's folder, which only the user can enter. That of an earlier start of the run gets a suffix.
std::string make_run_folder(const StoreLayout& layout, const std::string& run);

/// The command that copies out a run's files.
std::string get_command_for(const std::string& run);

}  // namespace mlbuild
