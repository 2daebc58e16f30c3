#pragma once

#include <set>
#include <string>
#include <unordered_set>

#include "environment/access.h"
#include "exec/sandbox_spec.h"

namespace mlbuild {

/// Turns the paths that a step uses into a trace. It runs in the keeper, which sees the same files as the
/// step.
class TraceWriter {
 public:
  TraceWriter(const SandboxSpec& spec, Descriptor file) : spec_(spec), file_(std::move(file)) {}

  /// `path` is absolute, as the step spelled it. Opening a folder counts as listing it.
  void use(const std::string& path, bool opens, uint32_t process);

  /// The kernel opens a program's loader and a script's interpreter itself, so they are added here.
  void execute(const std::string& path, int depth = 0);

  void network();
  void flush();

 private:
  bool is_own(const std::string& path) const;
  void use_own(const std::string& path, bool opens, uint32_t process);
  void use_host(const std::string& path, bool opens, uint32_t process);
  void python_report(std::string_view report, uint32_t process);
  void note_missing(const std::string& path);
  void write_once(const Access& access);

  const SandboxSpec& spec_;
  Descriptor file_;
  std::string buffer_;
  std::unordered_set<Digest> written_;
  std::unordered_set<std::string> known_files_;  ///< Host paths, other than folders, that are in the trace.
  std::unordered_set<std::string> executed_;
  std::set<std::pair<uint32_t, std::string>> excused_listings_;
  size_t missing_ = 0;
};

}  // namespace mlbuild
