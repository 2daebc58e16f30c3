#include "base/yaml.h"

#include <fmt/format.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "base/saved_text.h"
#include "base/units.h"

namespace mlbuild {
namespace {

constexpr size_t kDeepest = 100;

/// Aliases of aliases can make a small file stand for a huge tree.
constexpr size_t kLargestTree = 256 * kMiB;

/// A character that looks like a space in an editor, but that YAML does not take for one.
struct FalseSpace {
  size_t column = 0;  ///< In bytes, from 0.
  std::string_view name;
};

/// Its bytes, and its name.
using UnicodeSpace = std::pair<std::string_view, std::string_view>;

constexpr std::array<UnicodeSpace, 8> kSpaces = {{{"\u00A0", "a no-break space (U+00A0)"},
                                                  {"\u2002", "an en space (U+2002)"},
                                                  {"\u2003", "an em space (U+2003)"},
                                                  {"\u2007", "a no-break space (U+2007)"},
                                                  {"\u2009", "a thin space (U+2009)"},
                                                  {"\u200B", "a zero-width space (U+200B)"},
                                                  {"\u202F", "a no-break space (U+202F)"},
                                                  {"\u3000", "an ideographic space (U+3000)"}}};

/// The first Unicode space that starts or ends `text`, or is next to one of the given marks.
std::optional<FalseSpace> find_beside(std::string_view text, std::string_view marks_before,
                                      std::string_view marks_after) {
  if (std::ranges::none_of(text, [](unsigned char byte) { return byte > 0x7F; })) {
    return std::nullopt;
  }
  const size_t first_word = text.find_first_not_of(" \t-");
  for (size_t at = first_word; at < text.size(); ++at) {
    for (const auto& [bytes, name] : kSpaces) {
      if (!text.substr(at).starts_with(bytes)) {
        continue;
      }
      const std::string_view before = trim(text.substr(0, at));
      const std::string_view after = trim(text.substr(at + bytes.size()));
      if (at == first_word || after.empty() || contains(marks_before, before.substr(before.size() - 1)) ||
          contains(marks_after, after.substr(0, 1))) {
        return FalseSpace{at, name};
      }
    }
  }
  return std::nullopt;
}

/// A no-break or other Unicode space that stands where a line's syntax has spaces, and not between words.
std::optional<FalseSpace> find_separating_space(std::string_view line) {
  return find_beside(line, ":,[{", "#:,]}");
}

std::string with_ordinary_spaces(std::string_view text) {
  std::string replaced(text);
  for (const auto& [bytes, name] : kSpaces) {
    replaced = replace_all(replaced, bytes, " ");
  }
  return replaced;
}

bool is_utf8(std::string_view text) {
  // With the control characters gone, all that printable can still object to is the encoding.
  std::string rest(text);
  std::ranges::replace_if(rest, [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; }, ' ');
  return printable(rest) == rest;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t start = 0; start <= text.size(); start += lines.back().size() + 1) {
    lines.push_back(text.substr(start, text.find('\n', start) - start));
  }
  return lines;
}

/// The parser gives "?" or "!" for a node without a tag.
std::string given_tag(const std::string& tag) {
  return tag.size() > 1 ? tag : "";
}

/// A key has its first place and its last value, as in a Python dict.
std::vector<Yaml> without_repeats(std::vector<Yaml> entries) {
  std::vector<Yaml> kept;
  std::map<std::string, size_t> places;
  for (Yaml& entry : entries) {
    const size_t place = places.try_emplace(entry.key, kept.size()).first->second;
    (place == kept.size() ? kept.emplace_back() : kept[place]) = std::move(entry);
  }
  return kept;
}

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view source, const std::string& name)
      : source_(source), name_(std::make_shared<const std::string>(name)) {}

  void read() {
    std::istringstream stream{std::string(source_)};
    YAML::Parser parser(stream);
    // At some stray punctuation the parser reports empty documents for ever.
    constexpr int kMostDocuments = 8;
    for (int count = 0; parser.HandleNextDocument(*this); ++count) {
      if (count == kMostDocuments) {
        throw declaration_error(place({}), "this is not YAML: something stray follows the document");
      }
    }
  }

  /// `line` counts from 0.
  Error false_space_error(size_t line, const FalseSpace& space) const {
    return declaration_error(
        {name_, static_cast<uint32_t>(line + 1), static_cast<uint32_t>(space.column + 1)},
        fmt::format("there is {} here, where YAML takes only ordinary spaces", space.name),
        "replace it with ordinary spaces");
  }

  Yaml root;

  Location place(const YAML::Mark& mark) const {
    return {name_, static_cast<uint32_t>(std::max(mark.line, 0) + 1),
            static_cast<uint32_t>(std::max(mark.column, 0) + 1)};
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.location = place(mark)}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw declaration_error(place(mark), "this alias is inside the thing that it names");
    }
    Yaml alias = copy_of(found->second);
    mark_as_copy(alias);
    add(std::move(alias), YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    if (!is_utf8(text)) {
      throw declaration_error(place(mark), "this text is not UTF-8", "save the file as UTF-8");
    }
    const bool is_plain = tag != "!" && !tag.ends_with(":str");
    // An unquoted scalar may have taken in a Unicode space that was meant to end it.
    if (const auto space = is_plain ? find_beside(text, ":", "#") : std::nullopt) {
      throw swallowed_space_error(mark, space->name);
    }
    add({.kind = Yaml::Kind::Scalar,
         .text = text,
         .is_plain = is_plain,
         .location = place(mark),
         .tag = given_tag(tag)},
        anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Yaml::Kind::List, mark, tag, anchor);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Yaml::Kind::Map, mark, tag, anchor);
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  /// The scalar that starts at `mark` may go on for several lines.
  Error swallowed_space_error(const YAML::Mark& mark, std::string_view name) const {
    const std::vector<std::string_view> lines = lines_of(source_);
    for (size_t line = mark.line; line < lines.size(); ++line) {
      if (const std::optional<FalseSpace> space = find_separating_space(lines[line])) {
        return false_space_error(line, *space);
      }
    }
    return false_space_error(mark.line, {static_cast<size_t>(mark.column), name});
  }

  void open(Yaml::Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    if (open_.size() >= kDeepest) {
      throw declaration_error(place(mark), fmt::format("this is nested more than {} deep", kDeepest));
    }
    open_.emplace_back(Yaml{.kind = kind, .location = place(mark), .tag = given_tag(tag)}, anchor);
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.is_map()) {
      node.items = entries_of(std::move(node.items));
    }
    add(std::move(node), anchor);
  }

  /// `parts` has keys and values in turn.
  static std::vector<Yaml> entries_of(std::vector<Yaml> parts) {
    std::vector<Yaml> entries;
    std::vector<Yaml> merged;
    std::set<std::string> seen;
    for (size_t i = 0; i + 1 < parts.size(); i += 2) {
      const Yaml& key = parts[i];
      Yaml& value = parts[i + 1];
      if (key.is_list() || key.is_map()) {
        throw declaration_error(key.location, "a key must be text", "put text that has { or [ in quotes");
      }
      value.key = key.is_null() ? "null" : key.text;
      value.key_is_plain = key.is_plain || key.is_null();
      if (!value.is_scalar()) {
        value.location = key.location;
      }
      if (key.is_plain && key.text == "<<") {
        for (const Yaml& source : value.is_list() ? value.items : std::vector{value}) {
          merged.insert(merged.begin(), source.map().begin(), source.map().end());
        }
      } else if (seen.insert(value.key).second) {
        entries.push_back(std::move(value));
      } else {
        throw declaration_error(key.location, fmt::format("the key {} is given twice", quote(value.key)));
      }
    }
    if (merged.empty()) {
      return entries;
    }
    // This gives the order that PyYAML does.
    std::ranges::move(entries, std::back_inserter(merged));
    return without_repeats(std::move(merged));
  }

  void charge(const Yaml& node, size_t depth) {
    copied_ += sizeof(Yaml) + node.text.size() + node.key.size() + node.copy_of.size() * sizeof(size_t);
    if (copied_ > kLargestTree || depth > kDeepest) {
      throw declaration_error(node.location, "the aliases of this expand to too much");
    }
    for (const Yaml& item : node.items) {
      charge(item, depth + 1);
    }
  }

  Yaml copy_of(const Yaml& node) {
    charge(node, open_.size());
    return node;
  }

  void mark_as_copy(Yaml& node) {
    node.copy_of.push_back(std::exchange(node.id, ++last_id_));
    for (Yaml& item : node.items) {
      mark_as_copy(item);
    }
  }

  void add(Yaml node, YAML::anchor_t anchor) {
    node.id = ++last_id_;
    if (anchor != YAML::NullAnchor) {
      anchors_[anchor] = copy_of(node);
    }
    if (!open_.empty()) {
      open_.back().first.items.push_back(std::move(node));
    } else if (root.is_null()) {
      root = std::move(node);
    } else if (!node.is_null()) {
      throw declaration_error(node.location, "a second YAML document starts here", "give each its own file");
    }
  }

  std::string_view source_;
  std::shared_ptr<const std::string> name_;
  std::vector<std::pair<Yaml, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Yaml> anchors_;
  size_t copied_ = 0;
  size_t last_id_ = 0;
};

