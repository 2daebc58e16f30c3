#include "backend/layers.h"

#include <dlfcn.h>
#include <mlbuild/network.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

/// Throws unless the path is a shared library, as torch_module makes. The error says what it is instead.
void require_compiled_module(const std::filesystem::path& path) {
  std::array<char, 4> bytes{};
  std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
  const std::string_view start(bytes.data(), bytes.size());
  if (start == "\177ELF") {
    return;
  }
  const auto refuse = [&](std::string_view kind, std::string_view advice) {
    return Error(
        "the module {} is {}, and the trainer takes only what python_network or torch_module made; {}",
        path.filename().string(), kind, advice);
  };
  constexpr std::string_view kUsePython =
      "list the network's Python file in the srcs of a python_network target, and give that target's label";
  const std::filesystem::path extension = path.extension();
  if (!std::filesystem::exists(path)) {
    throw Error("the module {} is missing", path.filename().string());
  }
  if (extension == ".py" || extension == ".ipynb") {
    throw refuse("Python", kUsePython);
  }
  // TorchScript and torch.save write a zip archive; the latter's older format is a pickle.
  if (start == "PK\3\4" || start.starts_with("\x80\x02")) {
    throw refuse("TorchScript or another file that PyTorch saved", kUsePython);
  }
  if (extension == ".safetensors" || std::filesystem::exists(path / "model.safetensors")) {
    throw refuse("a set of weights", "give it as the input weights");
  }
  throw refuse(std::filesystem::is_directory(path) ? "a folder" : "not compiled",
               "list the sources in the srcs of a torch_module target, and give that target's label");
}

nn::AnyModule load_user_network(const Architecture& architecture) {
  require_compiled_module(architecture.module_path);
  // The library is never closed: the network's code lives in it.
  void* library = ::dlopen(architecture.module_path.c_str(), RTLD_NOW);
  if (library == nullptr) {
    throw Error("cannot load the network; it must come from torch_module, with this libtorch: {}",
                ::dlerror());
  }
  using Factory = void (*)(const NetworkOptions&, nn::AnyModule&);
  const auto factory = reinterpret_cast<Factory>(::dlsym(library, "mlbuild_network_v1"));
  if (factory == nullptr) {
    throw Error("the module names no network; add MLBUILD_NETWORK(YourClass) to one of its sources");
  }
  nn::AnyModule network;
  factory({architecture.input_shape, architecture.outputs, architecture.hidden, architecture.dropout},
          network);
  return network;
}

class ModuleLayers : public Layers {
 public:
  ModuleLayers(const Architecture& architecture, at::Device device)
      : module_(load_user_network(architecture)) {
    module_.ptr()->to(device);
  }

  Tensor forward(const Tensor& batch) override { return module_.forward(Tensor(batch)); }

  void set_training(bool training) override { module_.ptr()->train(training); }

  std::vector<Tensor> parameters() const override {
    std::vector<Tensor> trained;
    for (const Tensor& parameter : module_.ptr()->parameters()) {
      // A layer that is registered twice is still updated once.
      const bool seen =
          std::ranges::any_of(trained, [&](const Tensor& other) { return other.is_same(parameter); });
      if (parameter.requires_grad() && !seen) {
        trained.push_back(parameter);
      }
    }
    return trained;
  }

  std::map<std::string, Tensor> state() const override {
    std::map<std::string, Tensor> tensors;
    for (const auto& group : {module_.ptr()->named_parameters(), module_.ptr()->named_buffers()}) {
      for (const auto& item : group) {
        tensors[item.key()] = item.value();
      }
    }
    return tensors;
  }

 private:
  nn::AnyModule module_;
};

}  // namespace

std::unique_ptr<Layers> make_module_layers(const Architecture& architecture, at::Device device) {
  return std::make_unique<ModuleLayers>(architecture, device);
}

}  // namespace mlbuild::trainer
