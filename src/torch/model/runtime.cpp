#include "model/runtime.h"

#include <dlfcn.h>
#include <malloc.h>

#include <limits>

#include "data/split.h"
#include "graph/passes.h"
#include "model/built_in.h"
#include "model/weights.h"
#include "step/context.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

/// A trainer that pip installed is told where PyTorch is. Nothing calls the CUDA library by name: loading it
/// registers its kernels.
void load_libtorch_of_pytorch() {
  const std::optional<std::string> folder = variable("MLBUILD_LIBTORCH");
  if (!folder) {
    return;
  }
  std::vector<std::string> names{"libtorch_global_deps.so", "libtorch_cpu.so"};
  if (given_gpu()) {
    names.emplace_back("libtorch_cuda.so");
  }
  for (const std::string& name : names) {
    if (::dlopen((fs::path(*folder) / name).c_str(), RTLD_LAZY | RTLD_GLOBAL) == nullptr) {
      throw Error("cannot load libtorch: {}", ::dlerror());
    }
  }
}

}  // namespace

std::shared_ptr<const ExportedNetwork> load_exported(const fs::path& path) {
  try {
    ExportedNetwork network = read_archive(MappedFile(path).bytes());
    optimize(network);
    return std::make_shared<const ExportedNetwork>(std::move(network));
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", display_name(path), error.what());
  }
}

std::unique_ptr<Network> create_network(Architecture architecture, const Compute& compute,
                                        std::optional<uint64_t> seed) {
  if (architecture.exported && seed == 0) {
    seed.reset();
  } else if (!architecture.exported && architecture.model != "module") {
    ExportedNetwork graphs = built_in_network(architecture);
    optimize(graphs);
    architecture.exported = std::make_shared<const ExportedNetwork>(std::move(graphs));
  }
#ifdef __GLIBC__
  // Each batch frees large blocks and asks for them again. Keeping them spares the page faults.
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
#endif
  load_libtorch_of_pytorch();
  void* library = ::dlopen((runtime_folder() / "libmlbuild-torch.so").c_str(), RTLD_LAZY);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, "mlbuild_create_network");
  if (entry == nullptr) {
    throw Error("cannot load libtorch: {}", ::dlerror());
  }
  std::unique_ptr<Network> network;
  reinterpret_cast<decltype(&mlbuild_create_network)>(entry)(architecture, compute, seed, network);
  return network;
}

Compute step_compute(const Params& params) {
  return {.threads = given_cpus(),
          .cuda = given_gpu(),
          .deterministic = params.find<bool>("deterministic").value_or(true),
          .bf16 = params.find<std::string>("precision") == "bf16"};
}

std::unique_ptr<Network> create_backbone(const std::string& model, const Shape& image_shape,
                                         const Compute& compute) {
  Architecture architecture;
  architecture.model = model;
  architecture.input_shape = image_shape;
  return create_network(architecture, compute);
}

Predictor::Predictor(const Model& model, const Compute& compute)
    : network_(create_network(model.architecture, compute)) {
  assign_all(*network_, model.weights, "input model");
  if (!model.schema.backbone.empty()) {
    backbone_ = create_backbone(model.schema.backbone, model.schema.preprocessing.shape, compute);
    assign_all(*backbone_, model.backbone_weights, "input model");
  }
}

Array Predictor::outputs(const Array& inputs) {
  const Rows rows = all_rows(inputs.rows());
  const bool needs_features = backbone_ && inputs.type == ElementType::kU8;
  return network_->outputs(needs_features ? backbone_->outputs(inputs, rows) : inputs, rows);
}

}  // namespace mlbuild::trainer
