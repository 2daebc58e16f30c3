#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Finds characters that look like a space in an editor, but that YAML does not take for one.
namespace mlbuild {

struct FalseSpace {
  size_t column = 0;  ///< In bytes, from 0.
  std::string_view name;
};

/// A tab among a line's indentation and list dashes.
std::optional<FalseSpace> find_indenting_tab(std::string_view line);

/// A no-break or other Unicode space that stands where a line's syntax has spaces, and not between words.
std::optional<FalseSpace> find_separating_space(std::string_view line);

/// The name of such a space, if the text of an unquoted scalar has taken one in.
std::optional<std::string_view> find_swallowed_space(std::string_view scalar);

std::string with_ordinary_spaces(std::string_view text);

}  // namespace mlbuild