bool fails_alike(std::string_view source, const YAML::Exception& error) {
  try {
    TreeBuilder(source, "").read();
    return false;
  } catch (const YAML::Exception& again) {
    return again.mark.line == error.mark.line && again.msg == error.msg;
  } catch (const Error&) {
    return false;
  }
}

/// Names the tab or the Unicode space that the parser stumbled over, if there is one.
Error syntax_error(const TreeBuilder& builder, std::string_view source, const YAML::Exception& error) {
  namespace said = YAML::ErrorMsg;
  const std::vector<std::string_view> lines = lines_of(source);
  const size_t last = std::min<size_t>(std::max(error.mark.line, 0), lines.size() - 1);
  // Inside brackets, as in JSON, a tab may indent.
  const bool is_about_indentation = contains(Strings{said::TAB_IN_INDENTATION, said::MAP_VALUE, said::MAP_KEY,
                                                     said::BLOCK_ENTRY, said::END_OF_MAP, said::END_OF_SEQ},
                                             error.msg);
  const size_t indented = lines[last].find_first_not_of(" -");
  if (is_about_indentation && indented != std::string_view::npos && lines[last][indented] == '\t') {
    return builder.false_space_error(last, {indented, "a tab"});
  }
  // The parser takes a Unicode space for text, and so may only fail some lines later.
  if (!fails_alike(with_ordinary_spaces(source), error)) {
    for (size_t line = last + 1; line-- > 0;) {
      if (const std::optional<FalseSpace> space = find_separating_space(lines[line])) {
        return builder.false_space_error(line, *space);
      }
    }
  }
  return declaration_error(builder.place(error.mark), "this is not YAML: " + printable(error.msg));
}

