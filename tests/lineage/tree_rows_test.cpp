#include "lineage/rows/tree_rows.h"

#include <fmt/format.h>

#include "lineage/schema.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

TreeEntry file_named(const std::string& name) {
  return {name, {Content::Kind::File, Digest::of(name), 1}, ""};
}

TEST_CASE("a new version of a large folder adds little, and both are read back and searched") {
  const TemporaryFolder folder;
  sqlite::Database database = open_lineage_to_write(folder.path("lineage.db"));
  const auto write = [&](const Tree& tree) {
    sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
    write_tree(database, content_of(tree).digest, tree);
    transaction.commit();
    return database.value<int64_t>("PRAGMA page_count").value();
  };
  Tree before;
  for (int number = 0; number < 30'000; ++number) {
    before.push_back(file_named(fmt::format("{:05}", number)));
  }
  Tree after = before;
  after.insert(after.begin() + 101, file_named("00100-new"));
  const int64_t empty = write({});
  const int64_t first = write(before);
  const int64_t second = write(after);
  CHECK((second - first) * 5 < first - empty);
  CHECK(write(after) == second);

  const Digest older = content_of(before).digest;
  const Digest newer = content_of(after).digest;
  CHECK((read_tree(database, older) == before));
  CHECK((read_tree(database, newer) == after));
  CHECK(!read_tree(database, Digest::of("other")));
  const auto holds = [&](const Digest& tree, const std::string& name) {
    return std::ranges::count(trees_with_file(database, Digest::of(name)), tree) == 1;
  };
  CHECK((holds(older, "20000") && holds(newer, "20000") && holds(newer, "00100-new")));
  CHECK(!holds(older, "00100-new"));

  CHECK(!find_damaged_tree(database));
  database.run("DELETE FROM tree_part WHERE whole = ? AND position = 3", {older});
  CHECK((find_damaged_tree(database) == older));
}

}  // namespace
}  // namespace mlbuild::test
