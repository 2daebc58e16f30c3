#include "model/checkpoint.h"

#include <nlohmann/json.hpp>

#include "data/safetensors.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr const char* kFileName = "checkpoint.safetensors";
constexpr const char* kWeightsPrefix = "weights.";
constexpr const char* kOptimizerPrefix = "optimizer.";

}  // namespace

void write_checkpoint(const fs::path& folder, const Checkpoint& checkpoint) {
  TensorFile contents;
  contents.arrays = with_prefix(checkpoint.weights, kWeightsPrefix);
  contents.arrays.merge(with_prefix(checkpoint.optimizer, kOptimizerPrefix));
  contents.metadata = {{"recipe", checkpoint.recipe}, {"history", nlohmann::json(checkpoint.history).dump()}};

  fs::create_directories(folder);
  OutputFile file(folder / kFileName);
  write_safetensors(file, contents);
  file.sync();
  file.commit();
}

std::optional<Checkpoint> read_checkpoint(const fs::path& folder) {
  if (!fs::exists(folder / kFileName)) {
    return std::nullopt;
  }
  try {
    const TensorFile contents = read_safetensors(folder / kFileName);
    return Checkpoint{contents.metadata.at("recipe"),
                      nlohmann::json::parse(contents.metadata.at("history")).get<std::vector<Metrics>>(),
                      under_prefix(contents.arrays, kWeightsPrefix),
                      under_prefix(contents.arrays, kOptimizerPrefix)};
  } catch (const std::exception& error) {
    log_line(fmt::format("starting over, because the checkpoint is damaged: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace mlbuild::trainer
