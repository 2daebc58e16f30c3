#include "backend/cuda_graph.h"

#ifdef MLBUILD_CUDA_GRAPHS
#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/cuda/CUDAGraph.h>
#endif

namespace mlbuild::trainer {

#ifdef MLBUILD_CUDA_GRAPHS

// Only functions of the CUDA libraries may be used here, and no variables: on a CPU those libraries are not
// loaded, and only a function's symbol can stay unbound.

void use_capturable_stream() {
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool());
}

std::function<void()> capture_graph(const std::function<void()>& work) {
  if (const auto [free, total] = at::accelerator::getMemoryInfo(0); free < total / 2) {
    return {};
  }
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  graph->capture_begin();
  work();
  graph->capture_end();
  return [graph] { graph->replay(); };
}

#else

void use_capturable_stream() {}

std::function<void()> capture_graph(const std::function<void()>& /*work*/) {
  return {};
}

#endif

}  // namespace mlbuild::trainer
