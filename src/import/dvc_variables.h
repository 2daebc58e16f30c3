#pragma once

#include <memory>
#include <set>
#include <string>

#include "import/project.h"
#include "import/script.h"

namespace mlbuild::import {

/// What `${...}` can name in a dvc.yaml. Copies are cheap, and a stage extends its own.
class DvcVariables {
 public:
  /// Starts with the project's params.yaml, if it has one.
  explicit DvcVariables(const Project& project);

  /// Takes a `vars` list, whose files are from `folder`.
  void load(const Yaml& vars, const std::string& folder);

  /// Sets `item` or `key`.
  void set(const std::string& name, Yaml value);

  /// What a node stands for: the variable, if it is one `${...}` alone, or else itself with texts filled.
  Yaml resolve(const Yaml& node) const;

  /// `text` with its variables pasted in. Faults are reported at `node`.
  std::string fill(std::string_view text, const Yaml& node) const;

  /// A `cmd`, whose variables stay values. A mapping gives `--key value` for each entry.
  Script command(const Yaml& node) const;

 private:
  struct Origin {
    std::shared_ptr<const ValueOrigin> param;
    bool is_same_text = false;  ///< Whether the param gives the text that DVC makes of the node.
  };

  /// By a node's file, as locations call it, and its id.
  using Origins = std::map<std::pair<std::string, size_t>, Origin>;

  const Origin* origin_of(const Yaml& node) const;
  void load_file(const Yaml& entry, const std::string& folder);
  void merge(const Yaml& map);
  Yaml read_file(const std::string& path, const Location& cause);
  void note_origins(const Yaml& group, const std::string& path, const std::string& prefix);
  void add_value(Script& script, const std::string& name, const Yaml& node, const Location& location) const;
  void add_origin(Script& script, const Yaml& node) const;
  void add_options(Script& options, const Yaml& map, const std::string& prefix) const;
  const Yaml& select(const std::string& name, const Yaml& user) const;

  const Project* project_;
  std::map<std::string, std::shared_ptr<const Yaml>> values_;
  std::shared_ptr<Origins> origins_ = std::make_shared<Origins>();
  std::set<std::string> loaded_;  ///< Files, and `file:key` for parts of files.
};

inline bool is_composite(const Yaml& node) {
  return node.is_list() || node.is_map();
}

/// The text that DVC makes of a scalar or of null.
Value dvc_value(const Yaml& node);

}  // namespace mlbuild::import
