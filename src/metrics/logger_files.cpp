#include "metrics/logger_files.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <tuple>

#include "base/error.h"
#include "base/path.h"
#include "formats/mapped_file.h"
#include "metrics/logged_metrics.h"
#include "metrics/mlflow_runs.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

constexpr std::string_view kDvcLiveSeries = "/plots/metrics/";

bool is_checkpoint(std::string_view folder) {
  return file_name(folder).starts_with("checkpoint-");
}

std::optional<LoggerPath> recognize(const std::string& folder, std::string_view name) {
  if (contains(name, ".tfevents.")) {
    return LoggerPath{Logger::TensorBoard, parse_tensorboard_events, resume_tensorboard_events, folder};
  }
  if (name.starts_with("run-") && name.ends_with(".wandb")) {
    return LoggerPath{Logger::Wandb, parse_wandb_run, resume_wandb_run, folder};
  }
  if (name == "metrics.csv") {
    return LoggerPath{Logger::Lightning, parse_metrics_csv, resume_metrics_csv, folder};
  }
  if (name == "metrics.json" || name == "dvclive.json") {
    return LoggerPath{Logger::DvcLive, parse_metrics_json, resume_metrics_json, folder};
  }
  if (name == "trainer_state.json") {
    return LoggerPath{Logger::Transformers, parse_trainer_state, nullptr,
                      is_checkpoint(folder) ? std::string(parent_path(folder)) : folder};
  }
  if (name.ends_with(".tsv")) {
    const std::string slashed = "/" + folder + "/";
    if (const size_t at = slashed.find(kDvcLiveSeries); at != std::string::npos) {
      return LoggerPath{Logger::DvcLive, parse_dvclive_series, resume_dvclive_series,
                        folder.substr(0, at == 0 ? 0 : at - 1),
                        slashed.substr(at + kDvcLiveSeries.size()).append(name.substr(0, name.rfind('.')))};
    }
  }
  return std::nullopt;
}

/// These hold installed code.
bool is_passed_over(std::string_view name) {
  return name == "__pycache__" || name == ".git" || name == "site-packages" || name == "node_modules";
}

/// Goes by the names in each folder, so that only a logger's file costs a system call of its own.
void find_candidates(const std::string& top, const LogSearch& search, std::vector<LoggerPath>& found,
                     Strings& mlflow_stores) {
  Strings folders{""};
  while (!folders.empty()) {
    const std::string folder = std::move(folders.back());
    folders.pop_back();
    const std::string host_folder = folder.empty() ? top : join_path(top, folder);
    const Descriptor opened = try_open(host_folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!opened) {
      continue;
    }
    if (is_mlflow_run(host_folder)) {
      mlflow_stores.push_back(host_folder);
      continue;
    }
    // MLflow keeps its copies of logged files there.
    const bool has_copies = contains("/" + folder + "/", "/mlruns/");
    for (const FolderEntry& entry : list_folder(opened, host_folder, FolderOrder::Any)) {
      if (entry.type == FolderEntry::Type::File && may_be_database(entry.name) &&
          !search.was_staged(join_path(host_folder, entry.name))) {
        mlflow_stores.push_back(join_path(host_folder, entry.name));
      }
      if (entry.type == FolderEntry::Type::Folder && !is_passed_over(entry.name)) {
        folders.push_back(join_path(folder, entry.name));
      }
      std::optional<LoggerPath> candidate =
          entry.type == FolderEntry::Type::File && !has_copies ? recognize(folder, entry.name) : std::nullopt;
      if (candidate && !search.was_staged(join_path(host_folder, entry.name))) {
        candidate->path = join_path(folder, entry.name);
        candidate->host_path = join_path(host_folder, entry.name);
        if (candidate->logger == Logger::Wandb) {
          candidate->modified_ns = link_status_of(candidate->host_path).modified_ns;
        }
        found.push_back(std::move(*candidate));
      }
    }
  }
}

/// Each checkpoint repeats the history of those before it.
void drop_earlier_checkpoints(std::vector<LoggerPath>& candidates) {
  const auto is_numbered = [](const LoggerPath& candidate) {
    const std::string_view folder = parent_path(candidate.path);
    return candidate.logger == Logger::Transformers && is_checkpoint(folder) &&
           std::isdigit(static_cast<unsigned char>(folder.back())) != 0;
  };
  std::map<std::string, std::string> last;
  for (const LoggerPath& candidate : candidates) {
    if (is_numbered(candidate)) {
      last[candidate.run] = candidate.host_path;
    }
  }
  std::erase_if(candidates, [&](const LoggerPath& candidate) {
    return is_numbered(candidate) && last.at(candidate.run) != candidate.host_path;
  });
}

