#pragma once

#include <string>
#include <string_view>

#include "action/credentials.h"

namespace mlbuild {

/// Replaces secrets in a stream with `***`, even one that arrives in two pieces.
class Redactor {
 public:
  explicit Redactor(const Secrets& secrets);

  /// What can be shown now. An end that may begin a secret is held back.
  std::string feed(std::string_view bytes);
  std::string finish();

  /// Redacts a whole text, apart from the stream.
  std::string apply(std::string_view text) const;

 private:
  /// Moves what is safe to show from `text` to the result.
  std::string take(std::string& text, bool is_end) const;

  Strings secrets_;  ///< Longest first.
  std::string held_;
};

}  // namespace mlbuild
