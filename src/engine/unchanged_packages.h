#pragma once

#include "cache/hit_record.h"
#include "engine/inputs/read_checker.h"

namespace mlbuild {

/// The report of a hit that was not looked up. Its `target` is null.
TargetReport report_of(const RememberedHit& hit);

/// Spares a large build the reading of the packages, or labels, in which all would be a hit again.
///
/// Each hit is remembered with its recorded reads, whatever kind of target it is of. If they have the same
/// answers, so has the lookup. Any other package is read, and its targets are looked up one by one.
class UnchangedPackages {
 public:
  /// Smaller builds are not worth remembering.
  static constexpr size_t kFewestTargets = 200;

  UnchangedPackages(const BuildContext& context, PackageSet& packages);

  /// The part of the request that is not unchanged.
  std::vector<Pattern> narrow(const std::vector<Pattern>& request, const ReadChecker& checker);

  /// The hits of the rest, but for those that the narrowed request's graph has too. They last as long as
  /// this.
  std::vector<const RememberedHit*> left_out(const Graph& graph) const;

  /// After the build of that graph.
  void remember(const Graph& graph, const std::vector<const TargetReport*>& reports) const;

 private:
  Digest circumstances() const;

  const BuildContext& context_;
  PackageSet& packages_;

  std::string file_;
  HitRecord& record_;
  std::vector<Pattern> changed_;
  std::vector<uint32_t> unchanged_;  ///< The hits that the other patterns ask for.
};

}  // namespace mlbuild
