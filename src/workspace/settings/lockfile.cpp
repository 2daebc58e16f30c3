#include "workspace/settings/lockfile.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "action/unknown_in_dry_run.h"
#include "base/path.h"
#include "base/saved_text.h"
#include "os/fs/draft.h"
#include "os/fs/lock.h"
#include "os/fs/optional_file.h"

namespace mlbuild {
namespace {

constexpr int kFormat = 1;

std::optional<Pin> pin_in(const auto& sections, const std::string& section, const std::string& name) {
  const auto pins = sections.find(section);
  return pins != sections.end() && pins->second.contains(name) ? std::optional(pins->second.at(name))
                                                               : std::nullopt;
}

}  // namespace

std::shared_ptr<const Lockfile::Sections> Lockfile::read() const {
  std::string bytes = read_if_present(path_).value_or("");
  const Digest text = Digest::of(bytes);
  const std::lock_guard lock(mutex_);
  if (text != text_) {
    parsed_ = std::make_shared<const Sections>(parse(std::move(bytes)));
    text_ = text;
  }
  return parsed_;
}

Lockfile::Sections Lockfile::parse(std::string bytes) const {
  const std::string text = plain_text(std::move(bytes), file_name(path_));
  if (trim(text).empty()) {
    return {};
  }
  try {
    nlohmann::json document = nlohmann::json::parse(text);
    if (document.at("format").get<int>() != kFormat) {
      throw usage_error(fmt::format("{} has format {}, which this version cannot read", file_name(path_),
                                    document.at("format").dump()),
                        "use a newer mlbuild");
    }
    document.erase("format");
    return document.get<Sections>();
  } catch (const nlohmann::json::exception& error) {
    throw usage_error(fmt::format("{} is damaged: {}", file_name(path_), printable(error.what())),
                      contains(text, "<<<<<<<")
                          ? "it has a merge conflict; take either side, and run `mlbuild lock`"
                          : "restore it from git, or remove it to pin everything anew");
  }
}

void Lockfile::freeze(std::string text) {
  frozen_.emplace([this, text = std::move(text)] { return parse(text); });
}

std::optional<Pin> Lockfile::find(const std::string& section, const std::string& name,
                                  const Strings& asks) const {
  if (const std::lock_guard lock(mutex_); std::optional<Pin> own = pin_in(own_, section, name)) {
    return own;
  }
  const auto is_asked = [&](const std::optional<Pin>& pin) {
    return pin && (asks.empty() || (pin->contains("asks") && pin->at("asks") == asks));
  };
  std::optional<Pin> frozen = frozen_ ? pin_in(frozen_->get(), section, name) : std::nullopt;
  if (is_asked(frozen)) {
    return frozen;
  }
  std::optional<Pin> latest = pin_in(*read(), section, name);
  return !frozen || is_asked(latest) ? latest : frozen;
}

void Lockfile::require_open(const std::string& name) const {
  const std::string problem = fmt::format("{} has no current pin for {}", file_name(path_), printable(name));
  if (mode == Mode::Look) {
    throw UnknownInDryRun(problem);
  }
  if (mode == Mode::Locked) {
    throw failure(problem + ", and --locked forbids a new one", "run `mlbuild lock`, and commit the file");
  }
}

void Lockfile::change(const std::function<void(Sections&)>& edit) const {
  make_folders(std::string(parent_path(guard_)));
  const FileLock lock = FileLock::acquire(guard_, 0, FileLock::Mode::Exclusive);
  const std::shared_ptr<const Sections> before = read();
  Sections sections = *before;
  edit(sections);
  std::erase_if(sections, [](const auto& section) { return section.second.empty(); });
  if (sections != *before) {
    nlohmann::json document = sections;
    document["format"] = kFormat;
    replace_locked_file(path_, document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  }
}

void Lockfile::put(const std::string& section, const std::string& name, const Pin& pin) const {
  Pin kept = pin;
  std::erase_if(kept, [](const auto& part) { return part.second.empty(); });
  change([&](Sections& sections) {
    const std::optional<Pin> latest = pin_in(sections, section, name);
    if (!frozen_ || !latest || latest == pin_in(frozen_->get(), section, name)) {
      sections[section][name] = kept;
    }
  });
  if (const std::lock_guard lock(mutex_); frozen_) {
    own_[section][name] = std::move(kept);
  }
}

void Lockfile::keep_only(const std::string& section, const Strings& names) const {
  change([&](Sections& sections) {
    std::erase_if(sections[section], [&](const auto& entry) {
      return !contains(names, entry.first) &&
             !contains(names, entry.first.substr(0, entry.first.rfind(" on ")));
    });
  });
}

}  // namespace mlbuild
