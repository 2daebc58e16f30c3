#pragma once

#include <span>

#include "engine/inputs/input_reader.h"

namespace mlbuild {

constexpr std::string_view kCudaTrainerHint =
    "install a PyTorch for CUDA or, with the launcher, set MLBUILD_CUDA to 12 or 13";

/// Turns a target into an action: writes down all that its step can see. Thread-safe.
class ActionFactory {
 public:
  ActionFactory(const BuildContext& context, InputSources& inputs) : context_(context), inputs_(inputs) {}

  /// Throws if the platform cannot give the target what it asks for.
  void check(const Target& target, Platform& platform);

  /// `built` has a report for each of the graph's targets, and those of its dependencies are usable. What is
  /// read is added to `reads`.
  Job describe(const Target& target, Platform& platform, std::span<const TargetReport> built,
               RecordedReads& reads);

  /// Adds what a job needs only if it runs.
  void prepare_to_run(Job& job, const Target& target, Platform& platform);

  InputSources& inputs() { return inputs_; }

  std::shared_ptr<const PinnedEnvironment> environment_of(const Target& target, RecordedReads& reads) {
    return InputReader(inputs_, reads).environment(target.environment_parts);
  }

  /// Fills in what a job takes from its caller and its platform, which is `pass_env` and the trainer, and
  /// then its key.
  void bind(Job& job, Platform& platform, RecordedReads& reads);

 private:
  void add_excerpt(Job& job, const std::string& path, const std::string& text);
  void add_input(Job& job, const Input& input, std::span<const TargetReport> built, InputReader& reader);

  const BuildContext& context_;
  InputSources& inputs_;
  Lazy<Secrets> credentials_{[this] { return credential_variables(context_.workspace.variables.all()); }};
};

}  // namespace mlbuild
