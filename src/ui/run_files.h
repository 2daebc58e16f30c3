#pragma once

#include "action/credentials.h"
#include "base/lazy.h"
#include "lineage/lineage.h"
#include "metrics/tensorboard_images.h"
#include "os/process/variables.h"
#include "store/layout.h"
#include "ui/http/module.h"
#include "workspace/workspace.h"

namespace mlbuild::ui {

/// Brings a file of a run into the store, if the shared cache has it.
using FileFetcher = std::function<void(RunNumber, const Digest&)>;

/// The files that a run made and the sources that it read. A request names one by its place in the lineage's
/// list, so no other file can be reached. Thread-safe.
class RunFiles {
 public:
  RunFiles(Lineage& lineage, RunNumber run, const Workspace& workspace, FileFetcher fetch);

  /// A `ListedFiles` of page/source.js, with the first of the sources, or outputs, whose paths hold that
  /// text.
  std::string list_json(bool of_sources, const std::string& text) const;

  /// A `Preview`.
  std::string preview_json(size_t file) const;

  /// A list of `ImageSeries`: files whose names differ in a number, and what TensorBoard has under one tag.
  std::string images_json() const;

  /// `logged` is for a file of TensorBoard's: which of its images.
  HttpResponse image(size_t file, std::optional<size_t> logged) const;

 private:
  struct File {
    std::string path;
    Content content;
    bool is_source = false;
    std::string order;  ///< Puts 2 before 10.
  };

  const File& at(size_t file) const;
  std::string stored_path(const File& file) const;
  std::map<size_t, std::vector<LoggedImage>> find_logged_images() const;

  RunNumber run_;
  StoreLayout store_;
  FileFetcher fetch_;
  Secrets secrets_;
  std::vector<File> files_;
  Lazy<std::map<size_t, std::vector<LoggedImage>>> logged_{[this] { return find_logged_images(); }};
};

/// The user's credentials, and today's values of the secrets that the run declared.
Secrets secrets_to_mask(const RunRecord& record, const Variables& variables);

}  // namespace mlbuild::ui
