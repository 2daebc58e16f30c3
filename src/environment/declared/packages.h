#pragma once

#include <functional>
#include <string>

#include "action/recipe.h"
#include "environment/declared/installed_environment.h"
#include "os/process/program.h"

namespace mlbuild {

/// Runs a program inside an image, with the network and with `folder` writable.
using ImageRunner = std::function<Completion(const InstalledEnvironment& image, const std::string& folder,
                                             const Recipe& recipe, const Strings& words)>;

/// Installs conda's and pip's packages in `folder`/env.
class PackageInstaller {
 public:
  PackageInstaller(const Recipe& recipe, std::string folder, const InstalledEnvironment& image,
                   const ImageRunner& run_in_image)
      : recipe_(recipe),
        folder_(std::move(folder)),
        prefix_(prefix_in(folder_)),
        image_(image),
        run_in_image_(run_in_image) {}

  static std::string prefix_in(const std::string& folder) { return folder + "/env"; }

  /// Installs what the recipe asks for, and says what that came to. Where they still suit, the packages that
  /// it names keep the versions of `earlier`.
  Pins solve(const Pins& earlier) const;

  /// Installs just these.
  void restore(const Pins& pins) const;

 private:
  Strings install_conda(const Strings& requests, const Strings& more_channels) const;
  std::string make_venv(const std::string& version) const;
  bool uses_uv() const;
  Strings install_pip(const Strings& requests, const Strings& constraints, bool with_dependencies,
                      bool in_conda) const;
  void run(const Strings& words, const std::string& doing, bool in_image,
           const Strings& variables = {}) const;

  const Recipe& recipe_;
  std::string folder_;
  std::string prefix_;
  const InstalledEnvironment& image_;
  const ImageRunner& run_in_image_;
};

}  // namespace mlbuild
