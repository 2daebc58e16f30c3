#include "lineage/rows/tree_rows.h"

#include <algorithm>
#include <span>

#include "base/encoding.h"

namespace mlbuild {
namespace {

using sqlite::Database;

constexpr size_t kLargestWhole = 1024;
constexpr uint64_t kMeanPartSize = 512;

/// What the table `tree_file` keeps of a digest.
int64_t short_digest(const Digest& digest) {
  return static_cast<int64_t>(digest.high);
}

/// Pairs of a short digest and the number of a row of `tree`.
using IndexRows = std::vector<std::pair<int64_t, int64_t>>;

/// Returns the row's number. For a new row, it adds to what is to be indexed.
int64_t write_row(Database& database, std::span<const TreeEntry> entries, IndexRows& index) {
  const std::string bytes = encode(entries);
  const Digest digest = Digest::of(bytes);
  if (const auto known = database.value<int64_t>("SELECT number FROM tree WHERE digest = ?", {digest})) {
    return *known;
  }
  database.run("INSERT INTO tree (digest, entries) VALUES (?, ?)", {digest, sqlite::Blob{bytes}});
  const int64_t number = database.last_inserted_row();
  for (const TreeEntry& entry : entries) {
    if (entry.content.is_file()) {
      index.emplace_back(short_digest(entry.content.digest), number);
    }
  }
  return number;
}

/// A part ends at a path that its hash picks, so a new entry changes only the part that it falls in.
void write_parts(Database& database, const Digest& digest, const Tree& tree, IndexRows& index) {
  size_t start = 0;
  int64_t position = 0;
  for (size_t end = 1; end <= tree.size(); ++end) {
    if (end == tree.size() || Digest::of(tree[end - 1].path).low % kMeanPartSize == 0) {
      const int64_t part = write_row(database, std::span(tree).subspan(start, end - start), index);
      database.run("INSERT INTO tree_part VALUES (?, ?, ?)", {digest, position++, part});
      start = end;
    }
  }
}

}  // namespace

bool has_tree(Database& database, const Digest& digest) {
  return database
      .query("SELECT 1 FROM tree WHERE digest = ?1 UNION ALL SELECT 1 FROM tree_part WHERE whole = ?1",
             {digest})
      .next();
}

void write_tree(Database& database, const Digest& digest, const Tree& tree) {
  if (has_tree(database, digest)) {
    return;
  }
  IndexRows index;
  if (tree.size() <= kLargestWhole) {
    write_row(database, tree, index);
  } else {
    write_parts(database, digest, tree, index);
  }
  std::ranges::sort(index);  // So that each page of the index is visited once.
  for (const auto& [file, number] : index) {
    database.run("INSERT OR IGNORE INTO tree_file VALUES (?, ?)", {file, number});
  }
}

std::optional<Tree> read_tree(Database& database, const Digest& digest) {
  if (const auto entries =
          database.value<std::string>("SELECT entries FROM tree WHERE digest = ?", {digest})) {
    return decode<Tree>(*entries);
  }
  Tree tree;
  for (const std::string& entries : database.column<std::string>(
           "SELECT entries FROM tree_part JOIN tree ON number = part WHERE whole = ? ORDER BY position",
           {digest})) {
    std::ranges::move(decode<Tree>(entries).value_or(Tree()), std::back_inserter(tree));
  }
  return content_of(tree).digest == digest ? std::optional(std::move(tree)) : std::nullopt;
}

std::vector<Digest> trees_with_file(Database& database, const Digest& file) {
  return database.column<Digest>(
      "SELECT digest FROM tree_file JOIN tree ON number = tree WHERE short_digest = ?1 "
      "UNION SELECT whole FROM tree_file JOIN tree_part ON part = tree WHERE short_digest = ?1",
      {short_digest(file)});
}

std::optional<Digest> find_damaged_tree(Database& database) {
  {
    sqlite::Rows trees = database.query("SELECT digest, entries FROM tree");
    Digest digest;
    for (std::string entries; trees.next(digest, entries);) {
      if (Digest::of(entries) != digest) {
        return digest;
      }
    }
  }
  for (const Digest& whole : database.column<Digest>("SELECT DISTINCT whole FROM tree_part")) {
    if (!read_tree(database, whole)) {
      return whole;
    }
  }
  return std::nullopt;
}

}  // namespace mlbuild
