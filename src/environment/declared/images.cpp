#include "environment/declared/images.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/encoding.h"
#include "base/path.h"
#include "os/libraries/archive.h"
#include "os/libraries/sha256.h"
#include "os/machine.h"
#include "os/process/program.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;
using Kind = EnvironmentPart::Kind;

constexpr std::string_view kFilesPrefix = "files:";

/// MLBUILD_CONTAINERS, or the first that is installed. A Docker client without an engine does not count.
std::string runtime_for(const Recipe& recipe) {
  const std::optional<std::string> chosen = environment_variable("MLBUILD_CONTAINERS");
  const Strings suitable = recipe.image_kind == Kind::ImageFile ? Strings{"apptainer", "singularity"}
                           : recipe.image_kind == Kind::Dockerfile
                               ? Strings{"podman", "docker"}
                               : Strings{"podman", "docker", "apptainer", "singularity"};
  if (chosen && contains(suitable, file_name(*chosen))) {
    return *chosen;
  }
  for (const std::string& name : suitable) {
    if (find_program(name) && (name != "docker" || run_program({{name, "version"}}).status == 0)) {
      return name;
    }
  }
  throw failure(fmt::format("the image {} needs one of these, working and on PATH: {}",
                            printable(recipe.image), join(suitable, ", ")));
}

bool is_apptainer(const std::string& runtime) {
  return file_name(runtime) == "apptainer" || file_name(runtime) == "singularity";
}

std::string without_scheme(const std::string& reference) {
  return reference.starts_with("docker://") ? reference.substr(reference.find("//") + 2) : reference;
}

std::string repository_of(const std::string& reference) {
  const std::string name = without_scheme(reference.substr(0, reference.find('@')));
  return name.substr(0, name.find(':', name.size() - file_name(name).size()));
}

/// With its registry, as Docker understands it. Podman refuses to guess.
std::string qualified(const std::string& reference) {
  const size_t slash = reference.find('/');
  if (slash == std::string::npos) {
    return "docker.io/library/" + reference;
  }
  const std::string first = reference.substr(0, slash);
  return first == "localhost" || first.find_first_of(".:") != std::string::npos ? reference
                                                                                : "docker.io/" + reference;
}

/// Whether an image that could not be pulled is one that was built here. In Docker's containerd store such an
/// image has a digest too, which is its id, so only the registry's answer tells.
bool was_never_pushed(Json image, const Completion& pulled) {
  const std::string id = image.value("Id", "");
  const bool is_unknown = contains(pulled.err, "pull access denied") || contains(pulled.err, "not found");
  return std::ranges::all_of(image["RepoDigests"], [&](const Json& entry) {
    return is_unknown && entry.get<std::string>().ends_with("@" + id);
  });
}

/// Null if the runtime does not have the image.
Json inspect(const std::string& runtime, const std::string& reference) {
  const Completion completion = run_program({{runtime, "image", "inspect", reference}});
  const Json images = Json::parse(completion.out, nullptr, false);
  return completion.status == 0 && images.is_array() && !images.empty() ? images[0] : Json();
}

std::string id_of(const Json& image) {
  const std::string id = image.value("Id", "");
  return id.starts_with("sha256:") ? id : "sha256:" + id;
}

std::string folder_for(const std::string& digest, const Store& store) {
  return join_path(store.layout().area("environments"), "image-" + Digest::of(digest).hex());
}

void install(const std::string& draft, const Strings& variables, const std::string& folder) {
  write_file(draft + "/variables", seal(variables));
  make_folders(std::string(parent_path(folder)));
  if (rename(draft.c_str(), folder.c_str()) != 0 && !status_of(folder).exists()) {
    throw system_failure("create", folder);
  }
}

/// Returns the pin of what it unpacked. Apptainer does not tell a registry's digest, so there the files'
/// stands in.
std::string unpack_with_apptainer(const std::string& runtime, const Recipe& recipe,
                                  const std::string& reference, Store& store) {
  const RemovalGuard draft(store.scratch());
  make_folders(draft.path());
  const bool is_file = recipe.image_kind == Kind::ImageFile;
  const std::string root = draft.path() + "/root";
  Strings words{runtime,       "build",
                "--fix-perms", "--sandbox",
                root,          is_file || contains(reference, "://") ? reference : "docker://" + reference};
  Completion completion = run_program({words});
  // Root in a container lacks capabilities that Apptainer asks for. In a user namespace it works as for any
  // user.
  if (completion.status != 0 && contains(completion.err, "capability set")) {
    remove_tree(root);
    words.insert(words.begin(), {"unshare", "--user", "--map-root-user"});
    completion = run_program({words});
  }
  if (completion.status != 0) {
    throw failure(fmt::format("unpacking the image {} failed:\n        {}", printable(recipe.image),
                              completion.error_output()));
  }
  // These tell when and where it was unpacked.
  for (const char* path : {"/.singularity.d/labels.json", "/.singularity.d/Singularity",
                           "/.singularity.d/bootstrap_history", "/dev"}) {
    remove_tree(root + path);
  }
  std::string digest =
      is_file ? "sha256:" + sha256_of_file(reference)
      : contains(reference, "@")
          ? reference.substr(reference.find('@') + 1)
          : std::string(kFilesPrefix) + scan_output(root, store.digests()).content.digest.hex();
  install(draft.path(), {}, folder_for(digest, store));
  return digest;
}

