#include "sandbox/tracing/trace_writer.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "environment/host/host_state.h"
#include "sandbox/tracing/path_lookup.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

constexpr std::string_view kReportPrefix = "/run/mlbuild/report/";
constexpr size_t kMostMissing = 5000;
constexpr int kDeepestInterpreter = 4;

constexpr size_t kMostDigested = 2000;
constexpr uint64_t kLargestDigested = 128 * kKiB;

template <class T>
bool read_at(const Descriptor& file, uint64_t offset, T& value) {
  return pread(file.get(), &value, sizeof(T), static_cast<off_t>(offset)) > 0;
}

/// The loader of a program, or the interpreter of a script.
std::string interpreter_of(const std::string& program) {
  const Descriptor file = try_open(program, O_RDONLY | O_NONBLOCK);
  Elf64_Ehdr header{};
  if (!file || !read_at(file, 0, header)) {
    return {};
  }
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return script_interpreter(program);
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64) {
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

/// Before it starts a command, `uv run` lists the installed packages, and so does the Python that it asks
/// about itself. Neither acts on them, unless packages were asked for with --with.
bool is_uv_starting_up(const std::string& folder, uint32_t process) {
  if (file_name(folder) != "site-packages") {
    return false;
  }
  const std::string line = try_read_file("/proc/" + std::to_string(process) + "/cmdline").value_or("");
  const std::vector<std::string_view> words = split(line, '\0');
  const auto adds_packages = [](std::string_view word) { return word.starts_with("--with") || word == "-w"; };
  if (words.size() > 2 && file_name(words[0]) == "uv" && words[1] == "run") {
    return std::ranges::none_of(words, adds_packages);
  }
  return words.size() > 2 && words[1] == "-I" && contains(words.back(), "python.get_interpreter_info");
}

}  // namespace

TraceWriter::TraceWriter(const SandboxSpec& spec, Descriptor file, FileDigests* digests, const HostRoot& host)
    : spec_(spec),
      file_(std::move(file)),
      digests_(digests),
      host_(host),
      hidden_(spec, host, std::bind_front(&TraceWriter::write_once, this),
              std::bind_front(&TraceWriter::refuse, this)) {
  if (!spec.watched_tree.empty()) {
    mirrors_.emplace(spec, host, std::bind_front(&TraceWriter::write_once, this),
                     std::bind_front(&TraceWriter::refuse, this));
    workspace_ = std::make_unique<WorkspaceTrace>(spec.watched_tree, *mirrors_, [this](const Access& access) {
      if (!is_within_any(join_path(spec_.watched_tree, access.path), spec_.mounted_folders)) {
        write_once(access);
      }
    });
  }
}

std::string TraceWriter::tidy(const std::string& path) {
  return contains(path, "/..") ? "/" + path.substr(std::min(path.find_first_not_of('/'), path.size()))
                               : normal_path(path);
}

bool TraceWriter::is_own(const std::string& path) const {
  size_t own = 0;
  for (const std::string& folder : spec_.own_folders) {
    own = is_within(path, folder) ? std::max(own, folder.size()) : own;
  }
  return own > 0 && std::ranges::none_of(spec_.host, [&](const HostFolder& folder) {
           return folder.shown && folder.path.size() > own && is_within(path, folder.path);
         });
}

/// The workspace's Python installations are the host's, by whichever path the step names them.
std::string TraceWriter::host_spelling(const std::string& path) const {
  const std::string normal = spec_.view.installations.empty() ? "" : normal_path(path);
  const bool is_installed = is_within(normal, spec_.work_tree) && !spec_.workspace.empty() &&
                            is_within_any(path_below(normal, spec_.work_tree), spec_.view.installations);
  return is_installed ? join_path(spec_.workspace, path_below(normal, spec_.work_tree)) : path;
}

/// Most calls are about the host's folders, and meet no link that could lead to a mirror.
Mirrors::Reached TraceWriter::reach(const std::string& path, const Mirrors::Call& call) {
  if (!mirrors_ || (!contains(path, "/..") && !mirrors_->concerns(normal_path(path)) && !meets_link(path))) {
    return {};
  }
  hidden_.check_climb(path);
  Mirrors::Reached reached = mirrors_->reach(path, call);
  for (const std::string& link : reached.links) {
    workspace_->use_link(link);
  }
  return reached;
}

