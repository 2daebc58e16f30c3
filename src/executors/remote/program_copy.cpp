#include "executors/remote/program_copy.h"

#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>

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

}  // namespace

const ProgramCopy& ProgramCopy::get() {
  static const ProgramCopy copy;
  return copy;
}

ProgramCopy::ProgramCopy() {
  files_["bin/mlbuild"] = fmt::format("/proc/{}/exe", read_link("/proc/self"));
  for (const std::string& path : load_all_libraries()) {
    files_[join_path("lib/mlbuild", file_name(path))] = path;
  }
  add_trainer();
  for (const auto& [name, path] : files_) {
    digest_ += Digest::of(name + Digest::of(read_file(path)).hex());
  }
}

/// Any other trainer states which libtorch it has, which would be untrue elsewhere.
void ProgramCopy::add_trainer() {
  if (!Trainer::is_for_pytorch()) {
    return;
  }
  const std::string top = installation_folder();
  Strings names{"bin/mlbuild-torch", "lib/mlbuild/libmlbuild-torch.so", "lib/mlbuild/trainer.json",
                "lib/mlbuild/include/mlbuild/network.h"};
  for (const FolderEntry& library : list_folder(top + "/lib/mlbuild/torch")) {
    names.push_back("lib/mlbuild/torch/" + library.name);
  }
  for (const std::string& name : names) {
    files_[name] = join_path(top, name);
  }
}

std::string ProgramCopy::archive(const std::string& scratch_area) const {
  ScratchFolder scratch(scratch_area);
  const std::string links = scratch.new_path();
  for (const auto& [name, path] : files_) {
    make_folders(std::string(parent_path(join_path(links, name))));
    make_link(path, join_path(links, name));
  }
  return output_of({{"tar", "--format=ustar", "--hard-dereference", "--owner=:0", "--group=:0", "-chf", "-",
                     "-C", links, "bin", "lib"}},
                   "packing mlbuild");
}

}  // namespace mlbuild
