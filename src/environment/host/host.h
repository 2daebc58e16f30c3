#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/lazy.h"
#include "environment/host/discovery.h"
#include "store/store.h"

namespace mlbuild {

/// This machine as an environment: what steps see of it, and whether a result still holds on it. Thread-safe.
class Host {
 public:
  /// `root` is the workspace's, if that is not its top.
  Host(const std::string& workspace_top, Store& store, const Variables& variables,
       const std::string& root = "");
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  const HostView& view() const { return view_.get(); }

  /// The view of one step, which differs if the step is in a uv project below the workspace's top.
  const HostView& view(const Action& action) { return view_from(uv_start_of(action)); }

  /// How the host now differs from a set of host inputs, in words. An answer is reused for a second, as
  /// thousands of results may share a set.
  Strings differences(const Digest& set, const ObservedInputs& inputs);

  struct Usage {
    std::shared_ptr<const ObservedInputs> inputs;
    std::string changed;  ///< A file that changed while the step ran, which makes `inputs` unreliable.
  };

  /// What a step used, from its encoded trace; and from its command, if the trace is not `complete`.
  Usage usage(const Action& action, const std::string& trace, bool complete, int64_t started_ms,
              Sameness sameness = Sameness::Untouched);

  /// NAME-VERSION of the Python distributions that those inputs use and do not name.
  Strings other_distributions(const Action& action, const ObservedInputs& inputs);

  /// What a killed step used, on a host that may since have got its Python installations at other paths.
  /// `guessed` is what `usage` gave for no trace as it started. Nothing if PATH is otherwise not the same,
  /// as the trace cannot then tell whether the same programs would be found.
  std::optional<Usage> usage_of_killed(const Action& action, const std::string& trace, int64_t started_ms,
                                       const Strings& search_path, const ObservedInputs& guessed);

 private:
  struct Answer {
    Strings differences;
    double when = 0;
  };

  /// Where uv would begin its search for a project, from the top. Empty also if there is no uv.
  std::string uv_start_of(const Action& action) const;
  const HostView& view_from(const std::string& uv_start);

  std::string root_;
  Variables variables_;
  Store& store_;
  Lazy<HostView> view_;
  Lazy<Journal> portable_digests_;
  std::mutex verdict_mutex_;
  std::unordered_map<Digest, Answer> verdicts_;
  std::mutex views_mutex_;
  std::map<std::string, HostView> views_by_uv_project_;
  std::mutex mutex_;
  std::unordered_map<Digest, std::shared_ptr<const ObservedInputs>> by_trace_;
};

}  // namespace mlbuild