/// A step that passes a model on does not report the metrics of its training.
bool is_copy_of_input(const Strings& inputs, const LoggerPath& candidate, std::string_view bytes) {
  const auto holds_them = [&](const std::string& path) {
    const FileStatus status = status_of(path);
    return status.is_file() && status.size == bytes.size() && try_read_file(path) == bytes;
  };
  for (const std::string& origin : inputs) {
    if (file_name(origin) == file_name(candidate.path) && holds_them(origin)) {
      return true;
    }
    for (std::string_view tail = candidate.path; !tail.empty();
         tail.remove_prefix(std::min(tail.find('/'), tail.size() - 1) + 1)) {
      if (holds_them(join_path(origin, tail))) {
        return true;
      }
    }
  }
  return false;
}

LoggerFile with_whole_name(const LoggerPath& candidate, LoggerFile content) {
  // The header has the metric's whole name before DVCLive 2, and since then only its last part.
  if (const std::string_view last_part = file_name(candidate.metric); !last_part.empty()) {
    for (Metric& point : content.points) {
      point.name = point.name == last_part ? candidate.metric : point.name;
    }
    if (!content.unfinished.empty()) {
      content.unfinished = {candidate.metric};
    }
  }
  return content;
}

LoggerFile read_candidate(const Strings& inputs, const LoggerPath& candidate) {
  LoggerFile content;
  try {
    // An event file may hold gigabytes of images, which are never read.
    const formats::MappedFile file(candidate.host_path);
    if (!file.bytes().empty() && !is_copy_of_input(inputs, candidate, file.bytes())) {
      content = candidate.parse(file.bytes());
    }
  } catch (const std::runtime_error& error) {
    content.problem = replace_all(error.what(), candidate.host_path, "it");
  }
  return with_whole_name(candidate, std::move(content));
}

}  // namespace

std::vector<LoggerPath> find_logger_files(const LogSearch& search, Strings& mlflow_stores,
                                          Strings& problems) {
  std::vector<LoggerPath> candidates;
  for (const std::string& folder : search.folders) {
    try {
      find_candidates(folder, search, candidates, mlflow_stores);
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const LoggerPath& candidate) {
    // These two are written after the other files of their run.
    const bool is_late =
        candidate.parse == parse_metrics_json ||
        (candidate.logger == Logger::Transformers && !is_checkpoint(parent_path(candidate.path)));
    return std::tuple(candidate.modified_ns, natural_order(candidate.run), is_late,
                      natural_order(candidate.path));
  });
  drop_earlier_checkpoints(candidates);
  return candidates;
}

LoggerFile resume_logger_file(const Strings& inputs, const LoggerPath& file, std::string_view bytes,
                              LoggerCursor& cursor) {
  if (cursor.offset == 0 && is_copy_of_input(inputs, file, bytes)) {
    return {};
  }
  return with_whole_name(file, file.resume != nullptr ? file.resume(bytes, cursor) : file.parse(bytes));
}

std::vector<FoundLog> read_logger_files(const LogSearch& search, Strings& mlflow_stores) {
  Strings problems;
  const std::vector<LoggerPath> candidates = find_logger_files(search, mlflow_stores, problems);
  std::vector<FoundLog> logs = transformed(problems, [](const std::string& problem) {
    return FoundLog{.path = "its folder", .content = {.problem = problem}};
  });
  for (const LoggerPath& candidate : candidates) {
    logs.push_back(
        {candidate.logger, candidate.path, candidate.run, read_candidate(search.inputs, candidate)});
  }
  return logs;
}

bool has_folds(const Tree& tree, const std::function<std::string(const TreeEntry&)>& read) {
  std::vector<FoundLog> logs;
  for (const TreeEntry& entry : tree) {
    const std::optional<LoggerPath> candidate =
        entry.content.is_file() ? recognize(std::string(parent_path(entry.path)), file_name(entry.path))
                                : std::nullopt;
    if (!candidate) {
      continue;
    }
    if (candidate->logger == Logger::Lightning && has_groups_of_rows(read(entry))) {
      return true;
    }
    logs.push_back({.logger = candidate->logger, .run = candidate->run});
  }
  return has_numbered_folds(logs);
}

}  // namespace mlbuild
