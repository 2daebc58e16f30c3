#pragma once

#include <string>

namespace mlbuild {

/// The id of the commit that a revision names, such as `main` or `HEAD~2`. Throws a usage error if it names
/// none.
std::string resolve_revision(const std::string& work_tree, const std::string& revision);

/// Makes `folder` a new repository with the files and the index of that commit. Submodules and files of Git
/// LFS are there as far as the work tree's repository has them. That repository is only read.
void export_commit(const std::string& work_tree, const std::string& commit, const std::string& folder);

/// Makes a symbolic link that `link_text` takes for the file or folder itself. `original` is absolute.
void make_stand_in(const std::string& original, const std::string& path);

/// As `read_link`, but empty for a stand-in.
std::string link_text(const std::string& path);

}  // namespace mlbuild
