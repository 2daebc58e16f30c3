#include "registry/signature.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/first_few.h"
#include "base/parallel.h"
#include "base/path.h"
#include "os/libraries/base64.h"
#include "os/libraries/sha256.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

using Json = nlohmann::ordered_json;
using FileHashes = std::map<std::string, std::string>;

constexpr std::string_view kBundleType = "application/vnd.dev.sigstore.bundle.v0.3+json";
constexpr std::string_view kPayloadType = "application/vnd.in-toto+json";
constexpr std::string_view kPredicateType = "https://model_signing/signature/v1.0";

/// What a DSSE envelope's signature is over.
std::string pre_authentication_encoding(std::string_view payload) {
  return fmt::format("DSSEv1 {} {} {} {}", kPayloadType.size(), kPayloadType, payload.size(), payload);
}

std::string bytes_of_hexadecimal(const std::string& digits) {
  std::string bytes;
  for (size_t at = 0; at < digits.size(); at += 2) {
    bytes.push_back(static_cast<char>(std::stoi(digits.substr(at, 2), nullptr, 16)));
  }
  return bytes;
}

FileHashes files_to_sign(const Registry::Found& found, const ProvenanceBundle& bundle) {
  FileHashes files;
  const auto refuse = [&](const std::string& path, std::string_view problem) {
    return failure(fmt::format("{} cannot be signed, as {} {}", found.reference(), printable(path), problem));
  };
  for (const MadeOutput& output : bundle.runs.at(0).record.result.outputs) {
    const Tree* tree = output.content.is_folder() ? bundle.tree_of(output.content) : nullptr;
    for (const TreeEntry& entry : tree != nullptr ? *tree : Tree{{"", output.content}}) {
      const std::string path = entry.path.empty() ? output.path : join_path(output.path, entry.path);
      if (is_within(path, kSignatureFile)) {
        throw refuse(path, "is in the signature's place");
      }
      if (entry.content.kind == Content::Kind::Link) {
        throw refuse(path, "is a symbolic link");
      }
      if (!entry.content.is_file()) {
        continue;
      }
      files[path] = bundle.sha256_of(entry.content);
      if (!is_sha256(files[path])) {
        throw refuse(path, "has no recorded SHA-256");
      }
    }
  }
  return files;
}

/// registry.toml keeps only the signature, so a version must give these same bytes in every release. They
/// leave out its number, which a merge may change.
std::string statement_of(const Registry::Found& found, const ProvenanceBundle& bundle) {
  Json resources = Json::array();
  std::string digests;
  for (const auto& [path, sha256] : files_to_sign(found, bundle)) {
    resources.push_back({{"name", path}, {"algorithm", "sha256"}, {"digest", sha256}});
    digests += bytes_of_hexadecimal(sha256);
  }
  Json statement{{"_type", "https://in-toto.io/Statement/v1"}, {"predicateType", kPredicateType}};
  statement["subject"].push_back({{"name", found.name}, {"digest", {{"sha256", sha256_of(digests)}}}});
  Json& predicate = statement["predicate"];
  predicate["serialization"] = {{"method", "files"},
                                {"hash_type", "sha256"},
                                {"allow_symlinks", false},
                                {"ignore_paths", Json::array({kSignatureFile})}};
  predicate["resources"] = std::move(resources);
  predicate["provenance"] = {{"run", bundle.runs[0].record.result.run},
                             {"record_sha256", found.version.record_sha256}};
  try {
    return statement.dump();
  } catch (const Json::type_error&) {
    throw failure(found.reference() + " cannot be signed, as the name of a file is not UTF-8");
  }
}

/// The statement of a signature file, if that key signed it.
Json signed_statement(const std::string& text, const std::string& subject, const EcdsaKey& key) {
  const Json document = Json::parse(text);
  const Json& envelope = document.at("dsseEnvelope");
  const Json& material = document.at("verificationMaterial");
  if (document.at("mediaType") != kBundleType || envelope.at("payloadType") != kPayloadType ||
      !material.contains("publicKey")) {
    throw failure(subject + " is not signed with a key in OpenSSF's model-signing format");
  }
  const std::string payload = from_base64(envelope.at("payload").get<std::string>()).value_or("");
  const std::string signature = envelope.at("signatures").at(0).at("sig");
  if (!key.verifies(pre_authentication_encoding(payload), from_base64(signature).value_or(""))) {
    const std::string signer = material.at("publicKey").value("hint", key.fingerprint());
    throw signer == key.fingerprint()
        ? failure(subject + " has a signature that is damaged, or was made for something else")
        : failure(fmt::format("{} is signed by the key {:.16}, and not by this one, {:.16}", subject,
                              printable(signer), key.fingerprint()));
  }
  return Json::parse(payload);
}

/// Calls `visit` with each entry below `top` that is no folder, and that is not ignored.
void walk_model(const std::string& top, const std::string& folder, const Strings& ignored,
                const std::function<void(const std::string&, FolderEntry::Type)>& visit) {
  for (const FolderEntry& entry : list_folder(join_path(top, folder))) {
    const std::string path = join_path(folder, entry.name);
    if (contains(ignored, path)) {
      continue;
    }
    if (entry.type == FolderEntry::Type::Folder) {
      walk_model(top, path, ignored, visit);
    } else {
      visit(path, entry.type);
    }
  }
}