std::optional<Value> number_in(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  std::string digits = lowercase(text.substr(is_negative || text.starts_with('+') ? 1 : 0));
  if (digits == ".inf" || digits == ".nan") {
    return Value::of_float(digits == ".nan" ? NAN : (is_negative ? -HUGE_VAL : HUGE_VAL));
  }
  if (digits.empty() || !contains("0123456789.", digits.substr(0, 1))) {
    return std::nullopt;
  }
  // Python's readers, which these files are written for, allow 10_000.
  std::erase(digits, '_');
  const int base = digits.starts_with("0x") ? 16 : digits.starts_with("0o") ? 8 : 10;
  const char* end = digits.data() + digits.size();
  int64_t whole = 0;
  const auto [stop, problem] = std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, whole, base);
  if (stop == end) {
    return problem == std::errc() ? std::optional(Value::of_integer(is_negative ? -whole : whole))
                                  : std::nullopt;
  }
  const std::optional<double> real = parse_number(digits);
  return real ? std::optional(Value::of_float(is_negative ? -*real : *real)) : std::nullopt;
}

void emit(YAML::Emitter& out, const Yaml& node) {
  if (node.is_null()) {
    out << YAML::Null;
  } else if (node.is_scalar()) {
    out << (node.is_plain ? YAML::Auto : YAML::DoubleQuoted) << node.text;
  } else {
    out << (node.is_map() ? YAML::BeginMap : YAML::BeginSeq);
    for (const Yaml& item : node.items) {
      if (node.is_map()) {
        out << item.key;
      }
      emit(out, item);
    }
    out << (node.is_map() ? YAML::EndMap : YAML::EndSeq);
  }
}

}  // namespace

