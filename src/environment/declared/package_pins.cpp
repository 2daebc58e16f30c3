#include "environment/declared/package_pins.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "os/fs/files.h"
#include "os/net/http.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

constexpr size_t kDigestLength = 32;

std::string pip_pin(const std::string& folder) {
  std::string_view stem = file_name(folder);
  stem = stem.substr(0, stem.rfind('.'));
  const std::string name = package_name(stem.substr(0, stem.rfind('-')));
  const Json direct = Json::parse(try_read_file(folder + "/direct_url.json").value_or(""), nullptr, false);
  if (!direct.is_object() || direct.value("url", "").starts_with("file:")) {
    return fmt::format("{}=={}", name, stem.substr(stem.rfind('-') + 1));
  }
  const Json source = direct.value("vcs_info", Json::object());
  std::string url = direct.value("url", "");
  // Over ssh, a user's name is no secret, and is needed.
  url = url.starts_with("ssh:") ? url : url_for_display(url);
  Strings marks;
  if (!source.empty()) {
    url = fmt::format("{}+{}@{}", source.value("vcs", ""), url, source.value("commit_id", ""));
  } else if (const Json archive = direct.value("archive_info", Json::object()); archive.contains("hash")) {
    marks.push_back(archive.value("hash", ""));
  }
  if (direct.contains("subdirectory")) {
    marks.push_back("subdirectory=" + direct.value("subdirectory", ""));
  }
  return fmt::format("{} @ {}{}{}", name, url, marks.empty() ? "" : "#", join(marks, "&"));
}

/// Such as "3.12"; empty if the prefix has no Python.
std::string python_version_in(const std::string& prefix) {
  for (const FolderEntry& entry : list_folder(prefix + "/lib")) {
    if (entry.type == FolderEntry::Type::Folder && entry.name.starts_with("python") &&
        contains(entry.name, ".")) {
      return entry.name.substr(std::string_view("python").size());
    }
  }
  return {};
}

/// What follows `://`, without a fragment.
std::string address_in(const std::string& request) {
  const std::string rest = contains(request, "://") ? request.substr(request.find("://") + 3) : "";
  return rest.substr(0, rest.find_first_of("# "));
}

/// A pin with a URL, with the password and query of the request for the same place.
std::string with_credentials(const std::string& pin, const Strings& declared) {
  const auto place_of = [](const std::string& address) {
    const std::string shown =
        url_for_display("https://" + address).substr(std::string_view("https://").size());
    return shown.substr(0, shown.find('@'));
  };
  const std::string pinned = address_in(pin);
  for (const std::string& request : declared) {
    const std::string address = address_in(request);
    if (!pinned.empty() && !contains(pin, "ssh://") && place_of(address) == place_of(pinned)) {
      const std::string login = address.substr(0, address.find(place_of(address)));
      const std::string query = contains(address, "?") ? address.substr(address.find('?')) : "";
      return replace_all(pin, pinned, fmt::format("{}{}{}", login, pinned, query));
    }
  }
  return pin;
}

}  // namespace

std::string channel_of(const std::string& pin) {
  return pin.substr(0, pin.find("::"));
}

Strings conda_pins(const std::string& prefix, const Strings& channels) {
  Strings pins;
  for (const FolderEntry& entry : list_folder(prefix + "/conda-meta")) {
    if (!entry.name.ends_with(".json")) {
      continue;
    }
    const Json record = Json::parse(read_file(prefix + "/conda-meta/" + entry.name));
    const std::string url = record.value("url", "");
    const std::string_view place = parent_path(parent_path(url));
    const auto declared = std::ranges::find_if(
        channels, [&](const std::string& channel) { return place.ends_with("/" + channel_name(channel)); });
    const std::string channel = declared != channels.end()  ? channel_name(*declared)
                                : contains(place, "/pkgs/") ? "defaults"
                                                            : channel_name(place);
    const Json sha256 = record.value("sha256", Json());
    const std::string digest = sha256.is_string() ? sha256.get<std::string>().substr(0, kDigestLength) : "";
    pins.push_back(fmt::format("{}::{}={}={}{}", channel, record.value("name", ""),
                               record.value("version", ""), record.value("build", ""),
                               digest.empty() ? "" : " #" + digest));
  }
  std::ranges::sort(pins, {}, [](const std::string& pin) { return pin.substr(pin.find("::")); });
  return pins;
}

Strings pip_pins(const std::string& prefix) {
  const std::string packages =
      fmt::format("{}/lib/python{}/site-packages", prefix, python_version_in(prefix));
  Strings pins;
  for (const FolderEntry& entry : list_folder(packages)) {
    if (entry.name.ends_with(".dist-info")) {
      pins.push_back(pip_pin(join_path(packages, entry.name)));
    }
  }
  sort_unique(pins);
  return pins;
}

Strings conda_requests(const Strings& pins, const Strings& declared) {
  Strings requests;
  for (const std::string& pin : pins) {
    const std::string name = channel_of(pin);
    const std::string package = without_digest(pin).substr(name.size() + 2);
    const auto channel = std::ranges::find(declared, name, channel_name);
    // A channel that comes earlier may have got a build of the same name since.
    const bool is_first = channel == declared.begin() && !declared.empty();
    requests.push_back(is_first || name == "defaults"
                           ? package
                           : fmt::format("{}::{}", channel != declared.end() ? *channel : name, package));
  }
  return requests;
}

Strings pip_requests(const Strings& pins, const Strings& declared) {
  // Requests with hashes name every version themselves, and the hashes must be checked again.
  if (std::ranges::any_of(declared,
                          [](const std::string& request) { return contains(request, " --hash"); })) {
    return declared;
  }
  Strings requests;
  for (const std::string& pin : pins) {
    requests.push_back(with_credentials(without_digest(pin), declared));
  }
  return requests;
}

}  // namespace mlbuild
