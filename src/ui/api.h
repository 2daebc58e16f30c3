#pragma once

#include <list>
#include <mutex>

#include "lineage/run_versions.h"
#include "ui/http/module.h"
#include "ui/log_reader.h"
#include "ui/run_files.h"
#include "workspace/workspace.h"

namespace mlbuild::ui {

/// Answers the page's questions; report/page/source.js has their types. It reads the lineage, the logs
/// and the store, and holds no lock between answers. For all that changes something or loads the graph, it
/// runs a command of mlbuild's. Thread-safe.
class Api {
 public:
  Api(const Workspace& workspace, RunVersions::ParamsRemover remove_params, FileFetcher fetch)
      : workspace_(workspace), remove_params_(std::move(remove_params)), fetch_(std::move(fetch)) {}

  /// Throws an Error for a request that makes no sense.
  HttpResponse answer(const std::string& name, const HttpRequest& request);

 private:
  class Fields;

  std::string state();
  std::string pipeline();
  std::string change(const std::string& name, const Fields& fields);
  std::string about_runs(const std::string& name, const Fields& fields, Lineage& lineage);
  HttpResponse about_run(const std::string& name, const Fields& fields, Lineage& lineage);
  std::string log(const std::string& path, const Fields& fields, const Secrets& secrets);
  std::shared_ptr<const RunFiles> files_of(Lineage& lineage, RunNumber run);

  const Workspace& workspace_;
  RunVersions::ParamsRemover remove_params_;
  FileFetcher fetch_;
  LogReader logs_;

  std::mutex files_mutex_;
  std::list<std::pair<std::string, std::shared_ptr<const RunFiles>>>
      files_;  ///< By run id, the latest first.

  std::mutex pipeline_mutex_;
  std::string pipeline_;
  double pipeline_expires_ = 0;
};

}  // namespace mlbuild::ui
