#include "engine/sweep/search.h"

#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <random>
#include <span>

#include "base/units.h"

namespace mlbuild {
namespace {

using Type = Dimension::Type;

constexpr size_t kRandomTrials = 8;
constexpr size_t kCandidates = 24;
constexpr double kGoodFraction = 0.15;
constexpr size_t kMostGood = 25;
constexpr int kDefaultGridPoints = 5;
constexpr int kLargestWholeGrid = 16;

/// The standard fixes mt19937_64's output but not that of its distributions, so those are written here.
class Dice {
 public:
  Dice(uint64_t seed, uint64_t trial) : engine_(seed * 0x9E3779B97F4A7C15 + trial) {}

  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  Point anywhere(size_t dimensions) {
    Point point(dimensions);
    std::ranges::generate(point, [this] { return uniform(); });
    return point;
  }

 private:
  std::mt19937_64 engine_;
};

size_t choice_at(const Dimension& dimension, double position) {
  return std::min(dimension.choices.size() - 1,
                  static_cast<size_t>(position * static_cast<double>(dimension.choices.size())));
}

Value value_at(const Dimension& dimension, double position) {
  if (dimension.type == Type::Choice) {
    return dimension.choices[choice_at(dimension, position)];
  }
  // Each integer gets the stretch that rounds to it, so the two ends are as likely as the rest.
  const double margin = dimension.type == Type::Integer ? 0.5 : 0;
  const double low = dimension.low - margin;
  const double high = dimension.high + margin;
  const double value =
      dimension.logarithmic ? low * std::pow(high / low, position) : std::lerp(low, high, position);
  if (dimension.type == Type::Integer) {
    return Value::of_integer(std::llround(std::clamp(value, dimension.low, dimension.high)));
  }
  // Six digits hide the last bits, in which mathematics libraries differ, so that machines share trials.
  return Value::of_float(
      std::clamp(parse_number(fmt::format("{:.6g}", value)).value_or(value), dimension.low, dimension.high));
}

/// A Parzen estimate: a bump at each point, and one flat part that keeps all of the space possible.
class Density {
 public:
  Density(const std::vector<Dimension>& space, std::span<const Point> points, size_t trials)
      : space_(space), points_(points) {
    const double narrowest = 1.0 / static_cast<double>(std::min<size_t>(trials + 1, 100));
    for (const Point& point : points) {
      widths_.push_back(std::clamp(distance_to_neighbour(point), narrowest, 0.3));
    }
  }

  Point sample(Dice& dice) const {
    const auto bump = static_cast<size_t>(dice.uniform() * static_cast<double>(points_.size() + 1));
    Point point = dice.anywhere(space_.size());
    for (size_t d = 0; bump < points_.size() && d < space_.size(); ++d) {
      if (space_[d].type == Type::Choice) {
        point[d] = dice.uniform() < kKeepChoice ? points_[bump][d] : point[d];
        continue;
      }
      do {
        point[d] = points_[bump][d] + widths_[bump] * dice.normal();
      } while (point[d] < 0 || point[d] > 1);
    }
    return point;
  }

  double at(const Point& point) const {
    double sum = 1;
    for (size_t bump = 0; bump < points_.size(); ++bump) {
      double product = 1;
      for (size_t d = 0; d < space_.size(); ++d) {
        product *= bump_at(space_[d], points_[bump][d], widths_[bump], point[d]);
      }
      sum += product;
    }
    return sum / static_cast<double>(points_.size() + 1);
  }

 private:
  static constexpr double kKeepChoice = 0.7;

  static double bump_at(const Dimension& dimension, double centre, double width, double position) {
    if (dimension.type == Type::Choice) {
      const bool same = choice_at(dimension, centre) == choice_at(dimension, position);
      return (1 - kKeepChoice) + (same ? kKeepChoice * static_cast<double>(dimension.choices.size()) : 0);
    }
    const double scale = width * std::numbers::sqrt2;
    const double inside = (std::erf((1 - centre) / scale) + std::erf(centre / scale)) / 2;
    return std::exp(-std::pow((position - centre) / scale, 2)) * std::numbers::inv_sqrtpi / scale / inside;
  }

