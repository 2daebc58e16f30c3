#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/text.h"
#include "os/process/variables.h"

namespace mlbuild {

/// The part of NVIDIA's driver that programs load. It must match the kernel's part, so no environment or
/// image brings it.
struct GpuDriver {
  static constexpr std::string_view kCudaLibrary = "libcuda.so.1";

  Strings folders;                           ///< Folders with a CUDA library, the preferred one first.
  std::map<std::string, std::string> files;  ///< The paths of its libraries and of nvidia-smi, by name.
  bool loader_finds_it = false;              ///< Whether a program gets it without LD_LIBRARY_PATH.
  std::string wsl_folder;                    ///< On WSL, where its libraries expect the rest of it.

  /// Looks in the caller's LD_LIBRARY_PATH, where the loader looks, and where GKE and WSL put it. `root`
  /// goes in front of the system's paths.
  static GpuDriver find(const Variables& variables, const std::string& root = {});

  /// The path of one of the driver's programs; empty if it is not installed.
  static std::string find_tool(std::string_view name, const Variables& variables,
                               const std::string& root = {});
};

}  // namespace mlbuild
