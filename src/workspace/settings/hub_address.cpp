#include "workspace/settings/hub_address.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "base/path.h"

namespace mlbuild {
namespace {

constexpr std::string_view kScheme = "hf://";

bool is_plain_name(std::string_view name) {
  const auto is_allowed = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("-_.", {&letter, 1});
  };
  return !name.empty() && name != "." && !contains(name, "..") && std::ranges::all_of(name, is_allowed);
}

}  // namespace

std::optional<HubAddress> HubAddress::parse(std::string_view text) {
  if (!text.starts_with(kScheme) || printable(text) != text) {
    return std::nullopt;
  }
  text.remove_prefix(kScheme.size());
  text.remove_prefix(text.starts_with("models/") ? text.find('/') + 1 : 0);
  HubAddress address;
  if (const size_t start = text.find("/{"); start != std::string_view::npos && text.ends_with('}')) {
    const std::vector<std::string_view> entries = split(text.substr(start + 2, text.size() - start - 3), ',');
    address.list.assign(entries.begin(), entries.end());
    text = text.substr(0, start);
    const auto is_inner = [](std::string_view entry) { return !leaves_folder(normal_path(entry)); };
    if (entries.empty() || !std::ranges::all_of(entries, is_inner)) {
      return std::nullopt;
    }
  }
  const std::vector<std::string_view> pieces = split(text, '/');
  const auto is_dots = [](std::string_view piece) { return piece == "." || piece == ".."; };
  // Scripts still name the oldest models, such as gpt2, without their owner.
  const bool lacks_owner = !address.list.empty() && pieces.size() == 1;
  const std::ptrdiff_t named = lacks_owner ? 1 : starts_with_hub_kind(text) ? 3 : 2;
  if (std::ssize(pieces) < named || text.starts_with('/') || contains(text, "//") ||
      std::ranges::any_of(pieces, is_dots)) {
    return std::nullopt;
  }
  auto rest = pieces.begin() + named;
  Strings names(pieces.begin(), rest);
  if (const size_t at = names.back().find('@'); at != std::string::npos) {
    address.revision = replace_all(replace_all(names.back().substr(at + 1), "%2F", "/"), "%2f", "/");
    names.back().resize(at);
    // The hub's own references need no escapes.
    if (address.revision == "refs" && pieces.end() - rest >= 2 && (*rest == "pr" || *rest == "convert")) {
      address.revision = join({"refs", std::string(rest[0]), std::string(rest[1])}, "/");
      rest += 2;
    }
    if (address.revision.empty() || is_dots(address.revision)) {
      return std::nullopt;
    }
  }
  address.repository = join(names, "/");
  address.path = join(Strings(rest, pieces.end()), "/");
  if (!address.list.empty() && !address.path.empty()) {
    return std::nullopt;
  }
  return std::ranges::all_of(names, is_plain_name) ? std::optional(address) : std::nullopt;
}

bool HubAddress::selects(const std::string& file) const {
  const auto matches = [&](std::string_view pattern) {
    return fnmatch(std::string(pattern).c_str(), file.c_str(), FNM_NOESCAPE) == 0;
  };
  return std::ranges::any_of(list, [&](const std::string& entry) {
    const std::vector<std::string_view> patterns = split(entry, '!');
    return entry == file || (!patterns.empty() && matches(patterns[0]) &&
                             std::none_of(patterns.begin() + 1, patterns.end(), matches));
  });
}

std::string HubAddress::text() const {
  return std::string(kScheme) + repository +
         (revision.empty() ? "" : "@" + replace_all(revision, "/", "%2F")) +
         (path.empty() ? "" : "/" + path) + (list.empty() ? "" : "/{" + join(list, ",") + "}");
}

}  // namespace mlbuild
