#include "os/libraries/shared_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/path.h"

namespace mlbuild {

SharedLibrary::SharedLibrary(const char* path)
    : handle_(dlopen(std::string(file_name(path)).c_str(), RTLD_LAZY)) {
  if (handle_ == nullptr) {
    handle_ = dlopen(path, RTLD_LAZY);
  }
  if (handle_ == nullptr) {
    throw failure(fmt::format("cannot load {}: {}", file_name(path), dlerror()));
  }
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) {
    throw failure(fmt::format("cannot find {} in its library: {}", symbol, dlerror()));
  }
  return address;
}

}  // namespace mlbuild
