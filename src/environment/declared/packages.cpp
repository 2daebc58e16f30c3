#include "environment/declared/packages.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/unless_failed.h"
#include "environment/declared/local_wheels.h"
#include "environment/declared/pip_options.h"
#include "environment/declared/version_ranges.h"
#include "os/fs/files.h"
#include "os/gpu/gpus.h"
#include "os/machine.h"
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

/// Of a conda pin.
std::string channel_of(const std::string& pin) {
  return pin.substr(0, pin.find("::"));
}

/// Pins hold no credential. `channels` are those that it was installed from.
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

/// The requests for conda and for pip take what a pin leaves out from what was `declared`.
Strings conda_requests(const Strings& pins, const Strings& declared) {
  return transformed(pins, [&](const std::string& pin) {
    const std::string name = channel_of(pin);
    const std::string package = without_digest(pin).substr(name.size() + 2);
    const auto channel = std::ranges::find(declared, name, channel_name);
    // A channel that comes earlier may have got a build of the same name since.
    const bool is_first = channel == declared.begin() && !declared.empty();
    return is_first || name == "defaults"
               ? package
               : fmt::format("{}::{}", channel != declared.end() ? *channel : name, package);
  });
}

Strings pip_requests(const Strings& pins, const Strings& declared) {
  // Requests with hashes name every version themselves, and the hashes must be checked again.
  if (std::ranges::any_of(declared,
                          [](const std::string& request) { return contains(request, " --hash"); })) {
    return declared;
  }
  return transformed(pins,
                     [&](const std::string& pin) { return with_credentials(without_digest(pin), declared); });
}

std::string conda_program() {
  for (const char* name : {"micromamba", "mamba", "conda"}) {
    if (find_program(name)) {
      return name;
    }
  }
  // An activated shell has these as functions, and their paths in variables.
  for (const char* name : {"MAMBA_EXE", "CONDA_EXE"}) {
    if (const std::optional<std::string> path = environment_variable(name)) {
      return *path;
    }
  }
  throw failure("a conda environment needs micromamba, mamba or conda on PATH");
}

/// The pins of the packages that the requests name, without a channel.
Strings pins_named(const Strings& pins, const Strings& requests) {
  Strings named;
  for (const std::string& pin : pins) {
    const auto names_it = [&](const std::string& request) {
      return package_name(request) == package_name(pin);
    };
    if (!contains(pin, " @ ") && std::ranges::any_of(requests, names_it)) {
      named.push_back(without_digest(pin).substr(contains(pin, "::") ? pin.find("::") + 2 : 0));
    }
  }
  return named;
}

/// Tries `install` with the preferred versions, and without them if that fails.
Strings preferring(const Strings& preferred, const std::function<Strings(const Strings&)>& install) {
  const std::optional<Strings> pins =
      preferred.empty() ? std::nullopt : unless_failed([&] { return install(preferred); });
  return pins ? *pins : install({});
}

Strings joined(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// uv gets its indexes from the requirements file alone, and like pip takes the best version that any has.
Strings uv_command(const std::string& python, const Strings& options) {
  Strings words{"env"};
  for (const char* name : {"UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL",
                           "UV_FIND_LINKS", "UV_CONFIG_FILE"}) {
    words.insert(words.end(), {"-u", name});
  }
  if (const std::string bundle = pip_setting("cert", Variables::of_process()); !bundle.empty()) {
    words.push_back("SSL_CERT_FILE=" + bundle);
  }
  words.insert(words.end(), {"uv", "pip", "install", "--quiet", "--compile-bytecode", "--no-config",
                             "--index-strategy", "unsafe-best-match", "--python", python});
  for (const std::string& host : option_values(options, "--trusted-host")) {
    words.insert(words.end(), {"--allow-insecure-host", host});
  }
  return words;
}

/// The names to try, for a pinned minor version or else for a range.
Strings python_names(const std::string& version, const std::string& range) {
  constexpr int kNewestMinor = 20;
  constexpr int kOldestMinor = 8;
  if (!version.empty()) {
    return {"python3", "python" + version};
  }
  Strings names{"python3"};
  for (int minor = kNewestMinor; !range.empty() && minor >= kOldestMinor; --minor) {
    names.push_back(fmt::format("python3.{}", minor));
  }
  return names;
}

}  // namespace

