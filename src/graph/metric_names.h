#pragma once

#include <optional>
#include <string>

#include "graph/target.h"

namespace mlbuild {

/// Whether a lower value of the metric is better, if its name says so. The last word that is not a qualifier
/// decides, unless another word may turn it round, as in neg_log_loss or accuracy_loss.
std::optional<bool> is_lower_better(const std::string& metric);

/// "mean(accuracy)", which names the mean of a metric over the members of a matrix.
std::string mean_name(const std::string& metric);

/// The metric whose mean has this name; nothing if it names no mean.
std::optional<std::string> averaged_metric(const std::string& name);

/// Whether a target is a member of a matrix, and has a gate on such a mean.
bool has_gate_on_mean(const Target& target);

}  // namespace mlbuild