bool Yaml::has_leading_zero() const {
  const std::string_view digits = std::string_view(text).substr(text.starts_with('-') ? 1 : 0);
  return digits.size() > 1 && digits[0] == '0' &&
         digits.find_first_not_of("0123456789_") == std::string::npos;
}

const Yaml* Yaml::find(std::string_view name) const {
  const auto found = std::ranges::find(map(), name, &Yaml::key);
  return found == items.end() ? nullptr : &*found;
}

const Yaml& Yaml::operator[](std::string_view name) const {
  static const Yaml nothing;
  const Yaml* found = find(name);
  return found != nullptr ? *found : nothing;
}

const Yaml& Yaml::required(std::string_view name) const {
  const Yaml& found = (*this)[name];
  if (found.is_null()) {
    throw error(fmt::format("needs `{}`", name));
  }
  return found;
}

const std::vector<Yaml>& Yaml::list() const {
  if (!is_list() && !is_null()) {
    throw error("must be a list");
  }
  return items;
}

const std::vector<Yaml>& Yaml::map() const {
  if (!is_map() && !is_null()) {
    throw error("must be a mapping of keys to values");
  }
  return items;
}

bool Yaml::boolean(bool otherwise) const {
  if (is_null()) {
    return otherwise;
  }
  const std::string word = lowercase(text);
  if (!contains(Strings{"true", "yes", "on", "false", "no", "off"}, word)) {
    throw error("must be true or false");
  }
  return word == "true" || word == "yes" || word == "on";
}

std::string Yaml::string_or(std::string_view otherwise) const {
  return is_null() ? std::string(otherwise) : string();
}

const std::string& Yaml::string() const {
  if (!is_scalar()) {
    throw error(is_null() ? "has no value" : "must be one value, not a list or a mapping");
  }
  return text;
}

Value Yaml::scalar() const {
  const std::string word = lowercase(string());
  if (is_plain && (word == "true" || word == "false")) {
    return Value::of_boolean(word == "true");
  }
  return (is_plain ? number_in(text) : std::nullopt).value_or(Value::of_string(text));
}

Value Yaml::number() const {
  const std::optional<Value> found = number_in(string());
  if (!found || !std::isfinite(found->number())) {
    throw error("must be a number, not " + quote(text));
  }
  return *found;
}

Value Yaml::count() const {
  const double found = number().number();
  if (found < 0 || found > 1e15 || found != std::floor(found)) {
    throw error("must be a whole number from 0, not " + quote(text));
  }
  return Value::of_integer(static_cast<int64_t>(found));
}

Strings Yaml::keys() const {
  return transformed(map(), &Yaml::key);
}

Error Yaml::error(std::string_view problem, std::string hint) const {
  return declaration_error(location, fmt::format("{} {}", key.empty() ? "this" : quote(key), problem),
                           std::move(hint));
}

Yaml parse_yaml(std::string_view bytes, const std::string& name) {
  // yaml-cpp itself reads UTF-32, and UTF-16 without a byte order mark.
  const std::string_view start = bytes.substr(0, 4);
  const bool is_marked_utf16 =
      start.starts_with("\xFE\xFF") || (start.starts_with("\xFF\xFE") && !start.ends_with({"\0\0", 2}));
  const bool is_wide = !is_marked_utf16 && start.find('\0') != std::string_view::npos;
  const std::string source = is_wide ? std::string(bytes) : plain_text(std::string(bytes), name);
  TreeBuilder builder(source, name);
  try {
    builder.read();
  } catch (const YAML::Exception& error) {
    throw syntax_error(builder, source, error);
  }
  builder.root.location = builder.place({});
  return std::move(builder.root);
}

std::string yaml_text(const Yaml& node) {
  YAML::Emitter out;
  emit(out, node);
  return std::string(out.c_str()) + "\n";
}

}  // namespace mlbuild
