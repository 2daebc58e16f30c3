#pragma once

#include "lineage/lineage.h"

// A metric's history as a curve.
namespace mlbuild {

struct CurvePoint {
  double step = 0;  ///< For a metric without steps, the value's position, from 1.
  double value = 0;
};

/// Stores a long history in the form that `read_curve` is quick with. It does nothing for a short one.
void write_curves(sqlite::Database& database, RunNumber run, const MetricHistory& history);

/// The metrics that the run reported more than once.
Strings curve_names(sqlite::Database& database, RunNumber run);

/// In the order of reporting.
std::vector<CurvePoint> read_curve(sqlite::Database& database, RunNumber run, const std::string& name);

/// For some of the metric's steps, the seconds from the run's start until they were seen, in order.
std::vector<CurvePoint> read_step_times(sqlite::Database& database, RunNumber run, const std::string& name);

}  // namespace mlbuild
