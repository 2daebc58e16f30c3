#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv.h"

// Comparing text. Bytes that are not UTF-8, as a file's name may have, are left as they are.
namespace mlbuild::trainer {

using formats::trim;

template <typename List, typename Item>
bool contains(const List& list, const Item& item) {
  return std::ranges::find(list, item) != list.end();
}

bool is_utf8(std::string_view bytes);
bool is_one_character(std::string_view text);

/// Trimmed, with typographic and full-width characters as typed, and each run of white space as one space.
std::string plain_form(std::string_view text);

/// Unicode's NFC. Its compatibility forms are not used, as they would read 10² as 102.
std::string compose(std::string_view text);

/// Letter by letter, so that "Maße" stays apart from "Masse".
std::string lower_case(std::string_view text);

/// The plain form, composed and in lower case.
std::string fold(std::string_view text);

/// As `fold`, for the letters of Latin-1 only. Prepared data and models store text in this form.
std::string fold_latin1(std::string_view text);

/// What tells column names apart, and orders them: "Trip Miles" and "trip_miles" are one name.
std::string name_key(std::string_view name);

/// The name with the same key or, failing that, one that differs only by case or composition outside Latin-1.
std::optional<size_t> find_name(const std::vector<std::string>& names, std::string_view name);

}  // namespace mlbuild::trainer
