#pragma once

#include <re2/re2.h>

#include <optional>
#include <string>
#include <vector>

#include "step/params.h"

namespace mlbuild::trainer {

/// Finds each image's class in its path: by the param label_pattern, or else by its folder.
class ImageLabeller {
 public:
  explicit ImageLabeller(const Params& params);

  /// A label for each of the sorted `names`. Throws if one has none, if the folders may not be the classes,
  /// or if a class has only `broken` images.
  std::vector<std::string> labels(const std::vector<std::string>& names,
                                  const std::vector<std::string>& broken) const;

 private:
  /// Empty if the image has no label. `root` is the folder that holds the class folders.
  std::string label_of(const std::string& name, const std::string& root) const;

  std::optional<RE2> pattern_;
  std::optional<bool> match_case_;
};

}  // namespace mlbuild::trainer
