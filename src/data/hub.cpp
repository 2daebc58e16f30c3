#include "data/hub.h"

#include <fmt/format.h>

#include <charconv>

#include "base/encoding.h"
#include "base/path.h"
#include "data/hub_client.h"
#include "os/process/wait_notice.h"

namespace mlbuild {
namespace {

HubAddress address_of(const std::string& text) {
  const std::optional<HubAddress> address = HubAddress::parse(text);
  if (!address) {
    throw usage_error(quote(text) + " is not a Hugging Face repository");
  }
  return *address;
}

Error damaged_pin(const std::string& name) {
  return usage_error("mlbuild.lock has a damaged pin for " + name,
                     "restore it from git, or run `mlbuild lock --update`");
}

/// Empty if it has no pin.
std::string pinned_commit(const Lockfile& pins, const HubAddress& address) {
  std::optional<Pin> pin = pins.find(kHubCommitsSection, address.repository_text());
  std::string commit = pin ? join((*pin)["commit"], "") : "";
  if (pin && (!is_commit_id(commit) || (is_commit_id(address.revision) && commit != address.revision))) {
    throw damaged_pin(address.repository_text());
  }
  return commit;
}

Pin pin_of(const Content& content) {
  return {{content.is_folder() ? "folder" : "file", {content.digest.hex()}},
          {"size", {std::to_string(content.size)}}};
}

std::optional<Content> pinned_content(const Lockfile& pins, const std::string& origin) {
  std::optional<Pin> pin = pins.find(kHubContentsSection, origin);
  if (!pin) {
    return std::nullopt;
  }
  const bool is_folder = pin->contains("folder");
  Content content{is_folder ? Content::Kind::Folder : Content::Kind::File,
                  Digest::parse(join((*pin)[is_folder ? "folder" : "file"], "")).value_or(Digest()), 0};
  const std::string size = join((*pin)["size"], "");
  std::from_chars(size.data(), size.data() + size.size(), content.size);
  if (pin_of(content) != *pin) {
    throw damaged_pin(origin);
  }
  return content;
}

/// Held while a repository is pinned or downloaded, so that other threads and builds find the work done.
FileLock lock_repository(const HubAddress& address, const Store& store) {
  return store.layout().lock_key({Digest::of("hub " + address.repository)}, [&] {
    announce_activity("waiting for a download of hf://" + address.repository);
  });
}

/// A note ties the hub's hash to the stored file, so that a new commit or a second try gets only what is new.
std::string note_of_hash(const std::string& hash, const Store& store) {
  return join_path(store.layout().area("hub-files"), Digest::of(hash).hex());
}

Content move_to_store(const std::string& path, const std::string& hash, Store& store) {
  const Scan scan = scan_output(path, store.digests());
  store.put_moved(path, scan);
  const std::string note = note_of_hash(hash, store);
  make_folders(std::string(parent_path(note)));
  replace_file(note, seal(scan.content));
  return scan.content;
}

Content store_file(const HubClient& client, const HubAddress& address, const HubClient::File& file,
                   Store& store) {
  const auto known = unseal<Content>(try_read_file(note_of_hash(file.hash, store)).value_or(""));
  if (known && store.has_content(*known, "")) {
    return *known;
  }
  const RemovalGuard draft(store.scratch());
  client.save(address, file, draft.path());
  return move_to_store(draft.path(), file.hash, store);
}

/// The address has a commit for its revision.
Content store_files(const HubClient& client, const HubAddress& address, Store& store) {
  const std::vector<HubClient::File> files = client.files_of(address);
  announce_activity(fmt::format("downloading {}, {}", address.text(), counted(files.size(), "file")));
  if (files[0].path == address.path) {
    return store_file(client, address, files[0], store);
  }
  Tree entries;
  for (const HubClient::File& file : files) {
    if (normal_path(file.path) != file.path || leaves_folder(file.path)) {
      throw failure(fmt::format("{}: the hub lists {}, which is not a path inside the repository",
                                address.text(), quote(file.path)));
    }
    entries.push_back(
        {std::string(path_below(file.path, address.path)), store_file(client, address, file, store), ""});
  }
  const auto [tree, clash] = assemble_tree(std::move(entries));
  if (!clash.empty()) {
    throw failure(fmt::format("{}: the hub lists {} twice", address.text(), quote(clash)));
  }
  store.put_bytes(encode(tree));
  return content_of(tree);
}

}  // namespace

PinnedAddress pin_from_hub(const std::string& address, const Workspace& workspace, Store& store) {
  const Lockfile& pins = *workspace.pins;
  const HubAddress wanted = address_of(address);
  std::string name(file_name(wanted.path.empty() ? wanted.repository : wanted.path));
  if (!wanted.list.empty()) {
    name += "@" + (wanted.revision.empty() ? "main" : replace_all(wanted.revision, "/", "%2F"));
  }
  const bool renews = pins.mode == Lockfile::Mode::Update;
  HubAddress exact = wanted;
  const auto look_up = [&]() -> std::optional<Content> {
    exact.revision = renews ? "" : pinned_commit(pins, wanted);
    return exact.revision.empty() ? std::nullopt : pinned_content(pins, exact.text());
  };
  if (const std::optional<Content> content = look_up()) {
    return {exact.text(), name, *content};
  }

  pins.require_open(wanted.text());
  const FileLock lock = lock_repository(wanted, store);
  std::optional<Content> content = look_up();
  if (!content) {
    const HubClient client(workspace.variables, store.scratch());
    if (exact.revision.empty()) {
      exact.revision = client.commit_of(wanted);
    }
    content = store_files(client, exact, store);
    pins.put(kHubContentsSection, exact.text(), pin_of(*content));
    pins.put(kHubCommitsSection, wanted.repository_text(), {{"commit", {exact.revision}}});
  }
  return {exact.text(), name, *content};
}

void keep_hub_file(const std::string& path, const std::string& hash, Store& store) {
  if (link_status_of(path).is_file() && has_hub_hash(path, hash)) {
    const RemovalGuard draft(store.scratch());
    copy_file(path, draft.path(), 0666);
    move_to_store(draft.path(), hash, store);
  }
}

void supply_from_hub(const std::string& origin, const Content& content, const Workspace& workspace,
                     Store& store) {
  if (store.has_content(content, "")) {
    return;
  }
  const HubAddress address = address_of(origin);
  const FileLock lock = lock_repository(address, store);
  const HubClient client(workspace.variables, store.scratch());
  if (!store.has_content(content, "") && store_files(client, address, store) != content) {
    throw failure(origin + " has other files on this hub than those that were pinned",
                  "check HF_ENDPOINT; `mlbuild lock --update` pins it anew");
  }
}

}  // namespace mlbuild
