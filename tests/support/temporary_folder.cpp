#include "support/temporary_folder.h"

#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "os/machine.h"
#include "support/confinement.h"

namespace mlbuild::test {
namespace {

std::string make_temporary_folder() {
  leave_root_if_asked();
  const std::string area = real_path(environment_variable("TMPDIR").value_or("/tmp"));
  std::string path = area + "/mlbuild-test-" + random_name(10);
  make_folders(path);
  return path;
}

}  // namespace

TemporaryFolder::TemporaryFolder() : guard_(make_temporary_folder()) {}

std::string TemporaryFolder::path(std::string_view name) const {
  return normal_path(join_path(path(), name));
}

std::string TemporaryFolder::write(std::string_view name, std::string_view bytes, unsigned mode) const {
  put_file(path(name), bytes, mode);
  return path(name);
}

void put_file(const std::string& path, std::string_view bytes, unsigned mode) {
  make_folders(std::string(parent_path(path)));
  chmod(path.c_str(), 0600);  // It may be there, and read-only.
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC), bytes, path);
  if (chmod(path.c_str(), mode) != 0) {
    throw system_failure("set the mode of", path);
  }
}

Strings files_below(const std::string& folder) {
  Strings files;
  for (const FolderEntry& entry : list_folder(folder)) {
    if (entry.type == FolderEntry::Type::File) {
      files.push_back(entry.name);
    } else if (entry.type == FolderEntry::Type::Folder) {
      for (const std::string& below : files_below(join_path(folder, entry.name))) {
        files.push_back(join_path(entry.name, below));
      }
    }
  }
  sort_unique(files);
  return files;
}

}  // namespace mlbuild::test
