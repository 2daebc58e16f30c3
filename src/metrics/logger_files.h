#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "metrics/logger_formats.h"

namespace mlbuild {

/// In order of preference, where two tell as much of a metric. TensorBoard keeps the fewest digits.
enum class Logger : uint8_t { Transformers, Lightning, DvcLive, Wandb, TensorBoard, Mlflow };

struct FoundLog {
  Logger logger = Logger::Transformers;
  std::string path;  ///< From the top of the outputs or of the working tree.
  std::string run;   ///< The folder that all the files of its run share.
  LoggerFile content;
  std::string parent_name;  ///< Of the MLflow run that its run is nested in.
};

/// Where a step may have written loggers' files.
struct LogSearch {
  Strings folders;
  std::function<bool(const std::string& path)> was_staged;
  Strings inputs;  ///< The paths of the files and folders that the step was given as inputs.
};

/// A file whose name is that of a logger's.
struct LoggerPath {
  Logger logger;
  LoggerFile (*parse)(std::string_view);
  LoggerFile (*resume)(std::string_view, LoggerCursor&);  ///< Null if it is only ever written whole.
  std::string run;
  std::string metric = {};  ///< The name of its one metric, if the path gives that.
  std::string path = {};
  std::string host_path = {};
  int64_t modified_ns = 0;  ///< Only where the path does not tell which run came last.
};

/// The files that `read_logger_files` would read. `problems` gets why a folder could not be searched.
std::vector<LoggerPath> find_logger_files(const LogSearch& search, Strings& mlflow_stores, Strings& problems);

/// Reads on in one of them. `bytes` start at the cursor.
LoggerFile resume_logger_file(const Strings& inputs, const LoggerPath& file, std::string_view bytes,
                              LoggerCursor& cursor);

/// Reads the loggers' files that the step wrote, in the order of their runs. Follows no link, and leaves out
/// copies of its inputs. Never throws for a bad file or folder. `mlflow_stores` gets the paths that may be
/// MLflow's databases, and the folders of its runs.
std::vector<FoundLog> read_logger_files(const LogSearch& search, Strings& mlflow_stores);

/// Whether a stored folder has loggers' files of several folds, which a result without `keeps_folds_apart`
/// took for one run. `read` gives the bytes of one of its files.
bool has_folds(const Tree& tree, const std::function<std::string(const TreeEntry&)>& read);

}  // namespace mlbuild
