#include "backend/cuda_graph.h"

#ifdef MLBUILD_CUDA_GRAPHS
#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/cuda/CUDAGraph.h>
#endif

namespace mlbuild::trainer {

// Only functions of the CUDA libraries may be used here, and no variables: on a CPU those libraries are not
// loaded, and only a function's symbol can stay unbound.

void use_capturable_stream() {
#ifdef MLBUILD_CUDA_GRAPHS
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool());
#endif
}

std::function<void()> capture_graph([[maybe_unused]] const std::function<void()>& work) {
#ifdef MLBUILD_CUDA_GRAPHS
  if (const auto [free, total] = at::accelerator::getMemoryInfo(0); free >= total / 2) {
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin();
    work();
    graph->capture_end();
    return [graph] { graph->replay(); };
  }
#endif
  return {};
}

}  // namespace mlbuild::trainer
