#pragma once

#include "lineage/packages.h"
#include "registry/provenance_bundle.h"

// What went into a model, for its bill of materials and its card.
namespace mlbuild {

struct Material {
  enum class Kind { Data, Weights, Code };

  Kind kind = Kind::Data;
  std::string name;
  std::string version;  ///< Of tracked data.
  Content content;      ///< None for tracked data of which a step read only some files.
  std::string license;  ///< Both are empty if unknown.
  std::string origin;
};

/// By the name of the input, and the file's ending.
Material::Kind kind_of(const UsedInput& input);

/// The downloads, the registered versions, and all that the runs read which no run made.
std::vector<Material> materials_of(const ProvenanceBundle& bundle);
std::vector<Attribution> attributions_used(const ProvenanceBundle& bundle,
                                           const std::vector<Attribution>& all);

std::set<UsedPackage> packages_of(const ProvenanceBundle& bundle);

/// Declared and logged, as JSON text.
std::map<std::string, std::string> params_of(const RunRecord& record);

/// How long a run took, and on what.
std::vector<Fact> compute_of(const RunRecord& record);

}  // namespace mlbuild
