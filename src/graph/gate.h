#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlbuild {

/// A condition on a metric, such as ">= 0.84" or "> 0, < 1".
class Gate {
 public:
  static std::optional<Gate> parse(std::string_view text);

  /// NaN passes no gate.
  bool passes(double value) const;
  const std::string& text() const { return text_; }

 private:
  struct Bound {
    bool below;
    bool equal;
    bool above;
    double limit;
  };

  std::string text_;
  std::vector<Bound> bounds_;
};

}  // namespace mlbuild
