#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/text.h"
#include "os/process/variables.h"

// Facts about this machine and this process.
namespace mlbuild {

std::string user_name();
/// Whom the lineage and the registry name: MLBUILD_USER, or else the user.
std::string author_name();
std::string host_name();
std::string processor_model();

/// Physical memory, or the control group's limit if that is lower.
uint64_t memory_size();

/// The first executable of that name on the caller's PATH.
std::optional<std::string> find_program(const std::string& name);

/// Whether `path` is on NFS, SMB, Lustre or the like, where memory maps are not shared between hosts.
bool is_on_network_filesystem(const std::string& path);
bool is_network_filesystem_type(uint32_t magic);

/// The folder that holds bin/ and lib/ of this installation.
std::string installation_folder();

/// The absolute path that a setting means: `~/` is the home folder, and a relative path starts at `top`.
std::string folder_named(const std::string& text, const std::string& top);

}  // namespace mlbuild
