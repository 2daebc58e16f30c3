#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/digest.h"
#include "base/error.h"
#include "base/lazy.h"
#include "base/text.h"

namespace mlbuild {

/// What one loose request was resolved to.
using Pin = std::map<std::string, Strings>;

/// mlbuild.lock: pins by section and name, in a form that suits git. Safe for threads and processes.
class Lockfile {
 public:
  enum class Mode {
    Extend,  ///< Pin what has no pin, or whose request has changed.
    Locked,  ///< Fail instead.
    Look,    ///< For a dry run: throw UnknownInDryRun instead.
    Update,  ///< Pin everything anew.
  };

  /// Writers take turns through the file `guard`.
  Lockfile(std::string path, std::string guard) : path_(std::move(path)), guard_(std::move(guard)) {}

  Mode mode = Mode::Extend;

  /// From now on the pins in `text` stand, whatever becomes of the file, and `put` leaves a pin in the file
  /// alone if it has changed since. Call it before any other thread has this object.
  void freeze(std::string text);

  /// A frozen pin gives way only to one that has the `asks` which it lacks, as another build may have made.
  std::optional<Pin> find(const std::string& section, const std::string& name,
                          const Strings& asks = {}) const;
  /// Throws unless the mode allows a new pin for it.
  void require_open(const std::string& name) const;
  void put(const std::string& section, const std::string& name, const Pin& pin) const;
  /// An entry `NAME on MACHINE` goes by its name.
  void keep_only(const std::string& section, const Strings& names) const;

 private:
  using Sections = std::map<std::string, std::map<std::string, Pin>>;

  Sections parse(std::string bytes) const;
  std::shared_ptr<const Sections> read() const;
  void change(const std::function<void(Sections&)>& edit) const;

  std::string path_;
  std::string guard_;

  /// The last text that was parsed. With a bucket's objects in it, it may be long.
  mutable std::mutex mutex_;
  mutable Digest text_;
  mutable std::shared_ptr<const Sections> parsed_;

  std::optional<Lazy<Sections>> frozen_;
  mutable Sections own_;  ///< What was put since `freeze`.
};

}  // namespace mlbuild
