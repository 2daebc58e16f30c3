#include "exec/trace_writer.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/path.h"

namespace mlbuild {
namespace {

constexpr std::string_view kReportPrefix = "/run/mlbuild/report/";
constexpr size_t kMostMissing = 5000;
constexpr int kDeepestInterpreter = 4;

template <class T>
bool read_at(const Descriptor& file, uint64_t offset, T& value) {
  return pread(file.get(), &value, sizeof(T), static_cast<off_t>(offset)) > 0;
}

std::string elf_interpreter(const Descriptor& file) {
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return {};
  }
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    std::array<char, PATH_MAX> path{};
    if (read_at(file, header.e_phoff + i * header.e_phentsize, segment) && segment.p_type == PT_INTERP &&
        read_at(file, segment.p_offset, path)) {
      path.back() = '\0';
      return path.data();
    }
  }
  return {};
}

std::string interpreter_of(const std::string& program) {
  const Descriptor file = try_open(program, O_RDONLY | O_NONBLOCK);
  std::array<char, 256> start{};
  if (!file || !read_at(file, 0, start)) {
    return {};
  }
  start.back() = '\0';
  const std::string_view text = start.data();
  return text.starts_with(ELFMAG) ? elf_interpreter(file) : script_interpreter(text);
}

bool is_within_any(std::string_view path, const Strings& folders) {
  return std::ranges::any_of(folders, [path](const std::string& folder) { return is_within(path, folder); });
}

/// Without the `.` parts and doubled slashes. `..` has to stay, as it may follow a link.
std::string tidy(const std::string& path) {
  return contains(path, "/..") ? "/" + path.substr(std::min(path.find_first_not_of('/'), path.size()))
                               : normal_path(path);
}

}  // namespace

bool TraceWriter::is_own(const std::string& path) const {
  size_t own = 0;
  for (const std::string& folder : spec_.own_folders) {
    own = is_within(path, folder) ? std::max(own, folder.size()) : own;
  }
  return own > 0 && std::ranges::none_of(spec_.host, [&](const HostFolder& folder) {
           return folder.shown && folder.path.size() > own && is_within(path, folder.path);
         });
}

void TraceWriter::use(const std::string& path, bool opens, uint32_t process) {
  if (known_files_.contains(path)) {
    return;
  }
  if (path.starts_with(kReportPrefix)) {
    python_report(std::string_view(path).substr(kReportPrefix.size()), process);
    return;
  }
  const std::string normal = normal_path(path);
  if (is_within_any(normal, spec_.unwatched)) {
    return;
  }
  if (is_own(normal)) {
    use_own(path, opens, process);
  } else {
    use_host(tidy(path), opens, process);
  }
}

/// One of the step's own files may be a link to the host's.
void TraceWriter::use_own(const std::string& path, bool opens, uint32_t process) {
  const Descriptor file = try_open(path, O_PATH);
  std::string reached;
  if (file) {
    reached = read_link("/proc/self/fd/" + std::to_string(file.get()));
  } else {
    note_missing(normal_path(path));
    if (const std::string folder = real_path(std::string(parent_path(path))); !folder.empty()) {
      reached = join_path(folder, file_name(path));
    }
  }
  if (reached.starts_with('/') && !is_own(reached) && !is_within_any(reached, spec_.unwatched)) {
    use_host(reached, opens, process);
  }
}

void TraceWriter::use_host(const std::string& path, bool opens, uint32_t process) {
  const FileStatus status = status_of(path);
  if (!status.is_folder()) {
    known_files_.insert(path);
  }
  write_once({Access::Kind::Lookup, path, {}, status, 0});
  if (status.is_folder() && opens && excused_listings_.erase({process, path}) == 0) {
    write_once({Access::Kind::Listing, path, {}, status, process});
  }
}

/// A report reads EVENT/NAME/FOLDER; see sitecustomize.py.
void TraceWriter::python_report(std::string_view report, uint32_t process) {
  const std::string_view event = report.substr(0, report.find('/'));
  report.remove_prefix(std::min(event.size() + 1, report.size()));
  const std::string name(report.substr(0, report.find('/')));
  const std::string folder = normal_path(report.substr(name.size()));
  if (!folder.starts_with('/') || is_within_any(folder, spec_.unwatched)) {
    return;
  }
  if (event == "lists") {
    excused_listings_.emplace(process, folder);
  } else if (event == "started") {
    write_once({Access::Kind::PythonStarted, folder, {}, {}, process});
    written_.erase(Digest::of(encode(Access{Access::Kind::Listing, folder, {}, status_of(folder), process})));
  } else if (!is_own(folder)) {
    write_once({Access::Kind::Module, folder, name, status_of(folder), 0});
  } else if (!status_of(join_path(folder, name + ".py")).exists() &&
             !status_of(join_path(folder, name)).exists()) {
    note_missing(join_path(folder, name + ".py"));
    note_missing(join_path(folder, name + "/__init__.py"));
  }
}

void TraceWriter::note_missing(const std::string& path) {
  // These only serve hints after a failure, so a step that probes without end cannot fill the trace.
  if (missing_ < kMostMissing && !is_within(path, spec_.output_tree)) {
    const size_t before = written_.size();
    write_once({Access::Kind::Missing, path, {}, {}, 0});
    missing_ += written_.size() - before;
  }
}

void TraceWriter::execute(const std::string& path, int depth) {
  use(path, false, 0);
  // A venv's python is a link to the host's.
  if (const std::string real = is_within_any(path, spec_.unwatched) ? real_path(path) : ""; !real.empty()) {
    use(real, false, 0);
  }
  if (depth < kDeepestInterpreter && !executed_.contains(path)) {
    if (const std::string interpreter = interpreter_of(path); interpreter.starts_with('/')) {
      execute(interpreter, depth + 1);
    }
    if (known_files_.contains(path)) {
      executed_.insert(path);
    }
  }
}

void TraceWriter::network() {
  write_once({Access::Kind::Network, {}, {}, {}, 0});
}

void TraceWriter::write_once(const Access& access) {
  const std::string bytes = encode(access);
  if (written_.insert(Digest::of(bytes)).second) {
    buffer_ += bytes;
    if (spec_.durable_trace) {
      flush();
    }
  }
}

void TraceWriter::flush() {
  write_all(file_, std::exchange(buffer_, {}), "the step's trace");
}

}  // namespace mlbuild
