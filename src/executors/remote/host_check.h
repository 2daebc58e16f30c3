#pragma once

#include <map>
#include <mutex>

#include "executors/remote/cluster.h"
#include "os/fs/files.h"

namespace mlbuild {

/// The encoded sets of host inputs that a checkout has met on one executor, and which of them held.
/// Thread-safe.
class KnownHostInputs {
 public:
  /// `settings` is a digest of all that decides which machine a job gets, and what it finds there.
  KnownHostInputs(const std::string& executor_folder, const Digest& settings);

  /// The latest first. Those that no build has met for 30 days are dropped.
  Strings all() const;

  /// Whether it held when it was last checked or used, with these settings.
  bool held(const std::string& set) const;
  void note(const std::string& set, bool holds) const;
  void clear() const { remove_tree(folder_); }

 private:
  std::string folder_;
  std::string held_;
};

/// Checks host inputs on a cluster where only a job can see them. Each kind of cluster supplies that job, and
/// cancels it in its destructor. Thread-safe.
class HostCheck {
 public:
  /// `settings` is as for KnownHostInputs.
  HostCheck(const ClusterContext& site, const Digest& settings)
      : site_(site), known_(site.folder, settings) {}
  virtual ~HostCheck() = default;

  void note_holding(const std::string& set) const { known_.note(set, true); }

  /// How the cluster's machines differ from the encoded set. A dry run goes by the last answer, and throws
  /// UnknownInDryRun unless the set held.
  Strings differences(const std::string& set);

 protected:
  struct Status {
    QueueState queue_state;
    std::optional<Strings> answers;  ///< Once all are there, an encoded RemoteAnswer for each set.
    std::string hint;                ///< For the user, if the job has ended without answers.
  };

  /// What the job says of the set, which is not noted for later builds. A dry run throws UnknownInDryRun.
  Strings answer(const std::string& set);

  /// Whether one machine can answer for both sets.
  virtual bool can_ask_together(const std::string& /*set*/, const std::string& /*other*/) { return true; }
  /// Asks how the machine differs from each of the sets. Submits a job if that takes one.
  virtual void ask(const Strings& sets) = 0;
  /// Of the last `ask`.
  virtual Status poll() = 0;

  const ClusterContext& site_;
  const KnownHostInputs known_;

 private:
  void ask_job(const std::string& set);
  Strings await_answers();

  std::mutex mutex_;
  std::map<Digest, RemoteAnswer> answers_;  ///< By the digests of the sets.
  std::optional<Error> trouble_;            ///< A job that has failed is not waited for again.
};

}  // namespace mlbuild
