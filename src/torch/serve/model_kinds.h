#pragma once

#include "serve/served_model.h"

namespace mlbuild::trainer {

/// Each has run once when it is returned, so that no request waits for libtorch to set itself up.
std::unique_ptr<ServedModel> serve_trained_model(const Model& model, const Compute& compute);
std::unique_ptr<ServedModel> serve_exported_program(const fs::path& path, const Compute& compute);

void require_sample_count(int64_t count, int64_t most);

}  // namespace mlbuild::trainer
