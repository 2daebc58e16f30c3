#include "registry/registry_file.h"

#include <fmt/format.h>

#include "base/path.h"
#include "os/files.h"
#include "os/sha256.h"
#include "workspace/declaration.h"
#include "workspace/toml_file.h"

namespace mlbuild {
namespace {

RegisteredVersion read_version(const Setting& setting) {
  const toml::table& table =
      setting.table_of({"label", "run", "registered", "by", "record_sha256", "record_xxh3", "files"});
  const auto text = [&](std::string_view key) {
    return table.contains(key) ? setting.part(*table.get(key)).string() : "";
  };
  RegisteredVersion version{text("label"),
                            text("run"),
                            text("registered"),
                            text("by"),
                            text("record_sha256"),
                            Digest::parse(text("record_xxh3")).value_or(Digest()),
                            {}};
  if (!is_sha256(version.record_sha256) || !version.record_digest) {
    throw setting.error("needs record_sha256 and record_xxh3, as `mlbuild model register` wrote them");
  }
  if (const toml::node* files = table.get("files")) {
    for (const auto& [path, node] : setting.part(*files).table()) {
      version.files[std::string(path.str())] = setting.part(node).string();
    }
  }
  return version;
}

RegisteredName read_name(const Setting& setting) {
  RegisteredName name;
  const toml::table& table = setting.table_of({"versions", "aliases"});
  if (const toml::node* versions = table.get("versions")) {
    for (const auto& [key, node] : setting.part(*versions).table()) {
      const Value number = parse_value(std::string(key.str()));
      if (number.type != Value::Type::Integer || number.number() < 1 || number.number() > 1e9 ||
          number.text != key.str()) {
        throw setting.part(node).error(
            fmt::format("has the version {}, which is not a number from 1", quote(key.str())));
      }
      name.versions[static_cast<int64_t>(number.number())] = read_version(setting.part(node, key.str()));
    }
  }
  if (const toml::node* aliases = table.get("aliases")) {
    for (const auto& [key, node] : setting.part(*aliases).table()) {
      check_name(key.str(), location_of(key), "an alias");
      const int version = setting.part(node, key.str()).integer(1);
      if (!name.versions.contains(version)) {
        throw setting.part(node, key.str()).error("names a version that is not there");
      }
      name.aliases[std::string(key.str())] = version;
    }
  }
  return name;
}

}  // namespace

RegistryFile read_registry_file(const std::string& path) {
  const std::string name(file_name(path));
  RegistryFile registry;
  if (contains(try_read_file(path).value_or(""), "\n<<<<<<<")) {
    throw usage_error(name + " has a merge conflict",
                      "keep both sides, and give the version that came later the next free number");
  }
  const toml::table document = status_of(path).exists() ? read_toml(path, name) : toml::table();
  for (const auto& [key, node] : document) {
    check_name(key.str(), location_of(key), "a model");
    registry[std::string(key.str())] = read_name({node, name, key.str()});
  }
  return registry;
}

std::string registry_text(const RegistryFile& registry) {
  const auto string = [](const std::string& text) { return quote(printable(text)); };
  std::string text = "# Written by `mlbuild model`, and made to be committed.\n";
  for (const auto& [name, entry] : registry) {
    text += entry.aliases.empty() ? "" : fmt::format("\n[{}.aliases]\n", name);
    for (const auto& [alias, version] : entry.aliases) {
      text += fmt::format("{} = {}\n", alias, version);
    }
    for (const auto& [number, version] : entry.versions) {
      text += fmt::format(
          "\n[{}.versions.{}]\nlabel = {}\nrun = {}\nregistered = {}\nby = {}\nrecord_sha256 = "
          "\"{}\"\nrecord_xxh3 = \"{}\"\n",
          name, number, string(version.label), string(version.run), string(version.registered),
          string(version.by), version.record_sha256, version.record_digest.hex());
      for (const auto& [path, sha256] : version.files) {
        text += fmt::format("files.{} = {}\n", quote(path), quote(sha256));
      }
    }
  }
  return text;
}

}  // namespace mlbuild
