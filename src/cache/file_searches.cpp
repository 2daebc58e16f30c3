#include "cache/file_searches.h"

#include "base/encoding.h"
#include "base/parallel.h"
#include "base/units.h"

namespace mlbuild {

Strings search_files(const std::vector<SearchedFile>& files, std::string_view question,
                     const TextSearch& search, Store& store) {
  constexpr size_t kFewestRemembered = 200;
  constexpr uint64_t kLargestJournal = 16 * kMiB;
  const auto text_of = [](const SearchedFile& file) { return try_read_file(file.path).value_or(""); };
  if (files.size() < kFewestRemembered) {
    return transformed(files, [&](const SearchedFile& file) { return search(text_of(file)); });
  }
  const std::string path = store.digests().path() + "-searches";
  if (status_of(path).size > kLargestJournal) {
    remove_tree(path);
  }
  Journal journal(path);
  // Another version of mlbuild may search in another way.
  const Digest asked = Digest::of(encode(status_of("/proc/self/exe")).append(question));
  Strings answers(files.size());
  parallel_for(files.size(), 256, [&](size_t i) {
    Digest key = asked;
    key += files[i].digest;
    if (const std::optional<std::string_view> known = journal.find(key)) {
      answers[i] = *known;
      return;
    }
    const std::string text = text_of(files[i]);
    answers[i] = search(text);
    if (Digest::of(text) == files[i].digest) {
      journal.put(key, answers[i]);
    }
  });
  journal.save();
  return answers;
}

}  // namespace mlbuild
