#include "lineage/content_search.h"

#include <algorithm>
#include <set>

#include "base/parallel.h"
#include "base/path.h"
#include "lineage/rows/tree_rows.h"
#include "lineage/schema.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

/// A whole input or output that may be in the lineage, and the place of the sample within it.
struct Holder {
  Digest digest;
  std::string inner;
};

Content digest_file(const std::string& path) {
  Hasher hasher;
  uint64_t size = 0;
  read_chunks(open_file(path, O_RDONLY), path, [&](std::string_view bytes) {
    hasher.update(bytes);
    size += bytes.size();
  });
  return {Content::Kind::File, hasher.finish(), size};
}

void list_files(const std::string& top, const std::string& folder, Tree& entries) {
  for (const FolderEntry& entry : list_folder(join_path(top, folder))) {
    const std::string path = join_path(folder, entry.name);
    if (entry.type == FolderEntry::Type::Folder) {
      list_files(top, path, entries);
    } else if (entry.type == FolderEntry::Type::Link) {
      entries.push_back({path, {Content::Kind::Link}, read_link(join_path(top, path))});
    } else if (entry.type == FolderEntry::Type::File) {
      entries.push_back({path, {Content::Kind::File}, {}});
    }
  }
}

/// What `tree` has at `path`, as `read_sample` would see it.
Sample part_of(const Tree& tree, std::string_view path) {
  Sample part{.is_folder = true};
  for (const TreeEntry& entry : tree) {
    if (!entry.content.is_folder() && is_within(entry.path, path)) {
      part.is_folder = entry.path != path;
      TreeEntry& copy = part.entries.emplace_back(entry);
      copy.path = path_below(entry.path, path);
      copy.content.kind = entry.content.is_file() ? Content::Kind::File : entry.content.kind;
    }
  }
  return part;
}

/// Where in `tree` the sample lies. `largest` is its largest file, which is the least likely to recur.
std::optional<std::string> place_in(const Tree& tree, const Sample& sample, const TreeEntry& largest) {
  for (const TreeEntry& entry : tree) {
    if (entry.content.digest != largest.content.digest || !entry.path.ends_with(largest.path)) {
      continue;
    }
    std::string place = normal_path(entry.path.substr(0, entry.path.size() - largest.path.size()));
    if (!sample.is_folder || part_of(tree, place).entries == sample.entries) {
      return place;
    }
  }
  return std::nullopt;
}

std::vector<Holder> find_holders(Lineage& lineage, const Sample& sample) {
  if (sample.entries.empty()) {
    return {{content_of({}).digest, {}}};
  }
  const TreeEntry& largest = *std::ranges::max_element(sample.entries, {}, [](const TreeEntry& entry) {
    return std::pair(entry.content.is_file(), entry.content.size);
  });
  std::vector<Holder> holders;
  if (!sample.is_folder) {
    holders.push_back({largest.content.digest, {}});
  }
  for (const Digest& folder : trees_with_file(lineage.database(), largest.content.digest)) {
    if (const auto place = place_in(lineage.tree(folder).value_or(Tree{}), sample, largest)) {
      holders.push_back({folder, *place});
    }
  }
  return holders;
}

/// `table` is "input" or "output".
std::vector<Sighting> find_sightings(Lineage& lineage, const Sample& sample, const std::string& table) {
  std::vector<Sighting> sightings;
  for (const Holder& holder : find_holders(lineage, sample)) {
    // A folder's digest is that of its listing, which a file could hold too.
    const auto is_folder = static_cast<int64_t>(sample.is_folder || !holder.inner.empty());
    sqlite::Rows rows = lineage.database().query(
        "SELECT run, name FROM " + table + " WHERE digest = ? AND (kind = 'folder') = ?",
        {holder.digest, is_folder});
    for (Sighting sighting{.inner = holder.inner}; rows.next(sighting.run, sighting.name);) {
      sightings.push_back(sighting);
    }
  }
  return sightings;
}

/// The runs that have each of the folder's entries among their outputs.
std::vector<Sighting> find_makers_of_parts(Lineage& lineage, const Sample& folder) {
  std::set<std::string> names;
  for (const TreeEntry& entry : folder.entries) {
    names.insert(entry.path.substr(0, entry.path.find('/')));
  }
  std::vector<Sighting> makers;
  for (const std::string& name : names) {
    std::vector<Sighting> found = find_makers(lineage, part_of(folder.entries, name));
    std::erase_if(found, [&](const Sighting& sighting) {
      const bool made_the_others = std::ranges::find(makers, sighting.run, &Sighting::run) != makers.end();
      return !sighting.inner.empty() || (!makers.empty() && !made_the_others);
    });
    if (found.empty()) {
      return {};
    }
    std::erase_if(makers, [&](const Sighting& maker) {
      return std::ranges::find(found, maker.run, &Sighting::run) == found.end();
    });
    makers.insert(makers.end(), found.begin(), found.end());
  }
  return makers;
}

