#pragma once

#include <functional>

#include "cache/python/code_outline.h"
#include "evidence/change.h"
#include "execution/job.h"
#include "os/process/program.h"
#include "store/shared/shared_cache.h"

namespace mlbuild {

/// Decides whether edits under `may_read` matter to what a step did. It asks a Python for the outline of each
/// text once, and keeps that in the store. Thread-safe.
class PythonEditAnalyzer {
 public:
  /// The folders that may have the job's Python, the likeliest first.
  using PythonFolders = std::function<Strings(const Job&)>;

  PythonEditAnalyzer(Store& store, PythonFolders folders) : store_(store), folders_(std::move(folders)) {}

  /// Compares what a step used under `may_read` with what the job shows. Only Validator calls it.
  Validity analyze(const ObservedInputs& inputs, const Job& job, Detail detail);

  /// For a path set by function: makes the detail of each Code input the version of Python and the places of
  /// the functions that count. Says no if a text cannot be outlined.
  bool select_functions(ObservedInputs& inputs, const Job& job);

  /// Makes the state of each such input a digest of those functions as the job shows them, or says no.
  bool digest_functions(ObservedInputs& inputs, const Job& job);

  /// The outlines of those of these texts that the result's step loaded, for others to compare their edits
  /// with.
  std::vector<SharedOutline> outlines_of(const Result& result, const std::set<Digest>& texts, const Job& job);

 private:
  struct Edit;

  static std::vector<Edit> texts_used(const ObservedInputs& inputs);
  void analyze_edit(const Edit& edit, const Job& job, Validity& validity);
  std::optional<std::string> text_of(const Digest& digest, const std::string& path);
  std::string outline_file(const Digest& text, int minor) const;
  /// Empty if there is none.
  std::string read_outline(const Digest& text, int minor) const;
  bool store_outlines(const Completion& answer, const std::vector<Digest>& texts, int minor);
  /// The newest minor version of Python, up to `minor`, by which both texts are outlined; else 0.
  int common_version(const Edit& edit, int minor) const;
  void make_outlines(const std::vector<Edit>& edits, const Job& job);
  void make_outlines(const std::vector<Edit>& edits, int minor, const Job& job);

  Store& store_;
  PythonFolders folders_;
};

/// Stores the Python files that a step may read, so that edits can be analyzed after it is killed.
void keep_python_files(const Job& job, const std::string& folder, Store& store);

}  // namespace mlbuild
