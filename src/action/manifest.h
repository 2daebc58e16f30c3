#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "action/content.h"
#include "base/digest.h"

namespace mlbuild {

/// The digest of a Manifest: equal keys mean that the steps would see the same.
struct ActionKey {
  Digest digest;

  auto operator<=>(const ActionKey&) const = default;
  static auto fields(auto& self) { return std::tie(self.digest); }
};

/// All that a step can see, as labelled lines of text. The same lines give the key and the reasons.
class Manifest {
 public:
  struct Field {
    std::string kind;
    std::string name;
    std::string value;
  };

  Manifest() = default;
  explicit Manifest(std::string text) : text_(std::move(text)) {}

  void add(std::string_view kind, std::string_view name, std::string_view value);
  void add(std::string_view kind, std::string_view name, const Content& content);

  ActionKey key() const { return {Digest::of(text_)}; }
  const std::string& text() const { return text_; }
  std::vector<Field> parse() const;

  /// The content that a field's value stands for, without its size; of kind None if it is other text.
  static Content content_in(std::string_view value);

 private:
  void append_escaped(std::string_view piece, char end);

  std::string text_;
};

}  // namespace mlbuild
