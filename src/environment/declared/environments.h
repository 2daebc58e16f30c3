#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "environment/declared/packages.h"
#include "environment/declared/recipe_files.h"
#include "store/store.h"
#include "workspace/frozen_reads.h"
#include "workspace/settings/lockfile.h"

namespace mlbuild {

/// The declared environments of one build. Thread-safe, and safe beside other builds and against a kill.
class Environments {
 public:
  struct Site {
    std::shared_ptr<const Lockfile> pins;  ///< Null where everything comes pinned.
    PathFinder on_disk;
    std::string top;
    std::optional<Strings> own_image;  ///< In a pod, which runs in its step's image: that image's variables.
    std::shared_ptr<FrozenReads> frozen;
  };

  Environments(Store& store, Site site, ImageRunner run_in_image)
      : store_(store), site_(std::move(site)), run_in_image_(std::move(run_in_image)) {}

  /// Called before an environment is solved, built or installed, which may take minutes.
  std::function<void()> before_work;

  /// Throws the faults of its files. What they say now stands for the whole build.
  void check(const std::vector<EnvironmentPart>& parts) { frozen(parts); }

  /// From the lock file. What it lacks is solved, which installs it, and is added to it.
  std::shared_ptr<const PinnedEnvironment> pin(const std::vector<EnvironmentPart>& parts);

  /// Installs it, unless the store has it.
  InstalledEnvironment provide(const PinnedEnvironment& environment);

  bool is_installed(const PinnedEnvironment& environment) const;
  /// The prefix in which its packages are installed; empty if they are not.
  std::string find_packages(const Pins& pins) const;
  /// Whether this build solved or installed it.
  bool was_made(const PinnedEnvironment& environment);

 private:
  struct Frozen {
    Recipe recipe;
    Content context;  ///< Of a Dockerfile.

    static auto fields(auto& self) { return std::tie(self.recipe, self.context); }
  };

  const Frozen& frozen(const std::vector<EnvironmentPart>& parts);
  PinnedEnvironment resolve(const std::vector<EnvironmentPart>& parts);
  std::string pin_built_image(const Recipe& recipe, const Content& context);
  std::string install_packages(const Recipe& recipe, const InstalledEnvironment& image,
                               const std::function<Pins(const PackageInstaller&)>& install);
  void announce(const Recipe& recipe, std::string_view doing);

  Store& store_;
  Site site_;
  ImageRunner run_in_image_;
  std::mutex mutex_;
  std::map<std::string, std::shared_future<std::shared_ptr<const PinnedEnvironment>>> pinned_;
  std::map<std::string, Frozen> frozen_;
  Strings made_;
};

}  // namespace mlbuild
