#include "os/gpu/gpu_driver.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

Strings absolute_folders_in(std::string_view variable, const Variables& variables) {
  const std::string value = variables.find(variable).value_or("");
  Strings folders;
  for (const std::string_view folder : split(value, ':')) {
    if (folder.starts_with('/')) {
      folders.push_back(normal_path(folder));
    }
  }
  return folders;
}

/// Where the loader looks by itself. Every format of its cache holds each path as a C string.
Strings loader_folders(const std::string& root) {
  const std::string cache = try_read_file(root + "/etc/ld.so.cache").value_or("");
  Strings folders;
  for (const std::string_view path : split(cache, '\0')) {
    if (path.starts_with('/') && file_name(path) == GpuDriver::kCudaLibrary) {
      folders.push_back(root + std::string(parent_path(path)));
    }
  }
  for (const char* folder :
       {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"}) {
    folders.push_back(root + folder);
  }
  return folders;
}

std::string cuda_library_in(const std::string& folder) {
  return join_path(folder, GpuDriver::kCudaLibrary);
}

/// The toolkit's stubs are only for linking, and the driver may come with a 32-bit copy of itself.
bool has_driver(const std::string& folder) {
  constexpr std::string_view kElf32 = "\177ELF\1";
  if (file_name(folder) == "stubs" || !status_of(cuda_library_in(folder)).is_file()) {
    return false;
  }
  std::array<char, kElf32.size()> start{};
  return read(try_open(cuda_library_in(folder), O_RDONLY).get(), start.data(), start.size()) >= 0 &&
         std::string_view(start.data(), start.size()) != kElf32;
}

bool is_driver_library(std::string_view name) {
  constexpr std::array<std::string_view, 6> kStarts{"libcuda.so",    "libcudadebugger.so", "libnvidia-",
                                                    "libnvcuvid.so", "libnvoptix.so",      "libdxcore.so"};
  return std::ranges::any_of(kStarts, [name](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

GpuDriver GpuDriver::find(const Variables& variables, const std::string& root) {
  const std::string wsl = root + "/usr/lib/wsl";
  const Strings by_loader = loader_folders(root);
  Strings candidates = absolute_folders_in("LD_LIBRARY_PATH", variables);
  // A Linux driver that is installed inside WSL cannot work there.
  candidates.push_back(wsl + "/lib");
  candidates.insert(candidates.end(), by_loader.begin(), by_loader.end());
  candidates.push_back(root + "/usr/local/nvidia/lib64");

  GpuDriver driver;
  for (const std::string& folder : candidates) {
    if (contains(driver.folders, folder) || !has_driver(folder)) {
      continue;
    }
    driver.folders.push_back(folder);
    // A forward-compatibility package has only some of the libraries, and the rest come from a later folder.
    for (const FolderEntry& entry : list_folder(folder)) {
      const std::string path = join_path(folder, entry.name);
      if (is_driver_library(entry.name) && status_of(path).is_file()) {
        driver.files.try_emplace(entry.name, path);
      }
    }
  }
  if (driver.folders.empty()) {
    return driver;
  }
  if (const std::string tool = find_tool("nvidia-smi", variables, root); !tool.empty()) {
    driver.files["nvidia-smi"] = tool;
  }
  const auto loaders = std::ranges::find_if(by_loader, has_driver);
  driver.loader_finds_it = loaders != by_loader.end() && real_path(cuda_library_in(*loaders)) ==
                                                             real_path(cuda_library_in(driver.folders[0]));
  driver.wsl_folder = contains(driver.folders, wsl + "/lib") ? wsl : "";
  return driver;
}

std::string GpuDriver::find_tool(std::string_view name, const Variables& variables, const std::string& root) {
  Strings folders = absolute_folders_in("PATH", variables);
  for (const char* folder : {"/usr/lib/wsl/lib", "/usr/local/nvidia/bin", "/usr/bin"}) {
    folders.push_back(root + folder);
  }
  for (const std::string& folder : folders) {
    if (status_of(join_path(folder, name)).is_executable()) {
      return join_path(folder, name);
    }
  }
  return {};
}

}  // namespace mlbuild
