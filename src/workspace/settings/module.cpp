#include "workspace/settings/module.h"

#include <fmt/format.h>

#include "base/digest.h"
#include "base/path.h"
#include "graph/label.h"
#include "os/fs/files.h"
#include "os/fs/scratch_folder.h"
#include "os/net/http.h"
#include "os/process/variables.h"
#include "os/process/wait_notice.h"
#include "workspace/git/libgit2.h"

namespace mlbuild {
namespace {

using libgit2::make;

struct Login {
  const ModuleSource& source;
  int tries = 0;
};

/// Offers the ssh agent's keys, or a token, a few times; libgit2 would ask without end.
int give_credentials(git_credential** credential, const char* /*url*/, const char* user, unsigned kinds,
                     void* payload) {
  constexpr int kMostTries = 3;
  Login& login = *static_cast<Login*>(payload);
  const std::optional<std::string> token = environment_variable(login.source.token_variable);
  if (++login.tries > kMostTries) {
    return GIT_PASSTHROUGH;
  }
  if ((kinds & GIT_CREDENTIAL_SSH_KEY) != 0) {
    return GIT(credential_ssh_key_from_agent)(credential, user);
  }
  if ((kinds & GIT_CREDENTIAL_USERPASS_PLAINTEXT) != 0 && token) {
    return GIT(credential_userpass_plaintext_new)(credential, user != nullptr ? user : "git", token->c_str());
  }
  return GIT_PASSTHROUGH;
}

/// Writes the files of `revision` below `area`, in a folder named by its commit, and returns the commit.
std::string fetch(const ModuleSource& source, const std::string& url, const std::string& revision,
                  const std::string& area) {
  const auto require = [&](bool succeeded, const std::string& doing) {
    if (!succeeded) {
      const git_error* error = GIT(error_last)();
      throw declaration_error(
          source.location, fmt::format("module {}: cannot {}: {}", source.name, doing,
                                       printable(error != nullptr ? error->message : "no cause is known")));
    }
  };
  ScratchFolder scratch(join_path(area, "in-progress"));
  if (const std::string bundle = certificate_bundle(); !bundle.empty()) {
    // If this fails, so does a clone that needs it.
    GIT(libgit2_opts)(GIT_OPT_SET_SSL_CERT_LOCATIONS, bundle.c_str(), nullptr);
  }
  const WaitNotice notice("the module " + source.name + " to be fetched");
  Login login{source};
  git_clone_options options;
  GIT(clone_options_init)(&options, GIT_CLONE_OPTIONS_VERSION);
  options.bare = 1;
  options.fetch_opts.download_tags = GIT_REMOTE_DOWNLOAD_TAGS_ALL;
  options.fetch_opts.proxy_opts.type = GIT_PROXY_AUTO;
  options.fetch_opts.callbacks.credentials = give_credentials;
  options.fetch_opts.callbacks.payload = &login;
  if (!source.token_variable.empty()) {
    options.fetch_opts.follow_redirects = GIT_REMOTE_REDIRECT_NONE;
  }
  const auto repository =
      make(GIT(clone), GIT(repository_free), url.c_str(), scratch.new_path().c_str(), &options);
  require(repository != nullptr, "fetch " + url_for_display(source.url));

  const auto look_up = [&](const std::string& name) {
    return make(GIT(revparse_single), GIT(object_free), repository.get(), (name + "^{commit}").c_str());
  };
  auto commit = look_up(revision);
  commit = commit ? std::move(commit) : look_up("origin/" + revision);
  require(commit != nullptr, "find the revision " + quote(revision));

  const std::string draft = scratch.new_path();
  make_folders(draft);
  git_checkout_options checkout;
  GIT(checkout_options_init)(&checkout, GIT_CHECKOUT_OPTIONS_VERSION);
  checkout.checkout_strategy = GIT_CHECKOUT_FORCE | GIT_CHECKOUT_DONT_UPDATE_INDEX;
  checkout.disable_filters = 1;
  checkout.target_directory = draft.c_str();
  require(GIT(checkout_tree)(repository.get(), commit.get(), &checkout) == 0, "write its files");

  std::string id = GIT(oid_tostr_s)(GIT(object_id)(commit.get()));
  const std::string folder = join_path(area, id);
  if (rename(draft.c_str(), folder.c_str()) != 0 && !status_of(folder).is_folder()) {
    throw system_failure("create", folder);
  }
  return id;
}

}  // namespace

std::string check_out(const ModuleSource& source, const Lockfile& pins, const std::string& top,
                      const std::string& area) {
  const std::string url = contains(source.url, ":") || source.url.starts_with('/')
                              ? source.url
                              : normal_path(join_path(top, source.url));
  // The address may hold a token, and workspace.toml has it already.
  const Strings asks{"rev " + source.revision, "repository " + Digest::of(url_for_display(source.url)).hex()};
  Pin pin = pins.find("modules", source.name).value_or(Pin());
  Strings& commit = pin["commit"];
  if (pin["asks"] != asks || commit.size() != 1 || !is_name(commit[0]) ||
      pins.mode == Lockfile::Mode::Update) {
    // A dry run cannot do without the module's declarations, so it reads them and pins nothing.
    const bool only_looks = pins.mode == Lockfile::Mode::Look;
    if (!only_looks) {
      pins.require_open("the module " + source.name);
    }
    commit = {fetch(source, url, source.revision, area)};
    pin["asks"] = asks;
    if (!only_looks) {
      pins.put("modules", source.name, pin);
    }
  } else if (!status_of(join_path(area, commit[0])).is_folder()) {
    fetch(source, url, commit[0], area);
  }
  return join_path(area, commit[0]);
}

}  // namespace mlbuild
