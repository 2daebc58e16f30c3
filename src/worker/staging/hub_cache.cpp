#include "worker/staging/hub_cache.h"

#include <fmt/format.h>

#include "base/path.h"
#include "worker/staging/staging.h"

namespace mlbuild {

std::string CachedRepository::snapshot() const {
  return fmt::format("{}/snapshots/{}", hub_cache_place(address.repository), address.revision);
}

std::vector<CachedRepository> cached_repositories(const Action& action) {
  std::vector<CachedRepository> repositories;
  for (const UsedInput& file : action.files) {
    const std::optional<HubAddress> address = HubAddress::parse(file.origin);
    if (address && !address->list.empty()) {
      const std::string& name = find_named(action.inputs, file.input_name())->file_name;
      const std::string reference = replace_all(name.substr(name.find('@') + 1), "%2F", "/");
      // A record may come from a shared cache.
      if (leaves_folder(normal_path(reference)) || leaves_folder(normal_path(address->revision))) {
        throw failure(printable(file.origin) + " has a revision that is no name");
      }
      repositories.push_back({file, *address, reference});
    }
  }
  return repositories;
}

std::string hub_cache_place(const std::string& repository) {
  return fmt::format("{}/.cache/huggingface/hub/{}{}", kHomeTree,
                     starts_with_hub_kind(repository) ? "" : "models--", replace_all(repository, "/", "--"));
}

void write_hub_notes(const CachedRepository& cached, const Tree& files, const std::string& step_folder) {
  const std::string top = join_path(step_folder, hub_cache_place(cached.address.repository));
  const auto write = [&](const std::string& place, std::string_view text) {
    make_folders(std::string(parent_path(join_path(top, place))));
    write_file(join_path(top, place), text);
  };
  write("refs/" + cached.reference, cached.address.revision);
  for (const std::string& entry : cached.address.list) {
    if (!contains(entry, "*") && find_entry(files, entry) == nullptr) {
      write(fmt::format(".no_exist/{}/{}", cached.address.revision, entry), "");
    }
  }
}

}  // namespace mlbuild
