#pragma once

#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "environment/host/access.h"
#include "sandbox/sandbox_spec.h"
#include "sandbox/tracing/git_calls.h"
#include "sandbox/tracing/hidden_files.h"
#include "sandbox/tracing/host_contents.h"
#include "sandbox/tracing/mirrors.h"
#include "sandbox/tracing/workspace_trace.h"
#include "store/file_digests.h"

namespace mlbuild {

/// Turns the paths that a step uses into a trace. It runs in the supervisor, which sees the same files as the
/// step.
class TraceWriter {
 public:
  /// `digests` is null unless the trace is durable.
  TraceWriter(const SandboxSpec& spec, Descriptor file, FileDigests* digests, const HostRoot& host);

  enum class Use : uint8_t { Presence, Status, Open, Create, Execute };

  /// `path` is absolute, as the step spelled it. Opening a folder counts as listing it. Gives the original if
  /// the path leads to a placeholder.
  Descriptor use(const std::string& path, Use how, uint32_t process, bool follows = true);

  /// For an observed step that makes, removes or alters what is at a path.
  void change(const std::string& path, Access::Kind kind, Intent intent);

  /// git tells a repository's state from the host's own files. Nothing for another process or another path.
  std::optional<Descriptor> original_for_git(const std::string& path, bool follows, uint32_t process);

  /// Once the step has ended: what a link in an output leads to will be copied there, and so is used.
  void follow_links_in_outputs();

  /// The first refusal stops the step.
  void refuse(Refusal refusal) { refusal_ = refusal_ ? refusal_ : std::move(refusal); }
  const Refusal& refusal() const { return refusal_; }

  void execute(const std::string& path, uint32_t process);

  /// Notes a program's start in two halves, for a process that is made in between.
  void use_program(const std::string& path, int depth = 0);
  void begin_program(uint32_t process);

  /// The words are for network_use_of. A connection has them only if Python did not give its purpose.
  void network(const std::string& words);
  void connection(const std::string& words, uint32_t process);

  void flush();
  bool has_thread() const { return has_thread_; }

 private:
  /// Without the `.` parts and doubled slashes. `..` has to stay, as it may follow a link.
  static std::string tidy(const std::string& path);
  bool is_own(const std::string& path) const;
  std::string host_spelling(const std::string& path) const;
  Mirrors::Reached reach(const std::string& path, const Mirrors::Call& call);
  void follow_links_in(const std::string& path);
  void note_uv_run(uint32_t process);
  void check_git(const std::string& path, uint32_t process);
  void variable_report(std::string_view event, const std::string& name);
  void use_workspace(const std::string& path, Use how, uint32_t process);
  void use_own(const std::string& path, Use how, uint32_t process);
  void use_host(const std::string& path, bool opens, uint32_t process);
  void write_lookup(Access lookup);
  void write_with_content(Access access);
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
  const HostRoot& host_;
  std::unique_ptr<WorkspaceTrace> workspace_;  ///< This and the mirrors are for an observed step.
  std::optional<Mirrors> mirrors_;
  HiddenFiles hidden_;
  GitCalls git_;
  Refusal refusal_;
  std::string buffer_;
  std::unordered_set<Digest> written_;
  /// Host paths, as the trace last had them.
  std::unordered_map<std::string, FileStatus> known_files_;
  std::unordered_set<Digest> searches_;
  std::unordered_map<uint32_t, uint32_t> program_numbers_;  ///< By process, until its Python is ready.
  std::unordered_set<std::string> executed_;
  std::set<std::pair<uint32_t, std::string>> excused_listings_;
  std::unordered_map<uint32_t, std::string> purposes_;  ///< Of the connections of each thread.
  uint32_t programs_ = 0;
  HostContents contents_;
  size_t contents_taken_ = 0;
  bool has_thread_ = false;
  size_t digested_ = 0;
  size_t missing_ = 0;
};

}  // namespace mlbuild
