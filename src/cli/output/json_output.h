#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace mlbuild::cli {

using Json = nlohmann::json;

/// Writes one document to standard output. Bytes that are not UTF-8 become U+FFFD.
void print_json(const Json& document);

/// The two halves of that.
std::string json_text(const Json& value);
void print_json_text(std::string_view text);

/// Prints the document, or else the text, wrapped for the terminal.
void print_answer(bool as_json, const Json& document, std::string_view text);

/// Prints the document, or else text that is laid out already.
void print_verbatim(bool as_json, const Json& document, std::string_view text);

/// So that an error after the answer does not add a second document.
bool has_printed_json();

/// A whole number as an integer, and NaN or an infinity as null.
Json metric_json(double value);

/// Reads what Value::json wrote. NaN and the infinities, which JSON lacks, leave the text a string.
Json param_json(std::string_view text);

}  // namespace mlbuild::cli
