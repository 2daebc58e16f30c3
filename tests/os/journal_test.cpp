#include "os/fs/journal.h"

#include "base/parallel.h"
#include "os/fs/files.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

Digest key(size_t number) {
  return Digest::of(std::to_string(number));
}

/// Gives each of the first `count` keys the value `prefix` and its number, and saves.
void save_rows(const std::string& path, size_t count, const std::string& prefix) {
  Journal journal(path);
  parallel_for(count, 16, [&](size_t i) { journal.put(key(i), prefix + std::to_string(i)); });
  journal.save();
}

std::string value_of(const Journal& journal, size_t number) {
  return std::string(journal.find(key(number)).value_or("none"));
}

TEST_CASE("a journal gives the last value of each key, before and after a save") {
  const TemporaryFolder folder;
  save_rows(folder.path("journal"), 5000, "old ");
  save_rows(folder.path("journal"), 10, "new ");

  Journal journal(folder.path("journal"));
  journal.put(key(0), "unsaved");
  CHECK(value_of(journal, 0) == "unsaved");
  for (size_t i = 1; i < 5000; ++i) {
    REQUIRE(value_of(journal, i) == (i < 10 ? "new " : "old ") + std::to_string(i));
  }
  CHECK(value_of(journal, 5000) == "none");
}

TEST_CASE("a journal does not grow without bound when its rows are replaced") {
  const TemporaryFolder folder;
  const std::string path = folder.path("journal");
  save_rows(path, 2000, "first ");
  const uint64_t first_size = status_of(path).size;
  for (int round = 0; round < 40; ++round) {
    save_rows(path, 2000, std::to_string(round) + " ");
  }
  CHECK(status_of(path).size < 8 * first_size);
  CHECK(value_of(Journal(path), 7) == "39 7");
}

TEST_CASE("a damaged journal may forget but never lies, and can be used again") {
  const TemporaryFolder folder;
  const std::string path = folder.path("journal");
  save_rows(path, 3, "value ");
  const std::string sound = read_file(path);
  for (size_t at = 0; at < sound.size(); ++at) {
    std::string flipped = sound;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, sound.substr(0, at)}) {
      INFO("damage at " << at);
      folder.write("journal", damaged);
      for (size_t i = 0; i < 3; ++i) {
        const std::string value = value_of(Journal(path), i);
        REQUIRE((value == "none" || value == "value " + std::to_string(i)));
      }
      save_rows(path, 1, "again ");
      REQUIRE(value_of(Journal(path), 0) == "again 0");
    }
  }
}

TEST_CASE("a journal that cannot be written forgets without failing") {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", "") + "/journal";
  save_rows(path, 3, "value ");
  CHECK(value_of(Journal(path), 0) == "none");
}

}  // namespace
}  // namespace mlbuild::test
