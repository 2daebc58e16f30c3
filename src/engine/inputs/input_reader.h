#pragma once

#include <map>
#include <mutex>

#include "cache/variable_inputs.h"
#include "engine/build_context.h"
#include "engine/inputs/frozen_git.h"
#include "engine/inputs/frozen_sources.h"
#include "engine/inputs/readable_files.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild {

/// The run behind an input's `registry_request`, with its outputs in the store. Its name is the label that it
/// had, or `registry:NAME@VERSION`.
using RegisteredResults = std::function<Named<Result>(const std::string&)>;

/// What the InputReaders of one build read from. Thread-safe.
class InputSources {
 public:
  InputSources(const BuildContext& context, RegisteredResults registered)
      : context_(context), registered_(std::move(registered)) {}

  /// Reads the files of a graph's targets as they are now. It copies nothing.
  void freeze(const Graph& graph);

  /// Stores the files of targets that may run, so that an edit cannot take them away. A file that cannot be
  /// kept fails only the step that needs it.
  void keep(std::span<const Target* const> targets);

  /// For a detached build that is being submitted: reads and stores all that any of its steps may need.
  /// Returns the blobs that gc has to keep.
  std::vector<Digest> keep_for_later(const Graph& graph);

  /// Reads what git tracks ahead of the first scan, at which all threads would wait for it.
  void prepare_to_scan() const;

  /// Whether git ignores the file at this absolute path.
  bool is_ignored(const std::string& full) const;

  /// Gives a job that is about to run its files, and git's, as they were. See FrozenSources::restore.
  void restore(Job& job, bool has_changed);

 private:
  friend class InputReader;

  struct Frozen {
    ReadableFiles files;
    Digest digest;  ///< Of the scan alone.
    bool is_complete = false;
    RecordedReads declarations;  ///< What `files.made` follows from.
    mutable bool is_kept = false;
  };

  /// The first scan stands for the whole build.
  Frozen& scanned(const std::vector<SourcePattern>& patterns);
  /// With the caller's variables, and the places of outputs in the packages that the scan met.
  const Frozen& frozen(const std::vector<SourcePattern>& patterns);
  void add_places(const std::string& package, Frozen& frozen);
  const std::string& notebook(const std::string& path);
  void keep_readable(const std::vector<SourcePattern>& patterns);
  std::vector<Named<std::string>> copy_git_files();
  std::vector<StoredGitFile> stored_git_files();
  Named<Result> registered(const std::string& reference);

  const BuildContext& context_;
  RegisteredResults registered_;
  Lazy<GitIgnore> git_{[this] { return GitIgnore(context_.workspace.root); }};
  Lazy<std::vector<Named<Digest>>> variables_{
      [this] { return countable_variables(portable_variables(context_.workspace)); }};
  FrozenSources sources_{context_, git_};
  Lazy<std::vector<Named<std::string>>> git_files_{[this] {
    return context_.workspace.frozen ? restore_git_files(stored_git_files(), context_.store)
                                     : copy_git_files();
  }};
  std::mutex mutex_;
  std::map<std::string, Frozen> frozen_;  ///< By their encoded patterns.
  std::map<std::string, std::string> notebooks_;
  std::mutex packages_mutex_;
  std::optional<PackageSet> packages_;
  bool has_later_steps_ = false;
  std::mutex keeping_mutex_;  ///< For `is_kept`.
};

/// The only way in which an action learns of the world. Each method records its read, even one that throws,
/// so a new kind of input reaches unchanged packages and `--watch` by being read here.
class InputReader {
 public:
  InputReader(InputSources& sources, RecordedReads& reads)
      : sources_(sources), context_(sources.context_), reads_(reads) {}

  /// A file or folder of the user's, by its path from the root. Throws if it is gone.
  const OwnFile& own_file(const std::string& path);
  const std::string& notebook(const std::string& path);
  const ReadableFiles& readable(const std::vector<SourcePattern>& patterns);
  /// Records only the first of that method's reads, which takes no parsing.
  void scan(const std::vector<SourcePattern>& patterns);
  /// The caller's variables whose names match.
  std::vector<Named<std::string>> variables(const std::string& pattern);
  std::shared_ptr<const PinnedEnvironment> environment(const std::vector<EnvironmentPart>& parts);
  Named<Result> registered(const std::string& reference);
  PinnedAddress address(const std::string& address);

  int all_cpus(Platform& platform);
  int most_cpus(Platform& platform);
  int gpus(Platform& platform);
  Trainer trainer(Platform& platform);

 private:
  template <class Read>
  auto record(RecordedRead::Kind kind, const std::string& subject, const Read& read);

  InputSources& sources_;
  const BuildContext& context_;
  RecordedReads& reads_;
};

}  // namespace mlbuild