void PackageInstaller::run(const Strings& words, const std::string& doing, bool in_image,
                           const Strings& variables) const {
  // The caller's own Python settings must not decide what is installed.
  const Strings clean{"PYTHONPATH=", "PYTHONHOME=", "PYTHONNOUSERSITE=1", "PIP_USER=0",
                      "PIP_REQUIRE_VIRTUALENV=0"};
  const Completion completion = in_image ? run_in_image_(image_, folder_, recipe_, words)
                                         : run_program({words, joined(clean, variables)});
  if (completion.status != 0) {
    throw failure(fmt::format("{} for {} failed:\n        {}", doing, printable(recipe_.name),
                              completion.error_output()));
  }
}

Strings PackageInstaller::install_conda(const Strings& requests, const Strings& more_channels) const {
  remove_tree(prefix_);
  Strings channels = recipe_.channels;
  for (const std::string& channel : more_channels) {
    if (std::ranges::count(channels, channel, channel_name) == 0) {
      channels.push_back(channel);
    }
  }
  Strings words{conda_program(), "create", "--yes", "--prefix", prefix_};
  for (const std::string& channel : channels) {
    words.insert(words.end(), {"--channel", channel});
  }
  if (!channels.empty()) {
    words.emplace_back("--override-channels");
  }
  // An environment for GPUs is often pinned on a machine that has none.
  const bool assumes_gpu =
      !environment_variable("CONDA_OVERRIDE_CUDA") && find_gpus(Variables::of_process()).names.empty() &&
      std::ranges::any_of(
          requests, [](const std::string& text) { return contains(text, "cuda") || contains(text, "gpu"); });
  run(joined(words, requests), "solving and installing the conda packages", false,
      assumes_gpu ? Strings{"CONDA_OVERRIDE_CUDA=13.0"} : Strings());
  return conda_pins(prefix_, channels);
}

std::string PackageInstaller::make_venv(const std::string& version) const {
  if (!image_.image_root.empty()) {
    run({"python3", "-m", "venv", "--system-site-packages", "--without-pip", prefix_},
        "making a venv with the image's python3", true);
    return {};
  }
  const std::string range = join(option_values(recipe_.pip_options, kRequiresPython), ",");
  for (const std::string& python : python_names(version, range)) {
    const Strings probe{python, "-c", "import sys; print('%d.%d.%d' % sys.version_info[:3])"};
    const std::string release(find_program(python) ? trim(run_program({probe}).out) : "");
    const std::string found = release.substr(0, release.rfind('.'));
    if (!found.empty() && (version.empty() ? !is_outside_range(release, range) : found == version)) {
      // A venv has only what is pinned, whether pip or uv fills it. So pip is set aside.
      if (!uses_uv()) {
        run({python, "-m", "venv", prefix_}, "making a venv", false);
        make_folders(folder_ + "/tools");
        rename_file(fmt::format("{}/lib/python{}/site-packages/pip", prefix_, found), folder_ + "/tools/pip");
        remove_tree(prefix_);
      }
      run({python, "-m", "venv", "--without-pip", prefix_}, "making a venv", false);
      return found;
    }
  }
  const std::string needed = version.empty() ? printable(range) : version;
  throw failure(
      fmt::format("{} needs Python {}on PATH", printable(recipe_.name), needed.empty() ? "" : needed + " "),
      version.empty() ? "" : "`mlbuild lock --update` pins it for the Python that is there");
}

/// uv does not record the digest of what it takes from a URL.
bool PackageInstaller::uses_uv() const {
  return find_program("uv") && std::ranges::none_of(recipe_.pip, [](const std::string& request) {
           return contains(request, "://");
         });
}

