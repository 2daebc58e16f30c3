#include "environment/declared/environments.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>

#include "action/unknown_in_dry_run.h"
#include "base/encoding.h"
#include "base/path.h"
#include "environment/declared/images.h"
#include "environment/declared/local_wheels.h"
#include "os/net/http.h"
#include "os/process/wait_notice.h"

namespace mlbuild {
namespace {

using Kind = EnvironmentPart::Kind;

/// The file that makes a folder of packages complete. They cannot be moved, so it says where they were put.
struct Receipt {
  Pins pins;
  std::string folder;

  static auto fields(auto& self) { return std::tie(self.pins, self.folder); }
};

bool has_packages(const Pins& pins) {
  return !pins.conda.empty() || !pins.pip.empty() || !pins.python.empty();
}

/// Addresses may name a mirror or hold a token, so the lock has only a digest of such a line.
std::string ask(std::string_view kind, const std::string& text) {
  const bool has_address = contains(text, "://") || text.starts_with("--trusted-host");
  const size_t clear = has_address ? 0 : std::min(text.find(" --hash"), text.size());
  const std::string digest = clear < text.size() ? " #" + Digest::of(text.substr(clear)).hex() : "";
  return std::string(trim(fmt::format("{} {}", kind, text.substr(0, clear)))) + digest;
}

Strings asks_of(const Recipe& recipe) {
  Strings asks;
  for (const std::string& channel : recipe.channels) {
    asks.push_back(
        ask("channel", contains(channel, "://") ? url_for_display(channel) : channel_name(channel)));
  }
  for (const auto& [kind, list] :
       {std::pair("conda", &recipe.conda), {"pip", &recipe.pip}, {"constraint", &recipe.pip_constraints}}) {
    std::ranges::transform(*list, std::back_inserter(asks),
                           [kind = kind](const std::string& text) { return ask(kind, text); });
  }
  for (const std::string& option : recipe.pip_options) {
    // A folder of wheels is in another place in each checkout.
    asks.push_back(ask("option", option.starts_with("--find-links /") ? "--find-links" : option));
  }
  return asks;
}

Strings as_list(const std::string& text) {
  return text.empty() ? Strings() : Strings{text};
}

/// The earlier pins, but for the packages whose request has changed.
Strings still_wanted(Strings pins, std::string_view kind, const Strings& requests,
                     const Strings& earlier_asks) {
  std::erase_if(pins, [&](const std::string& pin) {
    return std::ranges::any_of(requests, [&](const std::string& request) {
      return package_name(request) == package_name(pin) && !contains(earlier_asks, ask(kind, request));
    });
  });
  return pins;
}

std::string name_in_lock(const std::vector<EnvironmentPart>& parts) {
  utsname names{};
  uname(&names);
  const std::string machine = names.machine;
  return recipe_name(parts) + (machine == "x86_64" ? "" : " on " + machine);
}

Content build_context_of(const Recipe& recipe, Store& store) {
  return recipe.image_kind == Kind::Dockerfile
             ? scan_source(std::string(parent_path(recipe.image)), store.digests()).content
             : Content();
}

}  // namespace

const Environments::Frozen& Environments::frozen(const std::vector<EnvironmentPart>& parts) {
  const std::lock_guard lock(mutex_);
  const std::string name = recipe_name(parts);
  if (!frozen_.contains(name)) {
    frozen_[name] = recall(site_.frozen, FrozenReads::Kind::Recipe, name, [&] {
      const Recipe recipe = read_recipe(parts, site_.on_disk, site_.top);
      return Frozen{recipe, build_context_of(recipe, store_)};
    });
  }
  return frozen_.at(name);
}

void Environments::announce(const Recipe& recipe, std::string_view doing) {
  if (before_work) {
    before_work();
  }
  announce_activity(fmt::format("{} the environment {}", doing, printable(recipe.name)));
  const std::lock_guard lock(mutex_);
  made_.push_back(recipe.name);
}

bool Environments::was_made(const PinnedEnvironment& environment) {
  const std::lock_guard lock(mutex_);
  return contains(made_, environment.recipe.name);
}

std::shared_ptr<const PinnedEnvironment> Environments::pin(const std::vector<EnvironmentPart>& parts) {
  std::unique_lock lock(mutex_);
  auto& known = pinned_[recipe_name(parts)];
  if (!known.valid()) {
    known = std::async(std::launch::deferred,
                       [this, parts] { return std::make_shared<const PinnedEnvironment>(resolve(parts)); });
  }
  const auto shared = known;
  lock.unlock();
  return shared.get();
}

/// Two machines build different images from one Dockerfile, so that pin stays in the store.
std::string Environments::pin_built_image(const Recipe& recipe, const Content& context) {
  const std::string note =
      join_path(store_.layout().area("built-images"),
                Digest::of(encode(context) + std::string(file_name(recipe.image))).hex());
  std::string digest = unseal<std::string>(try_read_file(note).value_or("")).value_or("");
  if (digest.empty() || !is_unpacked(digest, store_) || site_.pins->mode == Lockfile::Mode::Update) {
    if (site_.pins->mode == Lockfile::Mode::Look) {
      throw UnknownInDryRun(printable(recipe.name) + " has to be built");
    }
    if (build_context_of(recipe, store_) != context) {
      throw failure(printable(parent_path(recipe.image)) + " has changed since the build began, and " +
                        printable(recipe.name) + " is built from it",
                    "build again");
    }
    announce(recipe, "building");
    digest = pin_image(recipe, false, store_);
    unpack_image(recipe, digest, store_);
    make_folders(std::string(parent_path(note)));
    replace_file(note, seal(digest));
  }
  return digest;
}

PinnedEnvironment Environments::resolve(const std::vector<EnvironmentPart>& parts) {
  const Lockfile& file = *site_.pins;
  const std::string name = name_in_lock(parts);
  const Recipe& recipe = frozen(parts).recipe;
  const Content& context = frozen(parts).context;
  const bool is_built = recipe.image_kind == Kind::Dockerfile;
  const bool wants_packages = !recipe.conda.empty() || !recipe.pip.empty() || recipe.image.empty();
  // Another build may be solving the same, and its pins are then there.
  const FileLock lock = store_.layout().lock_key({Digest::of("environment " + name)}, [&] {
    announce_activity("waiting for another build to solve " + printable(name));
  });

  Strings asks = asks_of(recipe);
  if (recipe.image_kind == Kind::ImageFile) {
    asks.push_back("image file " + scan_source(recipe.image, store_.digests()).content.digest.hex());
  }
  if (is_built) {
    // What pip must add depends on what the image has.
    asks.push_back("build context " + context.digest.hex());
  }
  const bool renews = file.mode == Lockfile::Mode::Update;
  const std::optional<Pin> found = renews ? std::nullopt : file.find("environments", name, asks);
  Pin old = found.value_or(Pin());
  Pins pins{is_built ? pin_built_image(recipe, context) : join(old["image"], ""), join(old["python"], ""),
            old["conda"], old["pip"]};
  if ((found && old["asks"] == asks && pins.image.empty() == recipe.image.empty() &&
       with_local_digests(pins.pip, recipe, store_.digests()) == pins.pip) ||
      (is_built && !wants_packages)) {
    return {recipe, pins};
  }

  file.require_open(name);
  announce(recipe, "solving");
  if (!recipe.image.empty() && !is_built && (pins.image.empty() || recipe.image_kind == Kind::ImageFile)) {
    pins.image = pin_image(recipe, renews, store_);
  }
  const Pins earlier{"", "", still_wanted(pins.conda, "conda", recipe.conda, old["asks"]),
                     still_wanted(pins.pip, "pip", recipe.pip, old["asks"])};
  pins = {.image = pins.image};
  if (wants_packages) {
    const InstalledEnvironment image =
        pins.image.empty() ? InstalledEnvironment() : unpack_image(recipe, pins.image, store_);
    install_packages(recipe, image, [&](const PackageInstaller& installer) {
      const Pins solved = installer.solve(earlier);
      return pins = {pins.image, solved.python, solved.conda,
                     with_local_digests(solved.pip, recipe, store_.digests())};
    });
  }
  file.put("environments", name,
           {{"asks", asks},
            {"image", as_list(is_built ? "" : pins.image)},
            {"python", as_list(pins.python)},
            {"conda", pins.conda},
            {"pip", pins.pip}});
  return {recipe, pins};
}

std::string Environments::find_packages(const Pins& pins) const {
  const FileLock contents = store_.layout().lock_contents(FileLock::Mode::Shared);
  const std::string area = store_.layout().area("environments");
  for (const FolderEntry& entry : list_folder(area)) {
    const std::string folder = join_path(area, entry.name);
    const std::optional<Receipt> receipt = unseal<Receipt>(try_read_file(folder + "/receipt").value_or(""));
    std::string prefix = PackageInstaller::prefix_in(folder);
    // A venv is of no use once the Python that it was made from is gone.
    if (receipt && receipt->pins == pins && receipt->folder == folder && status_of(prefix).exists() &&
        (pins.python.empty() || status_of(prefix + "/bin/python").exists())) {
      touch_file(folder);
      return prefix;
    }
  }
  return {};
}

std::string Environments::install_packages(const Recipe& recipe, const InstalledEnvironment& image,
                                           const std::function<Pins(const PackageInstaller&)>& install) {
  // Each try has a folder of its own, as the installer of a killed build may still be writing to the last.
  const std::string folder = join_path(store_.layout().area("environments"), random_name(8));
  make_folders(folder);
  try {
    const Pins pins = install(PackageInstaller(recipe, folder, image, run_in_image_));
    if (std::string known = find_packages(pins); !known.empty()) {
      remove_tree(folder);
      return known;
    }
    replace_file(folder + "/receipt", seal(Receipt{pins, folder}));
  } catch (...) {
    remove_tree(folder);
    throw;
  }
  return PackageInstaller::prefix_in(folder);
}

bool Environments::is_installed(const PinnedEnvironment& environment) const {
  const Pins& pins = environment.pins;
  return (pins.image.empty() || site_.own_image || is_unpacked(pins.image, store_)) &&
         (!has_packages(pins) || !find_packages(pins).empty());
}

InstalledEnvironment Environments::provide(const PinnedEnvironment& environment) {
  const Recipe& recipe = environment.recipe;
  const Pins& pins = environment.pins;
  const FileLock lock = store_.layout().lock_key({Digest::of(encode(pins))}, {});
  if (!is_installed(environment)) {
    announce(recipe, "installing");
  }
  InstalledEnvironment installed = pins.image.empty() ? InstalledEnvironment()
                                   : site_.own_image  ? InstalledEnvironment{"", "/", *site_.own_image}
                                                      : unpack_image(recipe, pins.image, store_);
  installed.prefix = has_packages(pins) ? find_packages(pins) : "";
  if (has_packages(pins) && installed.prefix.empty()) {
    if (with_local_digests(pins.pip, recipe, store_.digests()) != pins.pip) {
      throw failure(
          fmt::format("the environment {} was pinned with other --find-links folders than this machine has",
                      printable(recipe.name)),
          "for another machine, put the wheels in an index");
    }
    installed.prefix = install_packages(recipe, installed, [&](const PackageInstaller& installer) {
      installer.restore(pins);
      return pins;
    });
  }
  installed.variables.insert(installed.variables.end(), recipe.variables.begin(), recipe.variables.end());
  return installed;
}

}  // namespace mlbuild
