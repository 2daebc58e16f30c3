#include "sandbox/tracing/mirrors.h"

#include <array>
#include <deque>

#include "action/observed_input.h"
#include "base/unless_failed.h"
#include "sandbox/tracing/path_lookup.h"

namespace mlbuild {
namespace {

using MirrorKind = Mirror::Kind;

void set_modified(const std::string& path, int64_t time) {
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec value{time / kSecond, time % kSecond};
  const std::array times{value, value};
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

/// What mlbuild puts in a folder does not make it any newer.
class KeptTime {
 public:
  explicit KeptTime(std::string_view folder) : folder_(folder) {}
  KeptTime(const KeptTime&) = delete;
  KeptTime& operator=(const KeptTime&) = delete;
  ~KeptTime() { set_modified(folder_, time_); }

 private:
  std::string folder_;
  int64_t time_ = status_of(folder_).modified_ns;
};

bool is_in_git_folder(const std::string& path) {
  return contains(path + "/", "/.git/");
}

}  // namespace

bool Mirrors::is_installed(const std::string& path) const {
  const auto holds_it = [&](const std::string& folder) {
    return is_within(folder, spec_.workspace) && is_within(path, folder);
  };
  return std::ranges::any_of(spec_.mounts, holds_it, &Mount::target) ||
         std::ranges::any_of(spec_.host,
                             [&](const HostFolder& folder) { return folder.shown && holds_it(folder.path); });
}

/// The innermost. A folder that the host shows lies in none, unless it is one itself.
const Mirror* Mirrors::mirror_of(const std::string& path) const {
  const auto mirror =
      std::ranges::find_if(spec_.mirrors, [&](const Mirror& each) { return is_within(path, each.place); });
  if (mirror == spec_.mirrors.end() || mirror->kind == MirrorKind::None) {
    return nullptr;
  }
  const HostFolder* nearest = nullptr;
  for (const HostFolder& folder : spec_.host) {
    nearest = is_within(path, folder.path) ? &folder : nearest;
  }
  return nearest != nullptr && nearest->shown && nearest->path.size() > mirror->place.size() ? nullptr
                                                                                             : &*mirror;
}

std::string Mirrors::origin_of(const std::string& path) const {
  const Mirror* mirror = mirror_of(path);
  return mirror == nullptr || mirror->origin.empty()
             ? ""
             : join_path(mirror->origin, path_below(path, mirror->place));
}

bool Mirrors::shows(const Mirror& mirror, const std::string& below) const {
  if (mirror.kind == MirrorKind::Workspace) {
    return spec_.view.lazy_top(below) != nullptr;
  }
  return mirror.kind != MirrorKind::WithoutDotFiles || !below.starts_with('.');
}

/// Gives the status of what is at the path afterwards, without following a link.
FileStatus Mirrors::provide(const std::string& path) {
  FileStatus status = link_status_of(path);
  const Mirror* mirror = mirror_of(path);
  if (mirror == nullptr || states_.contains(path)) {
    return status;
  }
  const std::string below(path_below(path, mirror->place));
  if (!shows(*mirror, below)) {
    return status;
  }
  if (mirror->is_in_place) {
    states_[path] = State::Provided;
  } else if (status.exists() || (!below.empty() && filled_.contains(std::string(parent_path(path))))) {
    states_[path] = status.exists() ? State::Own : State::Absent;
  } else {
    const KeptTime kept(parent_path(path));
    status = copy_workspace_link(path) ? link_status_of(path) : make(path, *mirror);
  }
  return status;
}

/// Says no unless the workspace has a link there that leads to the same file in the step. One into `.git` or
/// `~/.cache` does not, and is shown as what it points to.
bool Mirrors::copy_workspace_link(const std::string& path) {
  const std::string origin = is_within(path, spec_.watched_tree) ? origin_of(path) : "";
  const std::string text = origin.empty() ? "" : host_.link(origin);
  if (text.empty() || symlink(text.c_str(), path.c_str()) != 0) {
    return false;
  }
  states_[path] = State::Provided;
  if (const FileStatus wanted = host_.status(origin); wanted.is_file() || wanted.is_folder()) {
    const Walk way = walk(path, {});
    const bool is_inside = is_within(way.end, spec_.watched_tree);
    const bool is_hidden = is_inside && spec_.view.hides(path_below(way.end, spec_.watched_tree));
    const std::string found = mirror_of(way.end) != nullptr ? origin_of(way.end) : way.end;
    if (!is_hidden && (!way.status.exists() || host_.status(found) != wanted)) {
      unlink(path.c_str());
      return false;
    }
    if (!is_inside) {
      leading_out_[path] = text;
    }
  }
  write_({.kind = Access::Kind::Copied, .path = path, .status = link_status_of(path)});
  return true;
}

FileStatus Mirrors::make(const std::string& path, const Mirror& mirror) {
  const std::string below(path_below(path, mirror.place));
  const bool is_workspace = mirror.kind == MirrorKind::Workspace;
  const Descriptor found = mirror.origin.empty() ? Descriptor() : host_.find(origin_of(path), is_workspace);
  FileStatus original = found ? status_of(found) : FileStatus();
  if (const TreeEntry* top = is_workspace && !found ? spec_.view.lazy_top(below) : nullptr;
      top != nullptr && top->path == below) {
    original.mode = top->content.is_folder() ? S_IFDIR : S_IFREG;  // It is elsewhere.
  }
  states_[path] = State::Provided;
  if (original.is_folder()) {
    mkdir(path.c_str(), 0755);
    set_modified(path, original.modified_ns);
  } else if (original.is_file()) {
    mknod(path.c_str(), S_IFREG, 0);
  } else if (original.is_link()) {
    const std::string text = host_.link(origin_of(path));
    const bool leaves = mirror.place != mirror.origin && text.starts_with("..");
    const std::string target = leaves ? path_from(parent_path(origin_of(path)), text) : text;
    std::ignore = symlink(target.c_str(), path.c_str());
    write_({.kind = Access::Kind::Copied, .path = path, .status = link_status_of(path)});
  } else {
    states_[path] = State::Absent;
    return {};
  }
  // A file at the top of the step's root cannot be made, and few machines have one.
  const FileStatus made = link_status_of(path);
  if (!made.exists() && parent_path(path) != "/") {
    refuse_({Refusal::Kind::OutOfReach, origin_of(path)});
  }
  return made;
}

void Mirrors::fill(const std::string& folder) {
  const Mirror* mirror = mirror_of(folder);
  if (mirror == nullptr || mirror->is_in_place || filled_.contains(folder)) {
    return;
  }
  const std::string below(path_below(folder, mirror->place));
  const bool is_listed = mirror->kind != MirrorKind::Workspace || spec_.view.lazy_top(below) != nullptr;
  Strings names;
  if (const Descriptor original = is_listed && shows(*mirror, below) && !mirror->origin.empty()
                                      ? host_.find(origin_of(folder))
                                      : Descriptor()) {
    const auto listing = unless_failed([&] { return list_folder(HostRoot::path_of(original)); });
    names = names_of(listing.value_or(std::vector<FolderEntry>()));
  }
  if (mirror->kind == MirrorKind::Workspace) {
    for (const TreeEntry& entry : spec_.view.lazy_below(below)) {
      if (parent_path(entry.path) == below) {
        names.emplace_back(file_name(entry.path));
      }
    }
  }
  const KeptTime kept(folder);
  for (const std::string& name : names) {
    const std::string path = join_path(folder, name);
    if (mirror_of(path) == mirror && !states_.contains(path) && shows(*mirror, join_path(below, name)) &&
        !link_status_of(path).exists() && !copy_workspace_link(path)) {
      make(path, *mirror);
    }
  }
  filled_.insert(folder);
}

void Mirrors::copy_up(const std::string& path, bool is_emptied) {
  const Descriptor original = host_.find(origin_of(path));
  const FileStatus status = original ? status_of(original) : FileStatus();
  const KeptTime kept(parent_path(path));
  try {
    unlink(path.c_str());
    const mode_t mode = (status.mode & ACCESSPERMS) | S_IRUSR;
    if (is_emptied) {
      write_file(path, "", mode | S_IWUSR);
    } else {
      copy_file(HostRoot::path_of(original), path, mode);
    }
    set_modified(path, status.modified_ns);
    write_({.kind = Access::Kind::Copied, .path = path, .status = link_status_of(path)});
  } catch (const Error& error) {
    refuse_({Refusal::Kind::OutOfReach, origin_of(path), error.what()});
  }
}

/// A step may make a file of its own that looks like a placeholder.
bool Mirrors::stands_for_original(const std::string& path, const FileStatus& status) const {
  return is_placeholder(status) && host_.status(origin_of(path)).is_file();
}

void Mirrors::prepare(const std::string& path, const FileStatus& status, Intent intent) {
  if (status.is_folder() && (intent == Intent::Read || intent == Intent::Remove || intent == Intent::Move)) {
    fill(path);
  }
  if (status.is_folder() && intent == Intent::Move) {
    for (const FolderEntry& entry : list_folder(path)) {
      reach(join_path(path, entry.name), {Intent::Move, false});
    }
  }
  if ((intent == Intent::Run || intent >= Intent::Overwrite) && stands_for_original(path, status)) {
    copy_up(path, intent == Intent::Overwrite);
  }
}

/// Refuses the use of another target's output, and of what is not on this machine.
void Mirrors::check_workspace(const Reached& reached, const FileStatus& status, const Call& call) {
  const std::string& path = reached.path;
  const std::string below(path_below(path, spec_.watched_tree));
  const bool is_read = call.intent <= Intent::Run || call.intent >= Intent::Modify;
  const bool is_listed = status.is_folder() && call.intent == Intent::Read && call.lists;
  const auto state = states_.find(path);
  const bool is_own = state != states_.end() && state->second == State::Own && !status.is_folder();
  const bool is_original =
      reached.is_linked ? status.exists() : state != states_.end() && state->second == State::Provided;
  if (call.intent >= Intent::Create && (!status.exists() || call.intent == Intent::Overwrite)) {
    states_[path] = State::Own;
  }
  const TreeEntry* top = spec_.view.lazy_top(below);
  const bool needs_it = top != nullptr && (below != top->path || call.intent != Intent::Create) &&
                        (below != top->path || !top->content.is_folder() || call.intent != Intent::Status);
  if (needs_it && !is_own && call.intent != Intent::Overwrite && spec_.view.maker_of(below) == nullptr &&
      (spec_.workspace.empty() || !host_.find(join_path(spec_.workspace, top->path), false))) {
    refuse_({Refusal::Kind::Elsewhere, top->path});
  }
  if (is_original) {
    write_({.kind = Access::Kind::Provided, .path = below});
  }
  if (is_own || !is_read) {
    return;
  }
  // A script looks for a folder, and lists it, before it makes it or one inside it.
  const auto above = states_.find(std::string(parent_path(path)));
  const bool seeks_file = !status.exists() && call.intent <= Intent::Run &&
                          (above == states_.end() || above->second != State::Own) &&
                          (call.intent != Intent::Status || contains(file_name(path), "."));
  const bool is_hosts_file = reached.is_linked ? status.is_file() : is_placeholder(status);
  if (const Named<std::string>* maker = spec_.view.maker_of(below);
      maker != nullptr && (is_hosts_file || (is_listed && is_original) || seeks_file)) {
    refuse_({maker->value.empty() ? Refusal::Kind::Changed : Refusal::Kind::Made, below, maker->value});
  }
}

void Mirrors::note_outside(const std::string& path, const Mirror& mirror, const Call& call) {
  const std::string below(path_below(path, mirror.place));
  const std::string origin = join_path(mirror.origin, below);
  if (!shows(mirror, below) || (is_in_git_folder(path) && !call.counts_git)) {
    return;
  }
  const FileStatus status = host_.status(origin);
  const auto state = states_.find(path);
  const auto is_below = [&](const HostFolder& folder) {
    return folder.shown && is_within(folder.path, path);
  };
  const bool leads_on = is_within(spec_.top(), path) || std::ranges::any_of(spec_.host, is_below);
  Access access{.path = origin, .status = status, .name = join_path(mirror.name, below)};
  access.detail = call.intent == Intent::Create && !status.exists() ? kMade : "";
  if ((state == states_.end() || state->second != State::Own) && !leads_on &&
      call.intent != Intent::Overwrite) {
    write_(access);
    if (!call.follows && call.intent <= Intent::Read && !below.empty()) {
      Access link = access;
      link.detail = kAsLink;
      write_(link);
    }
  }
  if (status.is_folder() && (!call.module.empty() || (call.intent == Intent::Read && call.lists))) {
    access.kind = call.module.empty() ? Access::Kind::Listing : Access::Kind::Module;
    access.detail = call.module;
    write_(access);
  }
  if (call.intent == Intent::Overwrite && !mirror.is_in_place) {
    states_[path] = State::Own;
  }
  // Landlock would only deny it, and a program may go on after that.
  const bool would_write = call.intent >= Intent::Create &&
                           (call.intent != Intent::Create || !status.exists()) &&
                           !contains(path, "/__pycache__") && !contains(path, "/hsperfdata_");
  if (would_write && mirror.place == "/" && spec_.isolation == Isolation::Landlock &&
      ::access((status.exists() ? origin : std::string(parent_path(origin))).c_str(), W_OK) == 0) {
    refuse_({Refusal::Kind::WritesOutside, origin});
  }
}

Mirrors::Walk Mirrors::walk(const std::string& path, const Call& call) {
  constexpr int kMostLinks = 40;
  std::deque<std::string> names;
  const auto push = [&](std::string_view text) {
    const std::vector<std::string_view> parts = split(text, '/');
    names.insert(names.begin(), parts.begin(), parts.end());
  };
  const bool follows = call.follows || path.ends_with('/');
  const bool is_own = path.starts_with(spec_.watched_tree + "/");
  Walk way{is_own ? spec_.watched_tree : "/"};
  push(is_own ? std::string_view(path).substr(way.end.size()) : path);
  for (int links = 0; !names.empty();) {
    const std::string next = normal_path(join_path(way.end, names.front()));
    names.pop_front();
    if (!way.status.is_folder()) {
      way.end = next;
      way.status = {};
      continue;
    }
    const auto whole = [&] { return path_from(next, join({names.begin(), names.end()}, "/")); };
    if (next == spec_.workspace && spec_.binds_workspace() && !is_installed(whole())) {
      way.is_by_real_path = true;
      way.end = spec_.watched_tree;
      continue;
    }
    way.status = provide(next);
    if (!way.status.is_link() || (!follows && names.empty()) || ++links >= kMostLinks) {
      way.end = next;
      continue;
    }
    const std::string target = read_link(next);
    const auto known = leading_out_.find(next);
    const bool leads_out = known != leading_out_.end() && known->second == target &&
                           way.linked_path.empty() && std::ranges::count(names, "..") == 0;
    if (leads_out && call.intent >= Intent::Create) {
      const KeptTime kept(way.end);
      leading_out_.erase(known);
      unlink(next.c_str());
      way.status = make(next, *mirror_of(next));
      way.end = next;
      continue;
    }
    if (leads_out) {
      way.linked_path = whole();
    } else if (way.linked_path.empty()) {
      way.links.emplace_back(next, whole());
    }
    push(target);
    way.end = target.starts_with('/') ? "/" : way.end;
    way.status = {.mode = S_IFDIR};
  }
  return way;
}

Mirrors::Reached Mirrors::reach(const std::string& path, const Call& call) {
  const Walk way = walk(path, call);
  const Mirror* mirror = mirror_of(way.end);
  Reached reached{.is_by_real_path = way.is_by_real_path, .is_linked = !way.linked_path.empty()};
  reached.path = reached.is_linked ? way.linked_path : way.end;
  reached.is_outside = !reached.is_linked && mirror != nullptr && mirror->kind != MirrorKind::Workspace;
  if (reached.is_outside) {
    note_outside(way.end, *mirror, call);
  } else if (mirror != nullptr || reached.is_linked) {
    check_workspace(reached, way.status, call);
  }
  if (way.is_by_real_path && way.status.is_file()) {
    write_({.kind = Access::Kind::WorkspacePath});
  }
  if (!call.follows && call.intent <= Intent::Read) {
    reached.links.push_back(reached.path);
  }
  // A link that comes to lead elsewhere changes what the step gets.
  for (const auto& [link, spelled] : way.links) {
    const Mirror* holder = mirror_of(spelled);
    reached.links.push_back(link);
    if (holder != nullptr && holder->kind != MirrorKind::Workspace) {
      note_outside(spelled, *holder, {.intent = std::min(call.intent, Intent::Read), .lists = call.lists});
    } else if (reached.is_outside && !is_within(spelled, spec_.top()) && !is_within(spelled, "/proc")) {
      write_({.path = spelled, .status = host_.status(spelled), .name = outside_name(spelled)});
    }
  }
  if (mirror != nullptr && !mirror->is_in_place) {
    prepare(way.end, way.status, call.intent);
    if (is_placeholder(way.status) && call.intent <= Intent::Read) {
      reached.original = host_.find(origin_of(way.end));
    }
  }
  return reached;
}

}  // namespace mlbuild
