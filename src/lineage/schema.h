#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "action/run_record.h"
#include "os/libraries/sqlite.h"

// The layout of lineage.db. Its format version is PRAGMA user_version. A writer migrates an older
// database, and a reader leaves it as it is. Both refuse a newer one.
namespace mlbuild {

/// Creates the database if need be. On a network filesystem it gives up the write-ahead log for good.
sqlite::Database open_lineage_to_write(const std::string& path, bool is_surely_on_network = false);

/// Nothing if no build has made it yet.
std::optional<sqlite::Database> open_lineage_to_read(const std::string& path);

/// Makes all that was committed durable, and leaves the next commit nothing to sync.
void flush_lineage(sqlite::Database& database);

/// How the database spells the kinds. They are no NamedEnums, as the store's records keep them by number.
constexpr std::array<std::string_view, 5> kind_names(Content::Kind /*kind*/) {
  return {"none", "file", "executable", "folder", "link"};
}

constexpr std::array<std::string_view, 9> kind_names(ObservedInput::Kind /*kind*/) {
  return {"file", "listing", "program", "anchor", "module", "variable", "tree", "presence", "code"};
}

template <class Kind>
std::string_view kind_name(Kind kind) {
  return kind_names(kind).at(static_cast<size_t>(kind));
}

template <class Kind>
Kind kind_named(std::string_view name) {
  const auto names = kind_names(Kind());
  const auto found = std::ranges::find(names, name);
  return static_cast<Kind>(found == names.end() ? 0 : found - names.begin());
}

/// SQL for what the table `param` keeps of the JSON text in `parameter`: a number, or bare text.
std::string param_value_sql(std::string_view parameter);

}  // namespace mlbuild
