#pragma once

#include <optional>
#include <vector>

#include "action/content.h"
#include "os/libraries/sqlite.h"

// The listings of folders in lineage.db. A large one is kept in parts, which its versions share.
namespace mlbuild {

bool has_tree(sqlite::Database& database, const Digest& digest);
void write_tree(sqlite::Database& database, const Digest& digest, const Tree& tree);

/// Nothing if it is not there, or is damaged.
std::optional<Tree> read_tree(sqlite::Database& database, const Digest& digest);

/// The listings that may hold a file with that digest.
std::vector<Digest> trees_with_file(sqlite::Database& database, const Digest& file);

/// A listing that does not match its digest, if there is one.
std::optional<Digest> find_damaged_tree(sqlite::Database& database);

}  // namespace mlbuild