  /// The root mean square over the dimensions, so that bumps are narrow where trials are dense.
  double distance_to_neighbour(const Point& point) const {
    double nearest = 1;
    for (const Point& other : points_) {
      double sum = 0;
      for (size_t d = 0; d < space_.size(); ++d) {
        sum += space_[d].type == Type::Choice ? 0 : std::pow(point[d] - other[d], 2);
      }
      nearest =
          &other == &point ? nearest : std::min(nearest, std::sqrt(sum / static_cast<double>(space_.size())));
    }
    return nearest;
  }

  const std::vector<Dimension>& space_;
  std::span<const Point> points_;
  std::vector<double> widths_;
};

/// The tree-structured Parzen estimator: draws near the good trials, ordered by how much likelier they
/// are among the good than among the rest.
std::vector<Point> promising_points(const std::vector<Dimension>& space, std::span<const Point> ranked,
                                    Dice& dice) {
  constexpr size_t kMostCompared = 500;
  const size_t good_count =
      std::min(kMostGood, static_cast<size_t>(std::ceil(kGoodFraction * static_cast<double>(ranked.size()))));
  const Density good(space, ranked.first(good_count), ranked.size());
  const Density rest(space, ranked.subspan(good_count, std::min(kMostCompared, ranked.size() - good_count)),
                     ranked.size());
  std::vector<std::pair<double, Point>> scored;
  while (scored.size() < kCandidates) {
    Point point = good.sample(dice);
    scored.emplace_back(rest.at(point) / good.at(point), point);
  }
  std::ranges::sort(scored);
  return transformed(scored, &std::pair<double, Point>::second);
}

std::vector<double> grid_line(const Dimension& dimension) {
  const double integers = dimension.high - dimension.low + 1;
  const bool takes_all =
      dimension.type == Type::Integer && dimension.points == 0 && integers <= kLargestWholeGrid;
  const bool is_choice = dimension.type == Type::Choice;
  const int count = is_choice   ? static_cast<int>(dimension.choices.size())
                    : takes_all ? static_cast<int>(integers)
                                : (dimension.points != 0 ? dimension.points : kDefaultGridPoints);
  std::vector<double> line;
  for (int i = 0; i < count; ++i) {
    if (takes_all && dimension.logarithmic) {
      line.push_back(std::log((dimension.low + i) / (dimension.low - 0.5)) /
                     std::log((dimension.high + 0.5) / (dimension.low - 0.5)));
    } else {
      line.push_back(is_choice || takes_all ? (i + 0.5) / count : i / (count - 1.0));
    }
  }
  return line;
}

}  // namespace

std::vector<Named<Value>> Search::params_at(const Point& point) const {
  std::vector<Named<Value>> params;
  params.reserve(point.size());
  for (size_t d = 0; d < point.size(); ++d) {
    params.push_back({plan_.space[d].name, value_at(plan_.space[d], point[d]), {}});
  }
  return params;
}

bool Search::is_new(const Point& point) {
  std::string text;
  for (const Named<Value>& param : params_at(point)) {
    text += param.value.json() + "\n";
  }
  return proposed_.insert(text).second;
}

std::optional<Point> Search::next_on_grid() {
  while (true) {
    uint64_t rest = grid_position_++;
    Point point(plan_.space.size());
    for (size_t d = point.size(); d-- > 0;) {
      const std::vector<double> line = grid_line(plan_.space[d]);
      point[d] = line[rest % line.size()];
      rest /= line.size();
    }
    if (rest > 0) {
      return std::nullopt;
    }
    if (is_new(point)) {
      return point;
    }
  }
}

std::optional<Point> Search::propose(const std::vector<Point>& ranked) {
  if (plan_.method == SweepPlan::Method::Grid) {
    return next_on_grid();
  }
  Dice dice(plan_.seed, proposed_.size());
  if (plan_.method == SweepPlan::Method::Tpe && ranked.size() >= kRandomTrials) {
    for (const Point& point : promising_points(plan_.space, ranked, dice)) {
      if (is_new(point)) {
        return point;
      }
    }
  }
  // So many repeats in a row mean that a small space is used up.
  constexpr int kMostRepeats = 10'000;
  for (int repeat = 0; repeat < kMostRepeats; ++repeat) {
    if (Point point = dice.anywhere(plan_.space.size()); is_new(point)) {
      return point;
    }
  }
  return std::nullopt;
}

}  // namespace mlbuild