Descriptor TraceWriter::use(const std::string& spelled, Use how, uint32_t process, bool follows) {
  const bool opens = how == Use::Open;
  if (spelled.ends_with("/bin/python")) {
    note_uv_run(process);
  }
  // A file that is swapped for another and back shows only in the uses in between.
  if (const auto known = known_files_.find(spelled); known != known_files_.end() &&
                                                     !(opens && known->second.is_folder()) &&
                                                     known->second == status_of(spelled)) {
    return {};
  }
  if (spelled.starts_with(kReportPrefix)) {
    python_report(std::string_view(spelled).substr(kReportPrefix.size()), process);
    return {};
  }
  std::string path = host_spelling(spelled);
  const Intent intent = how == Use::Execute ? Intent::Run : opens ? Intent::Read : Intent::Status;
  Mirrors::Reached reached =
      reach(path, {intent, follows, git_.use_of(process) == GitCalls::Use::Files,
                   !opens || !mirrors_ || !excused_listings_.contains({process, tidy(path)})});
  path = reached.is_by_real_path ? reached.path : path;
  const std::string normal = normal_path(path);
  const bool is_in_tree = workspace_ && is_within(reached.path, spec_.watched_tree);
  if (workspace_ &&
      (is_in_tree || is_own(normal) || is_within(normal, "/proc") || is_within(normal, "/dev"))) {
    use_workspace(path, how, process);
  }
  if (reached.is_outside || reached.is_linked || is_within_any(normal, spec_.unwatched)) {
    return std::move(reached.original);
  }
  if (!mirrors_ && how != Use::Create) {
    hidden_.check_real_path(normal);
  }
  if (is_own(normal)) {
    use_own(path, how, process);
  } else if (!is_in_tree && (reached.path.empty() || !mirrors_->concerns(normal))) {
    use_host(tidy(path), opens, process);
  }
  return std::move(reached.original);
}

void TraceWriter::change(const std::string& spelled, Access::Kind kind, Intent intent) {
  const bool follows = intent == Intent::Overwrite || intent == Intent::Modify;
  const Mirrors::Reached reached = reach(host_spelling(spelled), {intent, follows});
  const std::string& path = reached.is_by_real_path ? reached.path : spelled;
  if (intent == Intent::Overwrite) {
    workspace_->overwrite(path);
    return;
  }
  workspace_->change(path, kind);
  if (intent == Intent::Modify) {
    workspace_->use(path, Access::Kind::Lookup, 0, std::string(kBytesUsed));
  }
}

void TraceWriter::note_uv_run(uint32_t process) {
  const std::string about = "/proc/" + std::to_string(process);
  const std::string line = try_read_file(about + "/cmdline").value_or("");
  const std::vector<std::string_view> words = split(line, '\0');
  if (words.empty() || file_name(words[0]) != "uv" || std::ranges::count(words, "run") == 0) {
    return;
  }
  if (const std::string folder = read_link(about + "/cwd"); is_within(folder, spec_.work_tree)) {
    write_once({Access::Kind::UvRun, std::string(path_below(folder, spec_.work_tree)),
                join({words.begin(), words.end()}, " ")});
  }
}

void TraceWriter::check_git(const std::string& path, uint32_t process) {
  if (!spec_.view.unshown_git.empty() && contains(path, ".git") &&
      is_within(normal_path(path), path_from(spec_.work_tree, spec_.view.unshown_git)) &&
      git_.needs_repository(process)) {
    refuse({Refusal::Kind::Git});
  }
}

std::optional<Descriptor> TraceWriter::original_for_git(const std::string& path, bool follows,
                                                        uint32_t process) {
  check_git(path, process);
  const GitCalls::Use use = git_.use_of(process);
  if (!mirrors_ || spec_.workspace.empty() || (use != GitCalls::Use::State && !contains(path, "/.git/"))) {
    return std::nullopt;
  }
  return file_for_git(mirrors_->origin_of(normal_path(path)), follows, use, spec_, host_);
}

void TraceWriter::follow_links_in(const std::string& path) {
  const FileStatus status = link_status_of(path);
  if (status.is_folder()) {
    for (const FolderEntry& entry :
         unless_failed([&] { return list_folder(path); }).value_or(std::vector<FolderEntry>())) {
      if (entry.type != FolderEntry::Type::File) {
        follow_links_in(join_path(path, entry.name));
      }
    }
  } else if (const std::string target = status.is_link() ? reach(path, {}).path : "";
             !target.empty() && !spec_.scratch_holds(target) &&
             (is_within(target, spec_.top()) || is_within(target, "/tmp"))) {
    const bool is_output =
        is_within(target, spec_.watched_tree) && spec_.view.hides(path_below(target, spec_.watched_tree));
    if (!is_output) {
      reach(target, {Intent::Move});
      workspace_->use(target, Access::Kind::Tree);
    }
  }
}

void TraceWriter::follow_links_in_outputs() {
  follow_links_in(spec_.output_tree);
  for (const std::string& place : spec_.view.outputs) {
    for (const std::string& path :
         contains(place, "*") ? expand_glob(spec_.watched_tree, place) : Strings{place}) {
      follow_links_in(path_from(spec_.watched_tree, path));
    }
  }
}

void TraceWriter::use_workspace(const std::string& path, Use how, uint32_t process) {
  if (how == Use::Execute && path.ends_with(".py") && script_interpreter(path).starts_with('/')) {
    workspace_->use(path, Access::Kind::Code, 0, "#!");
  } else if (how == Use::Presence || workspace_->overlooks(path, process)) {
    workspace_->use(path, Access::Kind::Presence);
  } else if (how == Use::Open && excused_listings_.erase({process, tidy(path)}) == 0) {
    workspace_->use(path, Access::Kind::Listing, program_number(process), std::string(kBytesUsed));
  } else {
    workspace_->use(path, Access::Kind::Lookup);
  }
}