void export_image(const std::string& runtime, const Recipe& recipe, const std::string& digest, Store& store) {
  const std::string pinned = repository_of(recipe.image) + "@" + digest;
  Json image = inspect(runtime, digest);
  if (image.is_null() && recipe.image_kind == Kind::Dockerfile) {
    throw failure(
        fmt::format("the image that was built from {} is not on this machine", printable(recipe.image)),
        "run `mlbuild lock --update`; for an SSH executor, push the image and name it with `image`");
  }
  if (image.is_null()) {
    image = inspect(runtime, pinned);
  }
  if (image.is_null()) {
    output_of({{runtime, "pull", "--quiet", qualified(pinned)}},
              "pulling the pinned image " + printable(pinned));
    image = inspect(runtime, qualified(pinned));
  }
  const RemovalGuard draft(store.scratch());
  make_folders(draft.path());
  const std::string archive = draft.path() + "/files.tar";
  const std::string doing = "exporting the image " + printable(recipe.image);
  const std::string container(trim(output_of({{runtime, "create", id_of(image), "true"}}, doing)));
  const Completion exported =
      run_program({.words = {runtime, "export", "--output", archive, container}, .interruptible = false});
  run_program({.words = {runtime, "rm", "--volumes", container}, .interruptible = false});
  if (exported.status != 0 || !unpack(archive, draft.path() + "/root", printable(recipe.image))) {
    throw failure(doing + " failed: " + exported.error_output());
  }
  remove_tree(archive);
  const Json& variables = image["Config"]["Env"];
  install(draft.path(), variables.is_array() ? variables.get<Strings>() : Strings(),
          folder_for(digest, store));
}

}  // namespace

std::string pin_image(const Recipe& recipe, bool refresh, Store& store) {
  if (const size_t at = recipe.image.find("@sha256:");
      recipe.image_kind == Kind::Image && at != std::string::npos) {
    return recipe.image.substr(at + 1);
  }
  const std::string runtime = runtime_for(recipe);
  if (is_apptainer(runtime)) {
    return unpack_with_apptainer(runtime, recipe, recipe.image, store);
  }
  if (recipe.image_kind == Kind::Dockerfile) {
    // What --iidfile holds may be a digest that Docker itself cannot resolve.
    const std::string tag = "localhost/mlbuild-" + Digest::of(store.layout().folder() + recipe.image).hex();
    output_of(
        {{runtime, "build", "--tag", tag, "--file", recipe.image, std::string(parent_path(recipe.image))}},
        "building " + printable(recipe.image));
    const Json image = inspect(runtime, tag);
    if (image.is_null()) {
      throw failure(fmt::format("{} built {}, but does not have the image", runtime, printable(recipe.image)),
                    "choose a builder that loads what it builds: docker buildx use default");
    }
    return id_of(image);
  }
  const std::string reference = without_scheme(recipe.image);
  Json image = inspect(runtime, reference);
  const auto is_local = [](const Json& tag) { return tag.get<std::string>().starts_with("localhost/"); };
  if (image.is_null() || (refresh && !std::ranges::all_of(image["RepoTags"], is_local))) {
    const Completion pulled = run_program({{runtime, "pull", "--quiet", qualified(reference)}});
    image = pulled.status == 0 ? inspect(runtime, qualified(reference)) : image;
    if (image.is_null() || (pulled.status != 0 && !was_never_pushed(image, pulled))) {
      throw failure(fmt::format("pulling the image {} failed:\n        {}", printable(reference),
                                pulled.error_output()));
    }
  }
  // A registry's digest can be pulled elsewhere. An image that was never pushed has only its id.
  for (const Json& entry : image["RepoDigests"]) {
    const std::string name = entry.get<std::string>();
    if (!name.starts_with("localhost/") && repository_of(name).ends_with(repository_of(reference))) {
      return name.substr(name.find('@') + 1);
    }
  }
  return id_of(image);
}

std::string pinned_reference(const PinnedEnvironment& environment) {
  const Recipe& recipe = environment.recipe;
  if (recipe.image_kind != Kind::Image || environment.pins.image.starts_with(kFilesPrefix)) {
    throw failure(fmt::format("the image {} is not pinned in a registry", printable(recipe.image)),
                  "push it, and name it with its digest: image = \"REGISTRY/NAME@sha256:...\"");
  }
  return qualified(repository_of(recipe.image)) + "@" + environment.pins.image;
}

bool is_unpacked(const std::string& digest, const Store& store) {
  return status_of(folder_for(digest, store)).exists();
}

InstalledEnvironment unpack_image(const Recipe& recipe, const std::string& digest, Store& store) {
  const std::string folder = folder_for(digest, store);
  const auto read_variables = [&] {
    const FileLock contents = store.layout().lock_contents(FileLock::Mode::Shared);
    touch_file(folder);
    return unseal<Strings>(try_read_file(folder + "/variables").value_or(""));
  };
  const FileLock lock = store.layout().lock_key({Digest::of(digest)}, {});
  std::optional<Strings> variables = read_variables();
  if (!variables) {
    remove_tree(folder);
    const std::string runtime = runtime_for(recipe);
    const bool by_name = recipe.image_kind == Kind::ImageFile || digest.starts_with(kFilesPrefix);
    if (is_apptainer(runtime)) {
      unpack_with_apptainer(runtime, recipe,
                            by_name ? recipe.image : repository_of(recipe.image) + "@" + digest, store);
    } else if (!by_name) {
      export_image(runtime, recipe, digest, store);
    }
    variables = read_variables();
  }
  if (!variables) {
    throw failure(
        fmt::format("{} is not the image that is pinned, {}", printable(recipe.image), printable(digest)),
        "`mlbuild lock --update` pins it anew");
  }
  return {"", folder + "/root", std::move(*variables)};
}

}  // namespace mlbuild
