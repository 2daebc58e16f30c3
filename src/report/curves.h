#pragma once

#include <cmath>
#include <span>
#include <string>

#include "lineage/rows/curve_rows.h"

namespace mlbuild {

/// The steps that a chart shows, and its width in pixels.
struct CurveWindow {
  size_t width = 0;
  double from = -HUGE_VAL;
  double to = HUGE_VAL;
};

/// The points that fall on one pixel.
struct CurveBucket {
  double step = 0;  ///< Their mean.
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  double mean = 0;
  double count = 0;
};

/// At most `width` buckets, in order of their steps, and one more for the nearest point on each side of the
/// window. Values that are not finite are left out.
std::vector<CurveBucket> bucket_curve(std::span<const CurvePoint> points, const CurveWindow& window);

/// A `Curve` of page/source.js, as JSON text.
std::string curve_json(sqlite::Database& database, RunNumber run, const std::string& name,
                       const CurveWindow& window);

}  // namespace mlbuild
