#pragma once

#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "environment/host/access.h"
#include "environment/host/python_folder.h"
#include "sandbox/sandbox_spec.h"
#include "sandbox/workspace_trace.h"
#include "store/file_digests.h"

namespace mlbuild {

/// Turns the paths that a step uses into a trace. It runs in the supervisor, which sees the same files as the
/// step.
class TraceWriter {
 public:
  /// `digests` is null unless the trace is durable.
  TraceWriter(const SandboxSpec& spec, Descriptor file, FileDigests* digests);

  /// Null unless the step has a snapshot of the workspace.
  WorkspaceTrace* workspace() { return workspace_.get(); }

  enum class Use : uint8_t { Presence, Status, Open, Execute };

  /// `path` is absolute, as the step spelled it. Opening a folder counts as listing it.
  void use(const std::string& path, Use how, uint32_t process);

  void execute(const std::string& path, uint32_t process);

  /// Notes a program's start in two halves, for a process that is made in between.
  void use_program(const std::string& path, int depth = 0);
  void begin_program(uint32_t process);

  /// The words are for network_use_of. A connection has them only if Python did not give its purpose.
  void network(const std::string& words);
  void connection(const std::string& words, uint32_t process);

  void flush();

 private:
  struct SearchedFolder {
    FileStatus status;
    PythonFolder listing;
    std::unordered_set<std::string> searches;
  };

  bool is_own(const std::string& path) const;
  void use_workspace(const std::string& path, Use how, uint32_t process);
  void use_own(const std::string& path, bool opens, uint32_t process);
  void use_host(const std::string& path, bool opens, uint32_t process);
  Digest file_digest(const std::string& path, const FileStatus& status);
  uint32_t program_number(uint32_t process) const;
  void python_report(std::string_view report, uint32_t process);
  void code_report(std::string_view event, const std::string& word, const std::string& path,
                   uint32_t process);
  void python_search(const std::string& folder, const std::string& name);
  void python_search_own(const std::string& spelled, const std::string& name);
  void note_missing(const std::string& path);
  void write_once(const Access& access);

  const SandboxSpec& spec_;
  Descriptor file_;
  FileDigests* digests_;
  std::unique_ptr<WorkspaceTrace> workspace_;
  std::string buffer_;
  std::unordered_set<Digest> written_;
  /// Host paths, as the trace last had them.
  std::unordered_map<std::string, FileStatus> known_files_;
  std::unordered_map<std::string, SearchedFolder> searched_;
  std::unordered_map<uint32_t, uint32_t> program_numbers_;  ///< By process, until its Python is ready.
  std::unordered_set<std::string> executed_;
  std::set<std::pair<uint32_t, std::string>> excused_listings_;
  std::unordered_map<uint32_t, std::string> purposes_;  ///< Of the connections of each thread.
  uint32_t programs_ = 0;
  size_t digested_ = 0;
  size_t missing_ = 0;
};

}  // namespace mlbuild
