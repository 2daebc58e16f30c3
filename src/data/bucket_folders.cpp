#include "data/bucket_folders.h"

#include <fmt/format.h>

#include <map>

#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "os/net/download.h"
#include "os/process/wait_notice.h"
#include "store/shared/bucket.h"
#include "store/shared/transfers.h"

namespace mlbuild {
namespace {

struct PinnedObject {
  BucketObject object;
  Digest digest;
};

std::string identity_of(const std::string& address, const BucketObject& object) {
  return fmt::format("{}{} {} {}", address, object.path, object.size, object.etag);
}

/// Names the address in what `work` throws.
void about(const std::string& address, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", printable(address), error.what()), error.hint());
  }
}

std::optional<std::vector<PinnedObject>> read_pin(const std::string& address, const Lockfile& pins) {
  std::optional<Pin> pin = pins.find(kBucketsSection, address);
  if (!pin) {
    return std::nullopt;
  }
  const auto damaged = [&] {
    return usage_error("mlbuild.lock has a damaged pin for " + printable(address),
                       "restore it from git, or remove that pin to make it anew");
  };
  std::vector<PinnedObject> objects;
  for (const std::string& line : (*pin)["objects"]) {
    const std::vector<std::string_view> words = split(line, ' ');
    const std::optional<Digest> digest = words.size() >= 3 ? Digest::parse(words[1]) : std::nullopt;
    const std::optional<uint64_t> size = digest ? parse_size(words[2]) : std::nullopt;
    if (!size) {
      throw damaged();
    }
    objects.push_back(
        {{url_unescaped(words[0]), *size, words.size() > 3 ? url_unescaped(words[3]) : ""}, *digest});
  }
  if ((*pin)["count"] != Strings{std::to_string(objects.size())}) {
    throw damaged();
  }
  return objects;
}

Digest store_object(const std::string& address, const BucketObject& object, const TransferProgress& progress,
                    Store& store) {
  const RemovalGuard draft(store.scratch_path());
  HttpRequest request = bucket_request(address + object.path, BucketUse::Input);
  request.save_to = draft.path();
  request.progress = progress;
  const HttpResponse response = download(request, [](const HttpResponse& /*trouble*/, double /*pause*/) {});
  if (response.status == 404) {
    return {};
  }
  if (!response.error.empty()) {
    throw failure(fmt::format("cannot download {}: {}", printable(object.path), response.error));
  }
  if (status_of(draft.path()).size != object.size ||
      (!object.etag.empty() && !contains(response.etag, object.etag))) {
    return {};
  }
  const Scan scan = scan_output(draft.path(), store.digests());
  store.put_moved(draft.path(), scan);
  return scan.content.digest;
}

/// Notes tie each object's ETag to its stored file, so that a second try gets only the rest.
void store_objects(const std::string& address, const std::vector<PinnedObject*>& objects, Store& store) {
  constexpr size_t kBetweenSaves = 256;
  uint64_t size = 0;
  for (const PinnedObject* pinned : objects) {
    size += pinned->object.size;
  }
  announce_activity(
      fmt::format("downloading {} of {}", counted(objects.size(), "object"), printable(address)));
  TransferMeter meter("downloading " + printable(address), size);
  Journal notes(store.layout().area("bucket-objects"));
  for (size_t first = 0; first < objects.size(); first += kBetweenSaves) {
    transfer_each(std::min(kBetweenSaves, objects.size() - first), [&](size_t i) {
      PinnedObject& pinned = *objects[first + i];
      const Digest key = Digest::of(identity_of(address, pinned.object));
      meter.measure(pinned.object.size, [&](const TransferProgress& progress) {
        pinned.digest = decode<Digest>(notes.find(key).value_or("")).value_or(Digest());
        if (pinned.object.etag.empty() || !pinned.digest || !store.has_blob(pinned.digest)) {
          pinned.digest = store_object(address, pinned.object, progress, store);
          notes.put(key, encode(pinned.digest));
        }
      });
      if (!pinned.digest) {
        throw failure(printable(pinned.object.path) + " changed while the folder was read", "try again");
      }
    });
    notes.save();
  }
}

std::vector<PinnedObject> renew_pin(const std::string& address, const Lockfile& pins, Store& store) {
  std::map<std::string, Digest> known;
  for (const PinnedObject& pinned : read_pin(address, pins).value_or(std::vector<PinnedObject>())) {
    known[identity_of(address, pinned.object)] = pinned.object.etag.empty() ? Digest() : pinned.digest;
  }
  std::vector<PinnedObject> objects;
  list_bucket(address, BucketUse::Input, [&](const std::vector<BucketObject>& page) {
    for (const BucketObject& object : page) {
      // Consoles mark a folder by an empty object.
      if (!object.path.empty() && !object.path.ends_with('/')) {
        objects.push_back({object, known[identity_of(address, object)]});
      }
    }
    return true;
  });
  std::vector<PinnedObject*> added;
  for (PinnedObject& pinned : objects) {
    if (normal_path(pinned.object.path) != pinned.object.path || leaves_folder(pinned.object.path)) {
      throw failure(fmt::format("the key {} cannot be a path in a folder", quote(pinned.object.path)));
    }
    if (!pinned.digest) {
      added.push_back(&pinned);
    }
  }
  if (objects.empty()) {
    throw failure("it holds no objects", "check the spelling of the folder's path, and its capitals");
  }
  if (!added.empty()) {
    store_objects(address, added, store);
  }
  return objects;
}

}  // namespace

