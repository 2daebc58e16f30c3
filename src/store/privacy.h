#pragma once

#include <map>
#include <mutex>

#include "action/credentials.h"
#include "store/data_version.h"
#include "store/store.h"
#include "workspace/git/git.h"
#include "workspace/workspace.h"

namespace mlbuild {

/// One of the user's files that a run read.
struct PrivateFile {
  std::string path;  ///< As an input's origin is spelled.
  Content content;
};

/// Decides what of a run may go to the shared cache, the registry or a written report. In a git repository, a
/// file that git does not track is private. Outside one, so is a file that only its owner can read, or that
/// is named as credentials are. A version of tracked data is not. Thread-safe.
class Privacy {
 public:
  /// Gives a folder's listing if the store has lost it.
  using Listing = std::function<const Tree*(const Content&)>;

  Privacy(const Workspace& workspace, Store& store) : workspace_(workspace), store_(store) {}

  /// Whether the file at a path from the root is private now.
  bool is_private(const std::string& path) { return is_private({path}, "", true); }

  /// The private files that the run read, among the paths that are `wanted`. The search ends with the `most`.
  std::vector<PrivateFile> private_files(const RunRecord& record,
                                         const std::function<bool(const std::string&)>& wanted,
                                         const Listing& listing = {}, size_t most = SIZE_MAX);

  /// Whether the file at an absolute path outside the workspace is private now. One that is not on this
  /// machine is taken to be.
  bool is_private_outside(const std::string& path);

  bool used_private_file(const RunRecord& record);

  /// The run's private files that are code or settings, and its sources with credentials. No other file of
  /// the user's is uploaded with a result.
  std::vector<PrivateFile> private_settings(const RunRecord& record);

  /// The record without the values of its credentials, and of the params that came from private files.
  RunRecord public_record(RunRecord record);

  /// The run's log without the credentials in its sources, nor the lines of its private code and settings,
  /// which a traceback quotes.
  std::string public_log(const RunRecord& record, std::string log);
  RunRecord with_public_log(RunRecord record);

  /// The secrets that the run may have written: those that it declares, as they are set now, and the
  /// credentials in its record and in these private files.
  Secrets secrets_of(const RunRecord& record, const std::vector<PrivateFile>& files) const;

  /// The sources that assign a password or a random-looking key, even if git tracks them.
  std::vector<PrivateFile> sources_with_credentials(const RunRecord& record, const Listing& listing = {});

 private:
  struct Assigned {
    PrivateFile file;
    Named<std::string> secret;
  };

  /// Empty for a file of another kind.
  std::string settings_text(const PrivateFile& file) const;
  std::vector<Assigned> credentials_in_sources(const RunRecord& record, const Listing& listing = {});
  void hide_logged_params(RunRecord& record);

  /// With `any_content`, the path alone decides.
  bool is_private(const PrivateFile& file, const std::string& commit, bool any_content);
  bool version_has(const TrackedPath& tracked, const PrivateFile& file, bool any_content);
  const GitIgnore& index_of(const std::string& work_tree);  ///< With the mutex held.
  bool git_publishes(const PrivateFile& file, const std::string& commit, bool any_content);

  const Workspace& workspace_;
  Store& store_;
  std::mutex mutex_;
  std::map<std::string, GitIgnore> indexes_;                            ///< By work tree.
  std::map<std::string, std::shared_ptr<const DataVersion>> versions_;  ///< By tracked path.
  std::map<std::pair<std::string, Digest>, Secrets> assigned_;          ///< By source.
};

/// Whether it is a file that only its owner can read.
bool is_owners_alone(const std::string& path);

/// Searches a result's stored outputs and log for secrets, and for copies of private code and settings. Says
/// in words what holds which. The store remembers each file with a secret, so it is named again when the
/// secret is no longer known.
Strings find_held_secrets(const Result& result, const Secrets& secrets, const std::vector<PrivateFile>& files,
                          Store& store);

/// Whether that has found a secret in a blob.
bool is_known_to_hold_secret(const Digest& blob, const StoreLayout& layout);

}  // namespace mlbuild