/// What the path held for each run that read it, alone or in a folder. It adds those runs to `readers`, and
/// the runs that read a part of it.
std::vector<Content> contents_at(Lineage& lineage, const std::string& path, std::vector<Sighting>& readers) {
  constexpr std::string_view kInputs =
      "SELECT run, name, origin, kind, digest FROM input WHERE producer IS NULL AND origin BETWEEN ? AND ?";
  std::vector<std::pair<std::string, std::string>> ranges{
      {path, path}, {path.empty() ? "" : path + "/", path.empty() ? "\xff" : path + "/\xff"}};
  for (std::string_view above = path; !above.empty() && above != "/";) {
    above = parent_path(above);
    ranges.emplace_back(above, above);
  }
  std::vector<Content> contents;
  std::map<std::pair<std::string, Digest>, std::optional<Content>> inside;  // By the folder above.
  for (const auto& [first, last] : ranges) {
    sqlite::Rows rows = lineage.database().query(kInputs, {first, last});
    Sighting reader;
    Content content;
    for (std::string origin, kind; rows.next(reader.run, reader.name, origin, kind, content.digest);) {
      content.kind = kind_named<Content::Kind>(kind);
      reader.inner = is_within(origin, path) ? "" : path_below(path, origin);
      if (reader.inner.empty()) {
        readers.push_back(reader);
        contents.insert(contents.end(), origin == path ? 1 : 0, content);
        continue;
      }
      const auto [known, is_new] = inside.try_emplace({origin, content.digest});
      if (is_new && content.is_folder()) {
        // Without its listing, the folder may have held it.
        const std::optional<Tree> tree = lineage.tree(content.digest);
        const TreeEntry* entry = tree ? find_entry(*tree, reader.inner) : nullptr;
        known->second = !tree              ? std::optional(Content())
                        : entry != nullptr ? std::optional(entry->content)
                                           : std::nullopt;
      }
      if (known->second) {
        readers.push_back(reader);
        contents.push_back(*known->second);
      }
    }
  }
  return contents;
}

}  // namespace

Sample read_sample(const std::string& path) {
  const FileStatus status = status_of(path);
  if (!status.exists()) {
    throw usage_error(system_failure("read", path).what());
  }
  if (status.is_file()) {
    return {.entries = {{{}, digest_file(path), {}}}};
  }
  if (!status.is_folder()) {
    throw usage_error(printable(path) + " is neither a file nor a folder");
  }
  Sample sample{.is_folder = true};
  list_files(path, {}, sample.entries);
  parallel_for(sample.entries.size(), 16, [&](size_t index) {
    TreeEntry& entry = sample.entries[index];
    if (entry.content.is_file()) {
      entry.content = digest_file(join_path(path, entry.path));
    }
  });
  return sample;
}

std::vector<Sighting> find_makers(Lineage& lineage, const Sample& sample) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  std::vector<Sighting> makers = find_sightings(lineage, sample, "output");
  if (makers.empty() && sample.is_folder) {
    makers = find_makers_of_parts(lineage, sample);
  }
  std::ranges::stable_sort(makers, std::greater(), &Sighting::run);
  std::ranges::stable_partition(makers, [&](const Sighting& maker) {
    return lineage.database()
        .query("SELECT 1 FROM run JOIN placement USING (label) WHERE number = ? AND placement.run = id",
               {maker.run})
        .next();
  });
  return makers;
}

std::vector<Sighting> find_readers(Lineage& lineage, const Sample& sample) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  std::vector<Sighting> readers = find_sightings(lineage, sample, "input");
  std::ranges::stable_sort(readers, {}, &Sighting::run);
  return readers;
}

PathReaders find_path_readers(Lineage& lineage, const Strings& spellings,
                              const std::optional<Sample>& today) {
  const sqlite::Transaction snapshot = lineage.snapshot();
  PathReaders found{today ? find_readers(lineage, *today) : std::vector<Sighting>()};
  std::set<Digest> contents;
  if (today) {
    contents.insert(today->is_folder ? Digest() : today->entries[0].content.digest);
  }
  for (const std::string& path : spellings) {
    for (const Content& content : contents_at(lineage, path, found.sightings)) {
      if (content.is_file() && contents.insert(content.digest).second) {
        std::ranges::move(find_readers(lineage, {.entries = {{{}, content, {}}}}),
                          std::back_inserter(found.sightings));
      }
    }
  }
  sort_unique(found.sightings);
  found.contents = contents.size();
  return found;
}

std::vector<Sighting> find_version_readers(Lineage& lineage, const std::string& path,
                                           const std::string& version, const Content& content) {
  sqlite::Rows rows = lineage.database().query(
      "WITH used AS (SELECT run, substr(name, length(?1) + 1) || '/' AS path FROM fact "
      "WHERE substr(name, 1, length(?1)) = ?1 AND (?2 = '' OR name = ?1 || ?2) AND substr(value, 1, "
      "length(?3)) = ?3) "
      "SELECT run, name FROM used JOIN input USING (run) "
      "WHERE origin = '' OR instr(origin || '/', path) = 1 OR instr(path, origin || '/') = 1 "
      "UNION SELECT run, name FROM input WHERE digest = ?4 ORDER BY 1",
      {kDataFact, path, version, content.digest});
  return rows.all(&Sighting::run, &Sighting::name);
}

}  // namespace mlbuild
