#include "graph/target.h"

namespace mlbuild {

std::vector<TargetId> Target::dependencies() const {
  std::vector<TargetId> all;
  for (const Input& input : inputs) {
    all.insert(all.end(), input.producers.begin(), input.producers.end());
  }
  sort_unique(all);
  return all;
}

}  // namespace mlbuild