Strings PackageInstaller::install_pip(const Strings& requests, const Strings& constraints,
                                      bool with_dependencies, bool in_conda) const {
  const bool in_image = !in_conda && !image_.image_root.empty();
  const std::string python = prefix_ + "/bin/python";
  const std::string wanted = folder_ + "/requirements.txt";
  const std::string limits = folder_ + "/constraints.txt";
  const Strings options = in_image ? file_options(recipe_.pip_options)
                                   : with_index_settings(recipe_.pip_options, Variables::of_process());
  write_file(wanted, join(joined(options, requests), "\n") + "\n", 0600);
  write_file(limits, join(constraints, "\n") + "\n");
  // uv would not count what conda or the image has as installed.
  const Strings pip =
      in_conda || in_image ? Strings{python, "-m", "pip"} : Strings{python, folder_ + "/tools/pip"};
  const bool by_uv = !in_conda && !in_image && uses_uv();
  Strings words = by_uv ? uv_command(python, options)
                        : joined(pip, {"install", "--quiet", "--no-input", "--disable-pip-version-check"});
  words.insert(words.end(), {"-r", wanted, "-c", limits});
  // Their caches know a local package by its name alone.
  if (has_local_sources(recipe_)) {
    words.emplace_back("--no-cache-dir");
  } else if (by_uv && !recipe_.wheel_folders().empty()) {
    words.emplace_back("--refresh");
  }
  if (!with_dependencies || contains(recipe_.pip_options, kNoDependencies)) {
    words.emplace_back("--no-deps");
  }
  const Strings before = pip_pins(prefix_);
  if (!requests.empty()) {
    run(words, "solving and installing the Python packages", in_image);
  }
  remove_tree(wanted);
  Strings pins = pip_pins(prefix_);
  std::erase_if(pins, [&](const std::string& pin) {
    return contains(before, pin) && (in_conda || pins_named({pin}, requests).empty());
  });
  return pins;
}

Pins PackageInstaller::solve(const Pins& earlier) const {
  Pins pins;
  const bool in_conda = !recipe_.conda.empty();
  if (in_conda) {
    const Strings requests = joined(recipe_.conda, recipe_.pip.empty() ? Strings() : Strings{"pip"});
    pins.conda = preferring(pins_named(earlier.conda, requests), [&](const Strings& preferred) {
      Strings kept = requests;
      std::erase_if(kept,
                    [&](const std::string& request) { return !pins_named(preferred, {request}).empty(); });
      return install_conda(joined(kept, preferred), {});
    });
  } else {
    pins.python = make_venv("");
  }
  if (!recipe_.pip.empty()) {
    const auto install = [&](const Strings& preferred) {
      return install_pip(recipe_.pip, joined(recipe_.pip_constraints, preferred), true, in_conda);
    };
    const Strings all = pins_named(earlier.pip, earlier.pip);
    const Strings named = pins_named(earlier.pip, recipe_.pip);
    pins.pip = preferring(all, [&](const Strings& preferred) {
      return preferred.empty() && named != all ? preferring(named, install) : install(preferred);
    });
  }
  return pins;
}

void PackageInstaller::restore(const Pins& pins) const {
  Pins got{.image = pins.image};
  if (!pins.conda.empty()) {
    got.conda =
        install_conda(conda_requests(pins.conda, recipe_.channels), transformed(pins.conda, channel_of));
  } else {
    got.python = make_venv(pins.python);
  }
  if (!pins.pip.empty()) {
    got.pip = install_pip(pip_requests(pins.pip, recipe_.pip), {}, false, !pins.conda.empty());
  }
  const Strings wanted = joined(pins.conda, pins.pip);
  Strings others = joined(got.conda, got.pip);
  const size_t count = others.size();
  // A digest counts where both sides have one.
  std::erase_if(others, [&](const std::string& pin) {
    return std::ranges::any_of(wanted, [&](const std::string& one) {
      return one == pin || without_digest(one) == pin || one == without_digest(pin);
    });
  });
  if (!others.empty() || count != wanted.size() || got.python != pins.python) {
    throw failure(fmt::format("installing the pins of {} gave other packages: {}", printable(recipe_.name),
                              join(others, ", ")),
                  "`mlbuild lock --update` pins it anew");
  }
}

}  // namespace mlbuild
