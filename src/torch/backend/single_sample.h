#pragma once

#include "backend/interpreter.h"

// A server mostly evaluates one sample at a time, and libtorch's kernels for a CPU share that badly between
// threads. These give each thread a part of the result, and leave the products to its BLAS.
namespace mlbuild::trainer {

/// Replaces an operator's arguments by its result, or returns false and leaves them to libtorch.
using Shortcut = bool (*)(Values& stack);

/// Null for most operators.
Shortcut single_sample_shortcut(const std::string& target);

}  // namespace mlbuild::trainer
