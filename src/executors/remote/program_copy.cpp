#include "executors/remote/program_copy.h"

#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/lazy.h"
#include "base/path.h"
#include "environment/trainer.h"
#include "os/fs/files.h"
#include "os/fs/scratch_folder.h"
#include "os/libraries/shared_library.h"
#include "os/machine.h"
#include "os/process/program.h"

namespace mlbuild {
namespace {

bool is_of_glibc(std::string_view name) {
  const Strings starts{"ld-linux",  "libc.so",    "libm.so",       "libdl.so",     "librt.so",
                       "libanl.so", "libutil.so", "libpthread.so", "libresolv.so", "libnss_"};
  return std::ranges::any_of(starts, [&](const std::string& start) { return name.starts_with(start); });
}

/// The loader knows best what the libraries need in their turn.
Strings load_all_libraries() {
  Strings on_demand{join_path(installation_folder(), "lib/mlbuild/libmlbuild-re2.so")};
  for (const std::string_view path : split(MLBUILD_ON_DEMAND, ':')) {
    on_demand.emplace_back(path);
  }
  for (const std::string& path : on_demand) {
    const SharedLibrary loaded(path.c_str());
  }
  Strings paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        static_cast<Strings*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  std::erase_if(
      paths, [](const std::string& path) { return !path.starts_with('/') || is_of_glibc(file_name(path)); });
  return paths;
}

/// By their paths in the copy.
std::map<std::string, std::string> program_files() {
  std::map<std::string, std::string> files;
  files["bin/mlbuild"] = fmt::format("/proc/{}/exe", read_link("/proc/self"));
  for (const std::string& path : load_all_libraries()) {
    files[join_path("lib/mlbuild", file_name(path))] = path;
  }
  // Any other trainer states which libtorch it has, which would be untrue elsewhere.
  if (Trainer::is_for_pytorch()) {
    const std::string top = installation_folder();
    Strings names{"bin/mlbuild-torch", "lib/mlbuild/libmlbuild-torch.so", "lib/mlbuild/trainer.json",
                  "lib/mlbuild/include/mlbuild/network.h"};
    for (const FolderEntry& library : list_folder(top + "/lib/mlbuild/torch")) {
      names.push_back("lib/mlbuild/torch/" + library.name);
    }
    for (const std::string& name : names) {
      files[name] = join_path(top, name);
    }
  }
  return files;
}

const Lazy<std::map<std::string, std::string>> kFiles(program_files);

}  // namespace

const Digest& program_digest() {
  static const Digest digest = [] {
    Digest sum;
    for (const auto& [name, path] : kFiles.get()) {
      sum += Digest::of(name + Digest::of(read_file(path)).hex());
    }
    return sum;
  }();
  return digest;
}

std::string program_archive(const std::string& scratch_area) {
  ScratchFolder scratch(scratch_area);
  const std::string links = scratch.new_path();
  for (const auto& [name, path] : kFiles.get()) {
    make_folders(std::string(parent_path(join_path(links, name))));
    make_link(path, join_path(links, name));
  }
  return output_of({{"tar", "--format=ustar", "--hard-dereference", "--owner=:0", "--group=:0", "-chf", "-",
                     "-C", links, "bin", "lib"}},
                   "packing mlbuild");
}

}  // namespace mlbuild
