#pragma once

#include <string>
#include <vector>

#include "action/content.h"

// The modification times of the copies that a step is given, in nanoseconds. No key covers them.
// RealTimes replaces them for code that asks for times.
namespace mlbuild {

/// One time for all files would mislead tools that recognise a file by its path and time, in a named cache.
int64_t time_from_content(const Digest& digest);

/// For a folder that a step made, as if it had just been written, in the order of its names and their
/// numbers. The times are by index, and scripts that take the latest checkpoint get the one with the highest
/// number.
std::vector<int64_t> times_of_writing(const Tree& tree);

void set_time(const std::string& path, int64_t time);

}  // namespace mlbuild
