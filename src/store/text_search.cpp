#include "store/text_search.h"

#include <algorithm>
#include <cstring>

#include "os/fs/files.h"

namespace mlbuild {

Strings find_texts(const std::string& file, const Strings& texts) {
  Strings found;
  const size_t longest = std::ranges::max(texts, {}, &std::string::size).size();
  const auto search = [&](std::string_view bytes) {
    for (const std::string& text : texts) {
      if (!contains(found, text) && memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr) {
        found.push_back(text);
      }
    }
  };
  std::string seam;
  read_chunks(open_file(file, O_RDONLY), file, [&](std::string_view chunk) {
    seam += chunk.substr(0, longest);
    search(seam);
    search(chunk);
    if (chunk.size() > longest) {
      seam = chunk.substr(chunk.size() - longest);
    }
  });
  return found;
}

}  // namespace mlbuild
