#pragma once

#include <git2.h>

#include <array>
#include <memory>

#include "os/libraries/shared_library.h"

#define GIT(name) MLBUILD_IMPORT(::mlbuild::libgit2::library(), git_##name)

namespace mlbuild::libgit2 {

inline const SharedLibrary& library() {
  static const SharedLibrary loaded = [] {
    const SharedLibrary git(MLBUILD_LIBGIT2);
    MLBUILD_IMPORT(git, git_libgit2_init)();
    // CI checkouts often belong to another user. They are only read, and no hook is run.
    MLBUILD_IMPORT(git, git_libgit2_opts)(GIT_OPT_SET_OWNER_VALIDATION, 0);
    // libgit2 refuses a repository with an extension that it does not know. Sparse and partial clones set
    // these, and neither changes how HEAD and the index are read.
    static std::array extensions{"partialclone", "worktreeconfig"};
    MLBUILD_IMPORT(git, git_libgit2_opts)(GIT_OPT_SET_EXTENSIONS, extensions.data(), extensions.size());
    return git;
  }();
  return loaded;
}

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

/// Calls a libgit2 function that makes an object. The handle is null if it failed.
template <class T, class... Parameters, class... Arguments>
Handle<T> make(int (*create)(T**, Parameters...), void (*release)(T*), Arguments... arguments) {
  T* object = nullptr;
  return {create(&object, arguments...) == 0 ? object : nullptr, release};
}

}  // namespace mlbuild::libgit2
