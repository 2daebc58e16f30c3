#pragma once

#include <array>
#include <string>
#include <tuple>

#include "action/manifest.h"
#include "base/digest.h"
#include "base/text.h"
#include "graph/target.h"

namespace mlbuild {

/// What a declared environment's files ask for, without their comments and layout.
struct Recipe {
  std::string name;  ///< The recipe's files and image, for the lock and for messages.
  Strings channels;
  Strings conda;
  Strings pip;
  Strings pip_constraints;
  Strings pip_options;  ///< Such as an index. They may hold credentials.
  Strings variables;    ///< NAME=VALUE.
  EnvironmentPart::Kind image_kind = EnvironmentPart::Kind::Image;
  std::string image;  ///< A reference, or the absolute path of an image file or a Dockerfile. Empty for none.

  /// The `--find-links` folders that are on this machine.
  Strings wheel_folders() const;

  /// Without its requests and addresses, which may hold credentials and which its pins make needless.
  Recipe for_record() const {
    return {.name = name, .variables = variables, .image_kind = image_kind, .image = image};
  }

  static auto fields(auto& self) {
    return std::tie(self.name, self.channels, self.conda, self.pip, self.pip_constraints, self.pip_options,
                    self.variables, self.image_kind, self.image);
  }
};

/// What they were resolved to. A pin may end in ` #DIGEST`, where its name does not vouch for its content.
struct Pins {
  std::string image;   ///< The image's digest.
  std::string python;  ///< Such as "3.12", where pip's packages go with the host's Python.
  Strings conda;       ///< channel::name=version=build
  Strings pip;         ///< name==version, or name @ URL

  bool operator==(const Pins&) const = default;
  static auto fields(auto& self) { return std::tie(self.image, self.python, self.conda, self.pip); }
};

struct PinnedEnvironment {
  Recipe recipe;
  Pins pins;

  /// Adds all that a step can see of it.
  void describe(Manifest& manifest) const;

  /// Whether nothing in it could use a GPU. An image might.
  bool plainly_lacks_cuda() const;

  static auto fields(auto& self) { return std::tie(self.recipe, self.pins); }
};

/// How the names of pip's archives of sources end.
inline constexpr std::array kSourceArchiveEndings{".tar.gz", ".tgz", ".tar.bz2", ".zip"};

std::string without_digest(const std::string& pin);

/// The package that a conda or pip request or pin is about, in one spelling. A bare URL stands for itself.
std::string package_name(std::string_view request);

/// A channel without its host, which may be a mirror or hold a token.
std::string channel_name(std::string_view channel);

}  // namespace mlbuild
