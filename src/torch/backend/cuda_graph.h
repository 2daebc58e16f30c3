#pragma once

#include <functional>

// CUDA graphs. Launching a small network's kernels one by one takes longer than the GPU needs to run them.
namespace mlbuild::trainer {

/// Makes a stream that can be captured the current one. Call it before any other work on the GPU.
void use_capturable_stream();

/// Records the kernels that `work` launches, without running them, and returns a function that runs them
/// again on the same tensors. `work` must have run once already, so that cuDNN and cuBLAS are set up.
///
/// The function is empty if `work` waits for a value from the GPU, if the trainer was built without CUDA's
/// headers, or if over half of the GPU's memory is taken: a graph keeps its own copy of all that `work`
/// allocates. A later graph reuses that memory, so call this only for the first, or to replace one that
/// lives.
std::function<void()> capture_graph(const std::function<void()>& work);

}  // namespace mlbuild::trainer
