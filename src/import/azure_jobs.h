#pragma once

#include <list>
#include <optional>
#include <string>

#include "import/azure_environment.h"

namespace mlbuild::import {

/// A command, or a pipeline of further jobs.
struct AzureJob {
  std::string name;
  AzurePart use;              ///< What gives its inputs.
  AzurePart definition;       ///< The job's component; the same as `use` if it has none.
  std::optional<Note> guess;  ///< Why `definition` may not be the registered component.
  const AzureJob* parent = nullptr;
  std::list<AzureJob> children;
  DraftTarget* target = nullptr;               ///< For a command that can be imported.
  std::map<std::string, std::string> outputs;  ///< The target's name for each.

  /// A key as the job sets it, or else as its component does.
  const Yaml& setting(std::string_view key) const;
  const std::string& folder_of(std::string_view key) const;

  /// The names under `inputs` or `outputs`, in either.
  Strings ports(std::string_view key) const;
};

/// What an input comes to, once its bindings are followed through the pipelines around it.
struct AzureInput {
  enum class Kind { Absent, Literal, Data, Missing };
  Kind kind = Kind::Absent;
  Value value;  ///< A literal, or a path or label. If it is missing, the reason.
  Location location;
};

/// Fills `root` with the job in `file`, and declares a target, with its outputs, for each command.
void read_azure_jobs(AzureJob& root, const Yaml& file, const Project& project, Draft& draft);

AzureInput azure_input(const AzureJob& job, const std::string& name);

}  // namespace mlbuild::import
