#include "environment/host/host.h"

#include <algorithm>

#include "base/clock.h"
#include "environment/host/host_differences.h"
#include "environment/host/installed_file.h"

namespace mlbuild {

Host::Host(const std::string& workspace_top, Store& store, const Variables& variables)
    : store_(store),
      view_([workspace_top, &store, &variables] {
        return HostView(workspace_top, store.layout().folder(), variables);
      }),
      portable_digests_([&store] { return Journal(store.digests().path() + "-portable"); }) {}

Host::~Host() {
  if (portable_digests_.is_made()) {
    portable_digests_->save();
  }
}

Strings Host::differences(const Digest& set, const ObservedInputs& inputs) {
  constexpr double kFreshSeconds = 1;
  const std::lock_guard lock(verdict_mutex_);
  Answer& answer = verdicts_[set];
  if (answer.when <= steady_seconds() - kFreshSeconds) {
    answer = {host_differences(inputs, view(), store_.digests(), &portable_digests_.get()), steady_seconds()};
  }
  return answer.differences;
}

Host::Usage Host::usage(const Action& action, const std::string& trace, bool complete, int64_t started_ms,
                        Sameness sameness) {
  // A trace holds each file's status, so an equal trace of files with a stable status has equal states.
  const Trace accesses = decode_trace(trace);
  complete = complete || action.is_in_image();
  const bool reusable =
      complete && !action.checkpoint && action.tools.empty() && !needs_exact_paths(action, view()) &&
      std::ranges::all_of(accesses, [&](const Access& access) {
        return !access.status.is_file() || has_stable_status(access.status, started_ms * 1'000'000);
      });
  const Digest identity = Digest::of(trace);
  Usage usage;
  if (const std::lock_guard lock(mutex_); reusable && by_trace_.contains(identity)) {
    usage.inputs = by_trace_.at(identity);
  }
  if (!usage.inputs) {
    usage.inputs = std::make_shared<const ObservedInputs>(
        discover_host_inputs(accesses, complete, action, view(), store_.digests(), &portable_digests_.get()));
  }
  usage.changed = changed_since_traced(accesses, started_ms, sameness, view(), store_.digests());
  if (reusable && usage.changed.empty()) {
    const std::lock_guard lock(mutex_);
    by_trace_[identity] = usage.inputs;
  }
  return usage;
}

std::optional<Host::Usage> Host::usage_of_killed(const Action& action, const std::string& trace,
                                                 int64_t started_ms, const Strings& search_path,
                                                 const ObservedInputs& guessed) {
  if (search_path == view().search_path()) {
    return usage(action, trace, true, started_ms, Sameness::Content);
  }
  const Installations former(Installations::recorded_in(guessed));
  const Installations& present = view().installations();
  const auto moved = [&](const std::string& path) {
    const std::string name = former.name(path);
    return name == path ? path : present.path(name);
  };
  if (needs_exact_paths(action, view()) ||
      !std::ranges::equal(search_path, view().search_path(), {}, moved)) {
    return std::nullopt;
  }
  std::string moved_trace;
  for (Access& access : decode_trace(trace)) {
    const std::string name = former.name(access.path);
    access.path = moved(access.path);
    if (access.kind == Access::Kind::Lookup && access.content && may_be_rewritten(name, present)) {
      // The trace has only the file's digest, so the present file is put back into the former words.
      const std::string bytes = try_read_file(access.path).value_or("");
      std::string as_it_was = bytes;
      for (const Installation& each : present.spellings()) {
        as_it_was = replace_all(as_it_was, each.top, each.role);
      }
      for (const Installation& each : present.spellings()) {
        as_it_was = replace_all(as_it_was, each.role, former.top_of(each.role));
      }
      access.content = Digest::of(as_it_was) == access.content ? Digest::of(bytes) : access.content;
    }
    moved_trace += encode(access);
  }
  Usage used = usage(action, moved_trace, true, started_ms, Sameness::Content);
  ObservedInputs inputs = *used.inputs;
  std::ranges::transform(Installations::recorded_in(guessed), std::back_inserter(inputs),
                         Installations::record);
  std::ranges::sort(inputs);
  used.inputs = std::make_shared<const ObservedInputs>(std::move(inputs));
  return used;
}

}  // namespace mlbuild
