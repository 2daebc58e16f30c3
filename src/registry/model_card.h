#pragma once

#include "registry/registry.h"

namespace mlbuild {

/// Markdown, with Hugging Face's front matter.
std::string model_card(const Registry::Found& found, const ProvenanceBundle& bundle);

}  // namespace mlbuild
