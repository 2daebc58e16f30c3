#include "graph/label.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace mlbuild {
namespace {

bool is_package(std::string_view text) {
  const std::string_view module = module_of(text);
  return !leaves_folder(text) && normal_path(text) == text && text.find('\0') == std::string_view::npos &&
         (module.empty() || is_name(module.substr(1)));
}

}  // namespace

std::string Label::text() const {
  const std::string_view module = module_of(package);
  std::string label;
  label.reserve(package.size() + name.size() + 3);
  label.append(module).append("//").append(path_below(package, module)).append(":").append(name);
  return label;
}

std::string_view Label::declared_name() const {
  return std::string_view(name).substr(0, name.find('['));
}

std::string_view Label::member() const {
  const size_t bracket = name.find('[');
  if (bracket == std::string::npos) {
    return {};
  }
  return std::string_view(name).substr(bracket + 1, name.size() - bracket - 2);
}

Label Label::share(std::string_view id) const {
  const std::string start = member().empty() ? name + "[" : name.substr(0, name.size() - 1) + ",";
  return {package, start + "share-" + std::string(id) + "]"};
}

bool names_share(std::string_view label) {
  const std::string_view last = label.substr(label.find_last_of("[,") + 1);
  return last.ends_with(']') && last.starts_with("share-") && !contains(last, "=");
}

std::string Label::output_folder() const {
  std::string folder = join_path(package, declared_name());
  if (member().empty()) {
    return folder;
  }
  // A sweep has outputs of its own, so its trials go beside its folder rather than in it.
  return join_path(member().starts_with("trial-") && !contains(member(), "=") ? folder + ".trials" : folder,
                   member());
}

bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_' || letter == '-';
  });
}

std::string_view module_of(std::string_view path) {
  return path.starts_with('@') ? path.substr(0, path.find('/')) : std::string_view();
}

bool starts_at_a_root(std::string_view text) {
  return text.starts_with("//") || (text.starts_with('@') && is_name(module_of(text).substr(1)) &&
                                    text.substr(module_of(text).size()).starts_with("//"));
}

std::string from_root(std::string_view text, std::string_view package) {
  const std::string_view module = module_of(text.starts_with('@') ? text : package);
  const std::string_view rest = text.substr(text.find("//") + 2);
  return rest.empty() ? std::string(module) : join_path(module, rest);
}

bool looks_like_label(std::string_view text) {
  return text.starts_with(':') || (starts_at_a_root(text) && contains(text, ":"));
}

std::optional<OutputLabel> parse_label(std::string_view text, std::string_view package) {
  if (!looks_like_label(text)) {
    return std::nullopt;
  }
  const size_t colon = text.find(':');
  const std::string named = colon > 0 ? from_root(text.substr(0, colon), package) : "";
  package = colon > 0 ? named : package;
  const std::string_view rest = text.substr(colon + 1);
  const size_t hash = rest.find('#');
  OutputLabel parsed{{std::string(package), std::string(rest.substr(0, hash))}, {}};
  if (hash != std::string_view::npos) {
    parsed.output = rest.substr(hash + 1);
  }
  const std::string& name = parsed.label.name;
  const bool closed = !contains(name, "[") || name.ends_with(']');
  if (!is_package(package) || !is_name(parsed.label.declared_name()) || !closed ||
      (hash != std::string_view::npos && !is_name(parsed.output))) {
    return std::nullopt;
  }
  return parsed;
}

std::optional<Pattern> parse_pattern(std::string_view text, std::string_view package) {
  if (text.ends_with("...:all")) {
    text.remove_suffix(4);
  }
  if (text == "..." || text.ends_with("/...")) {
    const std::string folder = starts_at_a_root(text) ? from_root(text, package) : join_path(package, text);
    const std::string top = normal_path(parent_path(folder));
    return is_package(top) ? std::optional(Pattern{Pattern::Scope::Tree, {top, {}}}) : std::nullopt;
  }
  const std::optional<OutputLabel> parsed = parse_label(text, package);
  if (!parsed) {
    return std::nullopt;
  }
  return Pattern{parsed->label.name == "all" ? Pattern::Scope::Package : Pattern::Scope::Target,
                 parsed->label};
}

}  // namespace mlbuild
