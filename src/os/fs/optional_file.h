#pragma once

#include <optional>
#include <string>

#include "os/fs/files.h"

// For a file whose absence is acted on, by deleting something or by doing work again. These give nothing only
// if it is not there. If it cannot be reached or read, they throw an error that names it and the cause.
namespace mlbuild {

FileStatus status_if_present(const std::string& path);
FileStatus link_status_if_present(const std::string& path);

/// Opening and reading give nothing for what is not a regular file, too.
Descriptor open_if_present(const std::string& path);
std::optional<std::string> read_if_present(const std::string& path);

}  // namespace mlbuild
