#pragma once

namespace mlbuild {

/// A C library that is loaded at its first use. Linking curl, libarchive, libgit2 and OpenSSL in the
/// usual way would add about 10 ms to every start, and most builds use none of them.
class SharedLibrary {
 public:
  /// `path` is where the build found it; its file name is tried first, so that an installation can move.
  explicit SharedLibrary(const char* path);

  void* find(const char* symbol) const;

 private:
  void* handle_;  ///< Never closed: the libraries register exit handlers.
};

}  // namespace mlbuild

/// The function `name` of `library`, with the type that its header declares.
#define MLBUILD_IMPORT(library, name) reinterpret_cast<decltype(&(name))>((library).find(#name))
