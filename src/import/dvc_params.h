#pragma once

#include <map>
#include <string>

#include "import/dvc_stages.h"

namespace mlbuild::import {

/// Turns the keys that stages list or paste into their commands into `params_from`.
class DvcParamsConverter {
 public:
  DvcParamsConverter(const Project& project, Draft& draft) : project_(project), draft_(draft) {}

  /// Fills the target's `params_from` and `file_params`. Says whether it could; if not, the file must be a
  /// plain dependency.
  bool add(const DvcParams& params, DraftTarget& target);

 private:
  const Strings& names_in(const DvcPath& file);

  const Project& project_;
  Draft& draft_;
  std::map<std::string, Strings> names_;  ///< The dotted names of each file's values.
};

}  // namespace mlbuild::import
