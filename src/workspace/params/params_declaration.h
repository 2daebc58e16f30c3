#pragma once

#include <map>
#include <string>

#include "workspace/declarations/declaration.h"
#include "workspace/params/optional_keys.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Gives the targets of one package the params that their `params_from` names. It reads each file once.
class ParamsReader {
 public:
  explicit ParamsReader(const Workspace& workspace) : workspace_(workspace), optional_keys_(workspace) {}

  /// `own` has the names in the target's own `params`, which no file may give too. A file's value replaces a
  /// rule's default. Throws a declaration error.
  void add_params(Declaration& declaration, const Strings& own);

 private:
  const ParamsDocument& document_for(const ParamsEntry& entry, const std::string& owner);

  const Workspace& workspace_;
  OptionalKeys optional_keys_;
  std::map<std::string, ParamsDocument> documents_;
  std::map<std::string, Digest> digests_;  ///< Of the bytes that those were parsed from.
};

}  // namespace mlbuild
