#pragma once

#include <functional>

#include "store/store.h"

namespace mlbuild {

struct SearchedFile {
  std::string path;  ///< On the disk.
  Digest digest;     ///< Empty if it is not known.
};

/// Is given a file's text, which is empty if it cannot be read.
using TextSearch = std::function<std::string(std::string_view text)>;

/// What `search` gives for each file. In a long list, a file is read only if this program has not yet asked
/// that `question` of a file with its digest. So the question has to say all else that the answer depends on.
Strings search_files(const std::vector<SearchedFile>& files, std::string_view question,
                     const TextSearch& search, Store& store);

}  // namespace mlbuild
