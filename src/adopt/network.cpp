#include "adopt/network.h"

#include <fmt/format.h>

#include "base/path.h"
#include "data/hub.h"
#include "data/hub_client.h"
#include "os/libraries/sha256.h"
#include "worker/network_use.h"
#include "worker/staging/hub_cache.h"

namespace mlbuild::adopt {
namespace {

constexpr std::string_view kTorchCheckpoints = ".cache/torch/hub/checkpoints";

class NetworkDeclarer {
 public:
  NetworkDeclarer(const Request& request, const DiscoveryRun& discovery, Store& store,
                  import::DraftTarget& target)
      : request_(request), discovery_(discovery), store_(store), target_(target) {}

  NetworkNeeds run() {
    for (const auto& [name, url] : use_.checkpoints) {
      pin_checkpoint(name, url);
    }
    const std::optional<std::vector<HubAddress>> repositories = hub_addresses();
    if (!repositories) {
      use_.others.emplace_back("the Hugging Face Hub");
    }
    // A pin takes the Hub's library offline, and the other connections may be its own.
    if (use_.others.empty()) {
      std::ranges::for_each(*repositories, std::bind_front(&NetworkDeclarer::pin_repository, this));
    }
    if (use_.tracker || !use_.others.empty()) {
      allow_network();
    }
    declare_variables(!use_.others.empty() && imported("huggingface_hub"));
    return std::move(needs_);
  }

 private:
  std::string in_step(std::string_view place) const { return join_path(discovery_.step->path(), place); }

  bool imported(std::string_view module) const {
    const std::string ending = fmt::format("/{}/__init__.py", module);
    return std::ranges::any_of(discovery_.step->trace, [&](const Access& access) {
      return access.status.exists() && access.path.ends_with(ending);
    });
  }

  void pin_checkpoint(const std::string& name, const std::string& url) {
    const std::string place = join_path(kTorchCheckpoints, name);
    const std::string file = in_step(join_path(kHomeTree, place));
    if (!link_status_of(file).is_file()) {
      use_.others.push_back(url);
      return;
    }
    const std::string stem = name.substr(0, name.find('.', 1));
    import::DraftTarget fetch{.name = fetch_names_.take(request_.label.name + "_" + stem), .rule = "fetch"};
    fetch.params.add("urls", import::list_of_strings({url}));
    fetch.params.add("sha256", Value::of_string(sha256_of_file(file)));
    fetch.params.add("name", Value::of_string(name));
    needs_.fetches += toml_target(fetch) + "\n";
    target_.inputs.add(stem, import::table_of({{"from", Value::of_string(":" + fetch.name)},
                                               {"at", Value::of_string("~/" + place)}}));
    needs_.pinned.push_back(printable(url));
  }

  /// Nothing if what the step got from the Hub cannot all be pinned.
  std::optional<std::vector<HubAddress>> hub_addresses() const {
    if (!use_.hub) {
      return std::vector<HubAddress>();
    }
    std::map<std::string, HubAddress> found;
    for (const HubRequest& request : use_.hub_requests) {
      HubAddress& address = found[request.repository];
      address.repository = request.repository;
      // The library goes on by the commit once it has resolved a name.
      if (address.revision.empty() || is_commit_id(address.revision)) {
        address.revision = request.revision;
      } else if (request.revision != address.revision && !is_commit_id(request.revision)) {
        return std::nullopt;
      }
      if (!address.selects(request.entry)) {
        address.list.push_back(request.entry);
      }
    }
    std::vector<HubAddress> addresses;
    for (auto& [repository, address] : found) {
      sort_unique(address.list);
      address.revision = address.revision == "main" ? "" : address.revision;
      const std::optional<HubAddress> read_back = HubAddress::parse(address.text());
      if (!read_back || read_back->list != address.list ||
          list_folder(in_step(hub_cache_place(repository) + "/snapshots")).size() != 1) {
        return std::nullopt;
      }
      addresses.push_back(address);
    }
    return addresses.empty() ? std::nullopt : std::optional(addresses);
  }

  void pin_repository(const HubAddress& address) {
    const std::string blobs = in_step(hub_cache_place(address.repository) + "/blobs");
    for (const FolderEntry& blob : list_folder(blobs)) {
      keep_hub_file(join_path(blobs, blob.name), blob.name, store_);
    }
    target_.inputs.add(std::string(file_name(address.repository)), Value::of_string(address.text()));
    needs_.pinned.push_back(printable(address.repository_text()));
  }

  void allow_network() {
    target_.settings.emplace_back("network", Value::of_boolean(true));
    if (imported("wandb")) {
      target_.env.emplace_back("WANDB_MODE", Value::of_string("offline"));
    }
    if (use_.others.empty()) {
      return;
    }
    target_.settings.emplace_back("cache", Value::of_boolean(false));
    if (tree_size(in_step(join_path(kHomeTree, ".cache/huggingface/hub"))) > 0) {
      add_list("caches", {"huggingface"});
    }
    needs_.notes.push_back(
        fmt::format("it connected to {}, whose answers may change, so it has cache = false and runs in every "
                    "build. To pin a "
                    "download, make it an input: a target with rule = \"fetch\", or an hf:// or s3:// "
                    "address. If its result "
                    "does not depend on the answers, delete cache = false",
                    printable(use_.others[0])));
  }

  void declare_variables(bool may_use_hub) {
    Strings names = request_.pass_env;
    for (const Named<std::string>& variable : discovery_.job.credentials.passed) {
      if (may_use_hub && variable.name.starts_with("HF_")) {
        names.push_back(variable.name.starts_with("HF_HUB_") ? "HF_HUB_*" : variable.name);
      }
    }
    sort_unique(names);
    add_list("pass_env", names);
    add_list("secrets", may_use_hub ? discovery_.job.action.secrets : request_.secrets);
  }

  void add_list(const char* key, const Strings& texts) {
    if (!texts.empty()) {
      target_.settings.emplace_back(key, import::list_of_strings(texts));
    }
  }

  const Request& request_;
  const DiscoveryRun& discovery_;
  Store& store_;
  import::DraftTarget& target_;
  NetworkUse use_ = network_use_of(discovery_.step->trace);
  import::Names fetch_names_;
  NetworkNeeds needs_;
};

}  // namespace

NetworkNeeds declare_network(const Request& request, const DiscoveryRun& discovery, Store& store,
                             import::DraftTarget& target) {
  return NetworkDeclarer(request, discovery, store, target).run();
}

std::string moved_repository(const DiscoveryRun& discovery, const Job& job) {
  for (const CachedRepository& cached : cached_repositories(job.action)) {
    if (!status_of(join_path(discovery.step->path(), cached.snapshot())).is_folder()) {
      return "hf://" + cached.address.repository;
    }
  }
  return {};
}

}  // namespace mlbuild::adopt
