#pragma once

#include <map>
#include <string>

#include "workspace/declarations/declaration.h"
#include "workspace/params/optional_keys.h"
#include "workspace/toml_file.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// Gives the targets of one package the params that their `params_from` names. It reads each file once.
class ParamsReader {
 public:
  explicit ParamsReader(const Workspace& workspace) : workspace_(workspace) {}

  /// `own` is the target's own `params`, or null; no file may give those too. A file's value replaces a
  /// rule's default. Throws a declaration error.
  void add_params(Declaration& declaration, const toml::table* own);

 private:
  struct Parsed {
    ParamsDocument document;
    RecordedReads reads;
  };

  const Parsed& document_for(const ParamsEntry& entry, const std::string& owner);

  const Workspace& workspace_;
  ScriptTexts scripts_;
  std::map<std::string, Parsed> documents_;
};

}  // namespace mlbuild
