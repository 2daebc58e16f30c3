#pragma once

#include <string>
#include <string_view>

#include "executors/remote/protocol.h"

// What a build and its pods pass to each other. Secrets come in the Job's Secret, a pod's log is read through
// kubectl, and all else is a message in the shared cache.
namespace mlbuild {

constexpr const char* kPodProgramParts = "/mlbuild-pod/parts";
constexpr const char* kPodSecret = "/mlbuild-pod/secret";
constexpr const char* kPodWork = "/mlbuild-pod/work";

/// On which node 0 waits for the others' workers.
constexpr int kPodLeaderPort = 29399;

/// The Secret's file `order`, after the greeting. Its file `credentials` has those for the cache.
struct PodConfig {
  std::string job_name;  ///< The name of the Job, which is new for each submission.
  std::string cache;
  bool only_asks = false;  ///< The pod's message has sets of host inputs to check, and no Job to run.
  std::string checkpoint;  ///< The message with the step's checkpoint.
  std::string seed;        ///< The message with a finished run, from which a longer one can start.
  std::string node_token;
  Credentials credentials;
  Strings secrets;           ///< NAME=VALUE.
  double grace_seconds = 0;  ///< The pod's, once it is told to end.
  bool is_sealed = false;    ///< The executor's image is named by its digest, and has no volumes.
  std::vector<Fact> facts;   ///< For the run's lineage.
  std::string key;           ///< For the messages.

  static auto fields(auto& self) {
    return std::tie(self.job_name, self.cache, self.only_asks, self.checkpoint, self.seed, self.node_token,
                    self.credentials, self.secrets, self.grace_seconds, self.is_sealed, self.facts, self.key);
  }
};

/// Whether what a step writes may hold a credential, and so crosses the shared cache only encrypted.
inline bool is_given_credentials(const Job& job) {
  const auto is_such_a_file = [](const auto& path) { return names_credentials_file(path); };
  return !job.action.secrets.empty() || !job.credentials.masked.empty() ||
         std::ranges::any_of(job.action.files, is_such_a_file, &UsedInput::origin) ||
         (job.action.readable && std::ranges::any_of(*job.action.readable, is_such_a_file, &TreeEntry::path));
}

inline std::string message_to_pod(const std::string& job_name) {
  return "to " + job_name;
}

inline std::string message_from_pod(const std::string& job_name) {
  return "from " + job_name;
}

/// What a pod sends back that only checks host inputs.
struct PodAnswers {
  Strings answers;  ///< An encoded RemoteAnswer for each set of host inputs.
  RemoteCapacity capacity;

  static auto fields(auto& self) { return std::tie(self.answers, self.capacity); }
};

struct PodEnd {
  JobEnd end;
  std::string pod;
  Content log;  ///< All that the step printed in that pod.
  bool lacked_input = false;
  Strings writers;  ///< This pod, and those whose checkpoint it resumed.

  static auto fields(auto& self) {
    return std::tie(self.end, self.pod, self.log, self.lacked_input, self.writers);
  }
};

/// A line of a pod's log is `WORD| TEXT`, with TEXT escaped as in a URL. For what the step printed, WORD is
/// its offset.
constexpr std::string_view kPodLineMark = "| ";
constexpr std::string_view kPodProgressWord = "progress";
constexpr std::string_view kPodNoticeWord = "notice";
constexpr std::string_view kPodEndWord = "end";

}  // namespace mlbuild
