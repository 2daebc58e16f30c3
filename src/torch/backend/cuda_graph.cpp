#include "backend/cuda_graph.h"

#ifdef MLBUILD_CUDA_GRAPHS
#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAFunctions.h>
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
  if (const auto [free, total] = at::accelerator::getMemoryInfo(0); free < total / 2) {
    return {};
  }
  static const at::cuda::MempoolId_t pool = at::cuda::graph_pool_handle();
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  // libtorch warns of a graph without kernels.
  struct : c10::WarningHandler {
    void process(const c10::Warning& /*warning*/) override {}
  } silence;
  const c10::WarningUtils::WarningHandlerGuard silenced(&silence);
  bool is_whole = true;
  graph->capture_begin(pool);
  // libtorch then throws rather than wait for the GPU, which would break the capture.
  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_ERROR);
  try {
    work();
  } catch (const std::exception&) {
    is_whole = false;
  }
  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_DISABLED);
  try {
    graph->capture_end();
  } catch (const c10::Error&) {
    // A library such as cuSOLVER waited anyway. The allocator keeps a pointer to the broken graph, and the
    // random generator stays in capture mode until a capture ends.
    [[maybe_unused]] static const auto* const broken = new auto(graph);
    at::cuda::CUDAGraph other;
    other.capture_begin();
    other.capture_end();
    return {};
  }
  if (is_whole) {
    return [graph] { graph->replay(); };
  }
#endif
  return {};
}

}  // namespace mlbuild::trainer