/// One of the step's own files may be a link to the host's.
void TraceWriter::use_own(const std::string& path, Use how, uint32_t process) {
  const bool opens = how == Use::Open;
  auto [exists, reached] = look_up_path(path);
  if (exists) {
    // This process is not confined, and the step cannot open the rest of /tmp.
    if (spec_.isolation == Isolation::Landlock && !is_within(reached, spec_.top())) {
      note_missing(reached);
    }
  } else {
    note_missing(normal_path(path));
    if (how != Use::Create) {
      hidden_.check_missing(normal_path(path), opens && !excused_listings_.contains({process, tidy(path)}));
    }
    if (const std::string folder = reached.empty() ? real_path(std::string(parent_path(path))) : "";
        !folder.empty()) {
      reached = join_path(folder, file_name(path));
      if (spec_.notes_all_missing) {
        note_missing(reached);
      }
    }
  }
  if (reached.starts_with('/') && !is_own(reached) && !is_within_any(reached, spec_.unwatched)) {
    use_host(reached, opens, process);
  }
}

void TraceWriter::use_host(const std::string& path, bool opens, uint32_t process) {
  const FileStatus status = status_of(path);
  if (!status.is_folder()) {
    const auto [known, is_new] = known_files_.try_emplace(path, status);
    if (is_new || std::exchange(known->second, status) != status) {
      write_lookup({Access::Kind::Lookup, path, {}, status});
    }
    return;
  }
  known_files_[path] = status;
  write_once({Access::Kind::Lookup, path, {}, status, 0});
  if (opens && excused_listings_.erase({process, path}) == 0 && !is_uv_starting_up(path, process)) {
    const Digest names = digests_ != nullptr ? digest_of_folder(path) : Digest();
    write_once({Access::Kind::Listing, path, {}, status, program_number(process), names});
  }
}

void TraceWriter::write_lookup(Access lookup) {
  const bool has_content = lookup.status.is_file() && !contains(lookup.path, "/__pycache__/");
  if (has_content && digests_ != nullptr) {
    lookup.content = digest_of_file(lookup.path, *digests_);
  } else if (has_content && lookup.status.size <= kLargestDigested && ++digested_ <= kMostDigested) {
    write_with_content(std::move(lookup));
    return;
  }
  write_once(lookup);
}

/// A small step is spared a thread, and a durable trace must be complete at any moment.
void TraceWriter::write_with_content(Access access) {
  constexpr size_t kMostWaitedFor = 500;
  has_thread_ = digests_ == nullptr && ++contents_taken_ > kMostWaitedFor;
  if (has_thread_) {
    contents_.add_later(std::move(access));
    return;
  }
  access.content = contents_.of(access);
  write_once(access);
}

uint32_t TraceWriter::program_number(uint32_t process) const {
  const auto found = program_numbers_.find(process);
  return found == program_numbers_.end() ? 0 : found->second;
}

void TraceWriter::note_missing(const std::string& path) {
  // Mostly these only serve hints after a failure, so a step that probes without end cannot fill the trace.
  if ((missing_ < kMostMissing || spec_.notes_all_missing) && !is_within(path, spec_.output_tree)) {
    const size_t before = written_.size();
    write_once({Access::Kind::Missing, path, {}, {}, 0});
    missing_ += written_.size() - before;
  }
}

void TraceWriter::execute(const std::string& path, uint32_t process) {
  begin_program(process);
  use_program(path);
  git_.note_start(path, process);
}

void TraceWriter::begin_program(uint32_t process) {
  program_numbers_[process] = ++programs_;
  if (workspace_) {
    workspace_->forget(process);
  }
}

/// The kernel opens a program's loader and a script's interpreter itself, so they are added here.
void TraceWriter::use_program(const std::string& path, int depth) {
  git_.note_start(path, 0);
  use(path, Use::Execute, 0);
  // A venv's python is a link to the host's.
  if (const std::string real = is_within_any(path, spec_.unwatched) ? real_path(path) : ""; !real.empty()) {
    use(real, Use::Status, 0);
  }
  if (depth < kDeepestInterpreter && !executed_.contains(path)) {
    if (const std::string interpreter = interpreter_of(path); interpreter.starts_with('/')) {
      use_program(interpreter, depth + 1);
    }
    if (known_files_.contains(path)) {
      executed_.insert(path);
    }
  }
}

void TraceWriter::network(const std::string& words) {
  write_once({Access::Kind::Network, {}, words, {}, 0});
}

void TraceWriter::connection(const std::string& words, uint32_t process) {
  const auto purpose = purposes_.find(process);
  network(purpose != purposes_.end() ? purpose->second : words);
}

void TraceWriter::write_once(const Access& access) {
  const std::string bytes = encode(access);
  if (written_.insert(Digest::of(bytes)).second) {
    buffer_ += bytes;
    if (digests_ != nullptr) {
      flush();
    }
  }
}

void TraceWriter::flush() {
  std::ranges::for_each(contents_.finish(), std::bind_front(&TraceWriter::write_once, this));
  write_all(file_, std::exchange(buffer_, {}), "the step's trace");
}

}  // namespace mlbuild
