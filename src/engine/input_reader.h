#pragma once

#include <map>
#include <mutex>

#include "engine/build_context.h"
#include "engine/readable_files.h"
#include "workspace/declarations/package_set.h"

namespace mlbuild {

/// The run behind NAME@VERSION, with its outputs brought into the store.
using RegisteredResults = std::function<Result(const std::string&)>;

/// What the InputReaders of one build read from. Thread-safe.
class InputSources {
 public:
  InputSources(const BuildContext& context, RegisteredResults registered)
      : context_(context), registered_(std::move(registered)) {}

  /// Takes the workspace as it is now for all the observed steps of a graph.
  void freeze(const Graph& graph);

  /// Stores those files, so that an edit cannot take them from a later step. Call it before a step runs.
  void keep_frozen();

 private:
  friend class InputReader;

  struct Frozen {
    ReadableFiles files;
    Digest digest;
  };

  /// The first scan stands for the whole build.
  const Frozen& frozen(const std::vector<SourcePattern>& patterns);
  std::vector<MadePlace> places_in(const std::string& package);

  /// A folder that many targets read is scanned once in a second, unless `afresh`.
  Scan recent_scan(const std::string& name, bool afresh, const std::function<Scan()>& scan);

  const BuildContext& context_;
  RegisteredResults registered_;
  Lazy<GitIgnore> git_{[this] { return GitIgnore(context_.workspace.root); }};
  std::atomic<bool> has_scans_ = false;
  std::mutex mutex_;
  std::map<std::string, std::pair<Scan, double>> scans_;  ///< With when each was made.
  std::map<std::string, Frozen> frozen_;                  ///< By their encoded patterns.
  std::mutex packages_mutex_;
  std::optional<PackageSet> packages_;
  bool has_later_steps_ = false;
  std::once_flag kept_;
};

/// The only way in which an action learns of the world. Each method records its read, even one that throws,
/// so a new kind of input reaches unchanged packages and `--watch` by being read here.
class InputReader {
 public:
  InputReader(InputSources& sources, RecordedReads& reads, bool afresh = false)
      : sources_(sources), context_(sources.context_), reads_(reads), afresh_(afresh) {}

  struct OwnFile {
    Content content;
    LocalFile local;
    std::vector<Named<std::string>> data_versions;
  };

  /// A file or folder of the user's, by its path from the root. Throws if it is gone.
  OwnFile own_file(const std::string& path);
  std::string text(const std::string& path);
  const ReadableFiles& readable(const std::vector<SourcePattern>& patterns);
  /// The caller's variables whose names match.
  std::vector<Named<std::string>> variables(const std::string& pattern);
  std::shared_ptr<const PinnedEnvironment> environment(const std::vector<EnvironmentPart>& parts);
  Result registered(const std::string& reference);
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
  bool afresh_;
};

}  // namespace mlbuild
