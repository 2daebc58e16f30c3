#include "sandbox/processes.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

/// The start of one of a process's files; empty once the process is gone.
std::string read_start(pid_t process, std::string_view name) {
  std::array<char, 512> start{};
  const ssize_t size =
      read(try_open(fmt::format("/proc/{}/{}", process, name), O_RDONLY).get(), start.data(), start.size());
  return {start.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::optional<ProcessStatus> status_of_process(pid_t id) {
  // The line reads "PID (NAME) STATE PARENT ...", and the name may hold anything.
  enum Column : size_t {
    kState,
    kParent,
    kGroup,
    kSession,
    kFirstTime = 11,
    kLastTime = 14,
    kResidentPages = 21,
    kHandledSignals = 31
  };
  const std::string line = read_start(id, "stat");
  const std::vector<std::string_view> columns =
      split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
  if (columns.size() <= kHandledSignals) {
    return std::nullopt;
  }
  const auto number = [&](size_t column) { return parse_number(columns[column]).value_or(0); };
  ProcessStatus status{
      .id = id,
      .parent = static_cast<pid_t>(number(kParent)),
      .group = static_cast<pid_t>(number(kGroup)),
      .session = static_cast<pid_t>(number(kSession)),
      .has_ended = columns[kState] == "Z",
      .resident_bytes = static_cast<uint64_t>(number(kResidentPages)) * sysconf(_SC_PAGESIZE),
      .handled_signals = static_cast<uint64_t>(number(kHandledSignals))};
  for (size_t column = kFirstTime; column <= kLastTime; ++column) {
    status.cpu_seconds += number(column) / static_cast<double>(sysconf(_SC_CLK_TCK));
  }
  return status;
}

}  // namespace

bool ProcessStatus::is_shell() const {
  const std::string program = read_link(fmt::format("/proc/{}/exe", id));
  return contains(Strings{"bash", "dash", "sh", "zsh", "ksh", "busybox"}, std::string(file_name(program)));
}

std::string ProcessStatus::command_line() const {
  std::string line = read_start(id, "cmdline");
  std::ranges::replace(line, '\0', ' ');
  return std::string(trim(line));
}

uint64_t ProcessStatus::bytes_written() const {
  constexpr std::string_view kName = "wchar:";
  const std::string table = read_start(id, "io");
  for (const std::string_view line : split(table, '\n')) {
    if (line.starts_with(kName)) {
      return static_cast<uint64_t>(parse_number(trim(line.substr(kName.size()))).value_or(0));
    }
  }
  return 0;
}

Strings ProcessStatus::files_being_written() const {
  const std::string folder = fmt::format("/proc/{}/fd", id);
  Strings paths;
  // The process may have ended, or hide its files.
  const auto entries = unless_failed([&] { return list_folder(folder); });
  for (const FolderEntry& entry : entries.value_or(std::vector<FolderEntry>())) {
    // The mode of such a link tells how the file was opened.
    if (const std::string link = join_path(folder, entry.name); (link_status_of(link).mode & S_IWUSR) != 0) {
      paths.push_back(read_link(link));
    }
  }
  return paths;
}

std::vector<ProcessStatus> descendants() {
  std::vector<ProcessStatus> all;
  for (const FolderEntry& entry : list_folder("/proc")) {
    const std::optional<double> id = parse_number(entry.name);
    if (const auto status = id ? status_of_process(static_cast<pid_t>(*id)) : std::nullopt) {
      all.push_back(*status);
    }
  }
  std::vector<ProcessStatus> found{{.id = getpid()}};
  for (size_t i = 0; i < found.size(); ++i) {
    const pid_t parent = found[i].id;
    std::ranges::copy_if(all, std::back_inserter(found),
                         [&](const ProcessStatus& status) { return status.parent == parent; });
  }
  found.erase(found.begin());
  return found;
}

}  // namespace mlbuild
