#include "workspace/git/git_blob.h"

#include "base/error.h"
#include "workspace/git/libgit2.h"

namespace mlbuild {

std::string git_blob_id(const std::string& path) {
  git_oid id{};
  if (GIT(odb_hashfile)(&id, path.c_str(), GIT_OBJECT_BLOB) != 0) {
    throw system_failure("read", path);
  }
  return GIT(oid_tostr_s)(&id);
}

}  // namespace mlbuild
