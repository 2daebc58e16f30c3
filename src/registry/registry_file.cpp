#include "registry/registry_file.h"

#include <fmt/format.h>

#include "base/path.h"
#include "os/fs/optional_file.h"
#include "os/libraries/sha256.h"
#include "workspace/declarations/declaration.h"
#include "workspace/toml_file.h"

namespace mlbuild {
namespace {

RegisteredVersion read_version(const Setting& setting) {
  const toml::table& table = setting.table_of({"label", "run", "registered", "by", "record_sha256",
                                               "record_xxh3", "files", "signed_by", "signature"});
  const auto text = [&](std::string_view key) {
    return table.contains(key) ? setting.part(*table.get(key)).string() : "";
  };
  RegisteredVersion version{text("label"),
                            text("run"),
                            text("registered"),
                            text("by"),
                            text("record_sha256"),
                            Digest::parse(text("record_xxh3")).value_or(Digest()),
                            {},
                            text("signed_by"),
                            text("signature")};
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
      if (!is_alias(key.str())) {
        throw setting.part(node, key.str()).error("cannot be an alias, as it means a version already");
      }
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

bool is_alias(std::string_view text) {
  return is_name(text) && text != "latest" && text.find_first_not_of("0123456789") != std::string_view::npos;
}

RegistryFile read_registry_file(const std::string& path) {
  const std::string name(file_name(path));
  RegistryFile registry;
  if (contains(try_read_file(path).value_or(""), "\n<<<<<<<")) {
    throw usage_error(name + " has a merge conflict",
                      "keep both versions, give the later one the next free number, and check the aliases");
  }
  const toml::table document = status_if_present(path).exists() ? read_toml(path, name) : toml::table();
  for (const auto& [key, node] : document) {
    check_name(key.str(), location_of(key), "a model");
    registry[std::string(key.str())] = read_name({node, name, key.str()});
  }
  return registry;
}

// git leaves the lines that two sides share out of a conflict. So the first and last line of a version, and
// each alias, name what is theirs alone, and few lines lie between those that do.
std::string registry_text(const RegistryFile& registry) {
  const auto string = [](const std::string& text) { return quote(printable(text)); };
  const auto mark_of = [](const RegisteredVersion& version) { return version.record_sha256.substr(0, 8); };
  std::string text = "# Written by `mlbuild model`, and made to be committed.\n";
  for (const auto& [name, entry] : registry) {
    text += entry.aliases.empty() ? "" : fmt::format("\n[{}.aliases]\n", name);
    for (const auto& [alias, version] : entry.aliases) {
      text += fmt::format("{} = {}  # {}\n", alias, version, mark_of(entry.versions.at(version)));
    }
    for (const auto& [number, version] : entry.versions) {
      Strings files;
      for (const auto& [path, sha256] : version.files) {
        files.push_back(quote(path) + " = " + quote(sha256));
      }
      text += fmt::format("\n[{}.versions.{}]  # {}\n", name, number, mark_of(version));
      text += fmt::format("label = {}\nrun = {}\nby = {}\n", string(version.label), string(version.run),
                          string(version.by));
      text +=
          fmt::format("record_sha256 = \"{}\"\nfiles = {{ {} }}\n", version.record_sha256, join(files, ", "));
      if (!version.signature.empty()) {
        text += fmt::format("signature = {}\nsigned_by = {}\n", string(version.signature),
                            string(version.signed_by));
      }
      text += fmt::format("registered = {}\nrecord_xxh3 = \"{}\"\n", string(version.registered),
                          version.record_digest.hex());
    }
  }
  return text;
}

}  // namespace mlbuild
