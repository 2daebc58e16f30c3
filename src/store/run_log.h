#pragma once

#include "store/store.h"

namespace mlbuild {

/// What a successful run printed: from the store or, if gc has taken it, from the workspace's folder of logs.
inline std::optional<std::string> log_of(const Result& result, Store& store, const std::string& log_folder) {
  if (!result.log) {
    return "";
  }
  std::optional<std::string> log = store.get_bytes(result.log);
  return log ? log : read_checked(log_folder + "/" + result.run, result.log);
}

}  // namespace mlbuild
