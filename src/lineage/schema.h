#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "action/run_record.h"
#include "os/libraries/sqlite.h"

// The layout of lineage.db. Its format version is PRAGMA user_version. A writer migrates an older
// database, and a reader leaves it as it is. Both refuse a newer one.
namespace mlbuild {

/// Creates the database if need be. On a network filesystem it gives up the write-ahead log for good.
sqlite::Database open_lineage_to_write(const std::string& path, bool on_network);

/// Nothing if no build has made it yet.
std::optional<sqlite::Database> open_lineage_to_read(const std::string& path);

/// Makes all that was committed durable, and leaves the next commit nothing to sync.
void flush_lineage(sqlite::Database& database);

/// How the database spells a kind.
std::string_view kind_name(Content::Kind kind);
std::string_view kind_name(ObservedInput::Kind kind);
Content::Kind content_kind_named(std::string_view name);
ObservedInput::Kind host_kind_named(std::string_view name);

/// SQL for what the table `param` keeps of the JSON text in `parameter`: a number, or bare text.
std::string param_value_sql(std::string_view parameter);

}  // namespace mlbuild