/// In words, how the model at `top` differs from the files of a statement.
Strings differences_from(const Json& predicate, const std::string& top, const std::string& signature_path) {
  FileHashes unseen;
  for (const Json& resource : predicate.at("resources")) {
    unseen[resource.at("name")] = resource.at("digest");
  }
  const Json& serialization = predicate.at("serialization");
  const Strings ignored = transformed(serialization.value("ignore_paths", Strings()),
                                      [](const std::string& path) { return normal_path(path); });
  const std::string signature = real_path(signature_path);
  Strings differences;
  std::vector<FileHashes::node_type> present;
  const auto place_of = [&](const std::string& path) { return path == "." ? top : join_path(top, path); };
  const auto visit = [&](const std::string& path, FolderEntry::Type type) {
    FileHashes::node_type file = unseen.extract(path);
    const bool is_allowed_link =
        type == FolderEntry::Type::Link && serialization.value("allow_symlinks", false);
    if (file.empty()) {
      if (type != FolderEntry::Type::File || real_path(place_of(path)) != signature) {
        differences.push_back(printable(path) + " was added");
      }
    } else if (type != FolderEntry::Type::File && !(is_allowed_link && status_of(place_of(path)).is_file())) {
      differences.push_back(printable(path) + " is not a regular file");
    } else {
      present.push_back(std::move(file));
    }
  };
  if (status_of(top).is_file()) {
    visit(".", FolderEntry::Type::File);
  } else {
    walk_model(top, "", ignored, visit);
  }
  Strings changes(present.size());
  parallel_for(present.size(), 1, [&](size_t i) {
    throw_if_interrupted();
    if (sha256_of_file(place_of(present[i].key())) != present[i].mapped()) {
      changes[i] = printable(present[i].key()) + " was changed";
    }
  });
  std::erase(changes, "");
  differences.insert(differences.begin(), changes.begin(), changes.end());
  for (const auto& [path, sha256] : unseen) {
    differences.push_back(printable(path) + " is missing");
  }
  return differences;
}

}  // namespace

std::string sign_version(const Registry::Found& found, const ProvenanceBundle& bundle, const EcdsaKey& key) {
  return base64_of(key.sign(pre_authentication_encoding(statement_of(found, bundle))));
}

std::string signature_file(const Registry::Found& found, const ProvenanceBundle& bundle) {
  Json document{{"mediaType", kBundleType}};
  document["verificationMaterial"] = {{"publicKey", {{"hint", found.version.signed_by}}},
                                      {"tlogEntries", Json::array()}};
  Json& envelope = document["dsseEnvelope"];
  envelope = {{"payload", base64_of(statement_of(found, bundle))}, {"payloadType", kPayloadType}};
  envelope["signatures"].push_back({{"sig", found.version.signature}, {"keyid", ""}});
  return document.dump() + "\n";
}

void verify_version(const Registry::Found& found, const ProvenanceBundle& bundle, Store& store,
                    const EcdsaKey& key) {
  if (found.version.signature.empty()) {
    throw failure(
        found.reference() + " is not signed",
        fmt::format("the key's owner can run `mlbuild model sign {} --key PEM`", found.reference()));
  }
  signed_statement(signature_file(found, bundle), found.reference(), key);
  for (const MadeOutput& output : bundle.runs[0].record.result.outputs) {
    bundle.for_each_file(output.path, output.content, [&](const std::string& path, const Content& file) {
      if (sha256_of_file(store.layout().blob(file.digest)) != bundle.sha256_of(file)) {
        throw failure(fmt::format("the store's copy of {} is not what was signed for {}", printable(path),
                                  found.reference()),
                      "run `mlbuild fsck`");
      }
    });
  }
}

SignedModel verify_files(const std::string& path, const std::string& signature_path, const EcdsaKey& key) {
  const std::string subject = printable(path);
  if (!status_of(signature_path).exists()) {
    throw failure(fmt::format("{} is not signed: there is no {}", subject, printable(signature_path)),
                  "--signature names a signature that is elsewhere");
  }
  try {
    const Json statement = signed_statement(read_file(signature_path), subject, key);
    const Json& predicate = statement.at("predicate");
    if (statement.at("predicateType") != kPredicateType ||
        predicate.at("serialization").at("method") != "files" ||
        predicate.at("serialization").at("hash_type") != "sha256") {
      throw failure(printable(signature_path) + " does not list whole files by their SHA-256",
                    "check it with the tool that made it");
    }
    if (const Strings differences = differences_from(predicate, path, signature_path); !differences.empty()) {
      throw failure(fmt::format("{} is not what was signed: {}", subject, first_few(differences)));
    }
    return {statement.at("subject").at(0).at("name"), predicate.at("resources").size(),
            predicate.value("provenance", Json::object()).value("record_sha256", "")};
  } catch (const Json::exception& error) {
    throw failure(
        fmt::format("{} is not a model signature: {}", printable(signature_path), printable(error.what())));
  }
}

}  // namespace mlbuild