Content pin_from_bucket(const std::string& address, const Lockfile& pins, Store& store) {
  std::optional<std::vector<PinnedObject>> objects =
      pins.mode == Lockfile::Mode::Update ? std::nullopt : read_pin(address, pins);
  const bool is_new = !objects;
  if (is_new) {
    pins.require_open(address);
    about(address, [&] { objects = renew_pin(address, pins, store); });
  }
  Tree entries;
  Strings lines;
  for (const auto& [object, digest] : *objects) {
    entries.push_back({object.path, {Content::Kind::File, digest, object.size}, ""});
    if (is_new) {
      lines.push_back(fmt::format("{} {} {} {}", url_escaped(object.path), digest.hex(), object.size,
                                  url_escaped(object.etag)));
    }
  }
  const auto [tree, clash] = assemble_tree(std::move(entries));
  if (!clash.empty()) {
    throw failure(fmt::format("{}: {} is both an object and a folder", printable(address), quote(clash)));
  }
  if (is_new) {
    pins.put(kBucketsSection, address, {{"count", {std::to_string(lines.size())}}, {"objects", lines}});
  }
  if (!store.get_tree(store.put_bytes(encode(tree)))) {
    throw usage_error(
        fmt::format("mlbuild.lock has a path for {} that leaves its folder", printable(address)));
  }
  return content_of(tree);
}

void supply_from_bucket(const std::string& address, const Tree& files, Store& store) {
  std::vector<const TreeEntry*> absent;
  uint64_t size = 0;
  for (const TreeEntry& entry : files) {
    if (entry.content.is_file() && !store.has_blob(entry.content.digest)) {
      absent.push_back(&entry);
      size += entry.content.size;
    }
  }
  TransferMeter meter("downloading " + printable(address), size);
  const auto get = [&](size_t i) {
    const Content& content = absent[i]->content;
    meter.measure(content.size, [&](const TransferProgress& progress) {
      if (store_object(address, {absent[i]->path, content.size, ""}, progress, store) != content.digest) {
        throw failure(printable(absent[i]->path) + " was changed or removed after it was pinned",
                      "`mlbuild lock --update` pins what the bucket holds now");
      }
    });
  };
  about(address, [&] { transfer_each(absent.size(), get); });
}

}  // namespace mlbuild
