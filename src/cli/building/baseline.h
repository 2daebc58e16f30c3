#pragma once

#include <map>
#include <string>

#include "engine/engine.h"

namespace mlbuild::cli {

/// The metrics that a build at another git revision would find in the cache.
struct RevisionMetrics {
  std::string revision;  ///< As the user typed it.
  std::string commit;
  std::map<std::string, Metrics> by_label;

  /// Throws a usage error unless the revision names a commit. It looks nothing up yet.
  static RevisionMetrics of(const Workspace& workspace, const std::string& revision);

  /// Looks up the revision's targets that have the labels of `graph`, with a dry run. `options` are those of
  /// today's build. If the revision cannot be read, that is a notice, and there are no results.
  void look_up(const Workspace& workspace, const Graph& graph, BuildOptions options, Spawner& spawner,
               BuildDisplay& display);

  /// Null if there is no stored result.
  const Metrics* find(const std::string& label) const;

  /// A metric's value for people, or why there is none.
  std::string value_text(const std::string& label, const std::string& metric) const;
};

}  // namespace mlbuild::cli
