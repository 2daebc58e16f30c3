#pragma once

#include <nlohmann/json_fwd.hpp>

#include "workspace/settings/settings.h"

namespace mlbuild {

/// The user's kubectl, in an executor's context and namespace. Errors start with `doing`.
struct Kubectl {
  const ExecutorSettings& settings;

  Strings words(const Strings& arguments) const;

  /// An interrupt does not cut it short, so that nothing is left half made.
  std::string run(const Strings& arguments, const std::string& doing, const std::string& input = {}) const;

  /// The items that `kubectl get` lists.
  nlohmann::json list(Strings arguments, const std::string& doing) const;
};

/// The string at a JSON pointer; empty if there is none.
std::string text_at(const nlohmann::json& object, const char* pointer);

/// The list at a JSON pointer; empty if there is none.
nlohmann::json list_at(const nlohmann::json& object, const char* pointer);

/// The reason and message of an event, a condition or a container's state.
std::string cause_in(const nlohmann::json& object);

}  // namespace mlbuild
