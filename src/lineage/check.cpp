#include "lineage/check.h"

#include <fmt/format.h>

#include "lineage/rows/tree_rows.h"
#include "lineage/schema.h"

namespace mlbuild {

std::string check_lineage(const std::string& database) {
  try {
    std::optional<sqlite::Database> opened = open_lineage_to_read(database);
    if (!opened) {
      return "";
    }
    Strings damage = opened->column<std::string>("PRAGMA integrity_check(3)");
    std::erase(damage, "ok");
    if (const std::optional<Digest> tree = damage.empty() ? find_damaged_tree(*opened) : std::nullopt) {
      damage.push_back(fmt::format("the listing of folder {} does not match its digest", tree->hex()));
    }
    return damage.empty() ? "" : printable(database + " is damaged: " + join(damage, "; "));
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace mlbuild
