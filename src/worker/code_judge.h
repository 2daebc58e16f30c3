#pragma once

#include <functional>

#include "os/program.h"
#include "store/shared_cache.h"
#include "worker/code_outline.h"
#include "worker/job.h"

namespace mlbuild {

/// Decides whether edits under `may_read` matter to what a step did. It asks a Python for the outline of each
/// text once, and keeps that in the store. Thread-safe.
class CodeJudge {
 public:
  /// The folders that may have the job's Python, the likeliest first.
  using PythonFolders = std::function<Strings(const Job&)>;

  CodeJudge(Store& store, PythonFolders folders) : store_(store), folders_(std::move(folders)) {}

  struct Verdict {
    Strings differences;  ///< Why the inputs do not hold for the job, in words.
    Strings harmless;     ///< The edits that do not matter.
  };

  enum class Detail : uint8_t { AnyDifference, AllDifferences };

  Verdict judge(const ObservedInputs& inputs, const Job& job, Detail detail = Detail::AllDifferences);

  /// The outlines of those of these texts that the result's step loaded, for others to judge their edits by.
  std::vector<SharedOutline> outlines_of(const Result& result, const std::set<Digest>& texts, const Job& job);

 private:
  struct Edit;

  void judge_edit(const Edit& edit, const Job& job, Verdict& verdict);
  std::optional<std::string> text_of(const Digest& digest, const std::string& path);
  std::string outline_file(const Digest& text, int minor) const;
  /// Empty if there is none.
  std::string read_outline(const Digest& text, int minor) const;
  bool store_outlines(const Completion& answer, const std::vector<Digest>& texts, int minor);
  /// The newest minor version of Python, up to `minor`, by which both texts are outlined; else 0.
  int common_version(const Edit& edit, int minor) const;
  void make_outlines(const std::vector<Edit>& edits, int minor, const Job& job);

  Store& store_;
  PythonFolders folders_;
};

/// Stores the Python files that a step may read, so that they can be judged after it is killed.
void keep_python_files(const Job& job, const std::string& folder, Store& store);

}  // namespace mlbuild
