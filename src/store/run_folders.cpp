#include "store/run_folders.h"

#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {

std::string run_folder(const StoreLayout& layout, const std::string& run) {
  return join_path(layout.area(kRunAreas[0]), file_name(run));
}

Strings find_run_folders(const StoreLayout& layout, std::string_view start) {
  Strings folders;
  for (const std::string_view area : kRunAreas) {
    for (const FolderEntry& entry : list_folder(layout.area(area))) {
      if (entry.name.starts_with(start)) {
        folders.push_back(join_path(layout.area(area), entry.name));
      }
    }
  }
  return folders;
}

std::string make_run_folder(const StoreLayout& layout, const std::string& run) {
  std::string folder = run_folder(layout, run);
  if (mkdir(folder.c_str(), S_IRWXU) == 0) {
    return folder;
  }
  if (errno == EEXIST) {
    rename_file(folder, folder + "-" + random_name());
  }
  make_folders(layout.area(kRunAreas[0]));
  if (mkdir(folder.c_str(), S_IRWXU) != 0) {
    throw system_failure("create the folder", folder);
  }
  return folder;
}

std::string get_command_for(const std::string& run) {
  constexpr size_t kShortRunId = 16;
  return "mlbuild get " + run.substr(0, kShortRunId) + " --to DIR";
}

}  // namespace mlbuild
