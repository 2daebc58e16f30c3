#include "sandbox/namespaces.h"

#include <fmt/format.h>
#include <net/if.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mntent.h>
#include <algorithm>
#include <cstring>
#include <memory>

#include "base/encoding.h"
#include "base/error.h"
#include "base/path.h"
#include "os/fs/files.h"
#include "sandbox/kernel.h"
#include "sandbox/mounted_folders.h"

namespace mlbuild {
namespace {

void require(long result, std::string_view operation, std::string_view subject) {
  if (result != 0) {
    throw system_failure(operation, subject);
  }
}

void mount_new(const char* type, const std::string& path, const char* options,
               unsigned long flags = MS_NOSUID | MS_NODEV) {
  make_folders(path);
  require(mount(type, path.c_str(), type, flags, options), "mount", path);
}

void make_read_only(const std::string& path, bool recursive) {
  kernel::MountAttributes attributes{.set = kernel::kMountReadOnly};
  if (syscall(kernel::kMountSetattr, AT_FDCWD, path.c_str(), recursive ? kernel::kAtRecursive : 0,
              &attributes, sizeof(attributes)) == 0) {
    return;
  }
  // Before Linux 5.12 it takes a remount, which must repeat the flags that the namespace has locked.
  struct statvfs filesystem{};
  require(statvfs(path.c_str(), &filesystem), "inspect", path);
  const unsigned long locked = filesystem.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
  require(mount(nullptr, path.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | locked, nullptr),
          "protect", path);
}

void make_mount_point(const std::string& source, const std::string& path) {
  if (status_of(source).is_folder()) {
    make_folders(path);
  } else if (mknod(path.c_str(), S_IFREG | 0444, 0) != 0 && errno == ENOENT) {
    make_folders(std::string(parent_path(path)));
    mknod(path.c_str(), S_IFREG | 0444, 0);
  }
}

void mount_existing(const std::string& source, const std::string& path, bool writable) {
  const auto attempt = [&] {
    return mount(source.c_str(), path.c_str(), nullptr, MS_BIND | MS_REC, nullptr);
  };
  if (attempt() != 0) {
    make_mount_point(source, path);
    require(attempt(), "mount", source);
  }
  if (!writable) {
    make_read_only(path, true);
  }
}

bool has_mounts_below(const std::string& folder) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"), endmntent);
  while (const mntent* entry = table ? getmntent(table.get()) : nullptr) {
    if (entry->mnt_dir != folder && is_within(entry->mnt_dir, folder)) {
      return true;
    }
  }
  return !table;
}

void mount_overlay(const Mount& entry, const std::string& path) {
  // Descriptors spare the options any escaping. Without `volatile`, unmounting would sync the whole disk.
  const Descriptor lower = open_file(entry.source, O_PATH);
  const Descriptor upper = open_file(entry.overlay, O_PATH);
  const Descriptor work = open_file(entry.overlay_work, O_PATH);
  const std::string options = fmt::format(
      "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{},userxattr,volatile",
      lower.get(), upper.get(), work.get());
  // An overlay would show what such mounts cover, rather than what they hold.
  if (has_mounts_below(real_path(entry.source)) ||
      mount("overlay", path.c_str(), "overlay", MS_NOSUID | MS_NODEV, options.c_str()) != 0) {
    throw OverlayDenied(entry.source);
  }
}

// The paths below are relative, from the new root.

void add_devices(const SandboxSpec& spec) {
  mount_new("tmpfs", "dev/shm", "mode=1777");
  mount_new("devpts", "dev/pts", "newinstance,ptmxmode=0666", MS_NOSUID | MS_NOEXEC);
  Strings devices{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"};
  devices.insert(devices.end(), spec.devices.begin(), spec.devices.end());
  for (const std::string& device : devices) {
    if (status_of(device).exists()) {
      make_mount_point(device, device.substr(1));
      mount_existing(device, device.substr(1), true);
    }
  }
  make_link("pts/ptmx", "dev/ptmx");
  make_link("/proc/self/fd", "dev/fd");
  make_link("/proc/self/fd/0", "dev/stdin");
  make_link("/proc/self/fd/1", "dev/stdout");
  make_link("/proc/self/fd/2", "dev/stderr");
}

void add_host_folder(const SandboxSpec& spec, const HostFolder& folder) {
  const std::string path = folder.path.substr(1);
  if (!folder.shown && !spec.outside.empty()) {
    make_folders(spec.outside + folder.path);
    mount_existing(spec.outside + folder.path, path, true);
    return;
  }
  if (!folder.shown) {
    mount_new("tmpfs", path, "mode=0755");
    return;
  }
  const FileStatus status = link_status_of(folder.path);
  if (status.is_link() && parent_path(folder.path) == "/" &&
      contains("/" + read_link(folder.path), "/usr/")) {
    make_link(read_link(folder.path), path);
  } else if (status.exists()) {
    make_folders(path);
    mount_existing(folder.path, path, false);
  }
}

/// Shows the step's tree at the workspace's path on the host too, and the installations in it at both.
void bind_workspace(const SandboxSpec& spec) {
  const std::string tree = spec.work_tree.substr(1);
  for (const std::string& path : spec.view.installations) {
    mount_existing(join_path(spec.workspace, path), join_path(tree, path), false);
  }
  mount_existing(tree, spec.workspace.substr(1), true);
  for (const HostFolder& folder : spec.host) {
    if (folder.shown && is_within(folder.path, spec.workspace)) {
      add_host_folder(spec, folder);
    }
  }
  for (const Mount& entry : spec.mounts) {
    if (is_within(entry.target, spec.workspace)) {
      mount_existing(entry.source, entry.target.substr(1), entry.writable);
    }
  }
}

/// An image is read-only. So where something is to be mounted inside one of its folders, that folder is made
/// anew and its entries are mounted one by one.
void add_image_folder(const SandboxSpec& spec, const std::string& folder) {
  for (const FolderEntry& entry : list_folder(join_path(spec.image, folder))) {
    const std::string path = join_path(folder, entry.name);
    const std::string seen = "/" + path;
    const auto is_here = [&](const Mount& mount) { return mount.target == seen; };
    const auto is_inside = [&](const Mount& mount) { return is_within(mount.target, seen); };
    if (contains(Strings{"dev", "proc", "run", "sys", "var/tmp"}, path) ||
        std::ranges::any_of(spec.mounts, is_here)) {
      continue;
    }
    if (path == "var" || std::ranges::any_of(spec.mounts, is_inside)) {
      make_folders(path);
      if (entry.type == FolderEntry::Type::Folder) {
        add_image_folder(spec, path);
      }
    } else if (entry.type == FolderEntry::Type::Link) {
      make_link(read_link(join_path(spec.image, path)), path);
    } else {
      mount_existing(join_path(spec.image, path), path, false);
    }
  }
}

bool is_steps_own(const Mount& entry, const SandboxSpec& spec) {
  return entry.target == "/tmp" || is_within(entry.target, spec.top());
}

/// Names what a step's root shows besides the step's own mounts. Empty if no other step can have the same.
std::string shown_in_root(const SandboxSpec& spec) {
  if (spec.output_tree.empty() || !spec.watched_tree.empty() || !spec.image.empty() ||
      std::ranges::any_of(spec.mounts, [](const Mount& entry) { return !entry.overlay.empty(); })) {
    return {};
  }
  std::string shown = encode(spec.devices);
  // A mount keeps the folder that it was made of, even if another has since taken its place.
  const auto add = [&](const auto& entry, const std::string& source) {
    const FileStatus status = status_of(source);
    shown += encode(entry) + encode(status.device) + encode(status.inode);
  };
  for (const HostFolder& folder : spec.host) {
    add(folder, folder.path);
  }
  for (const Mount& entry : spec.mounts) {
    if (!is_steps_own(entry, spec)) {
      add(entry, entry.source);
    }
  }
  return shown;
}

}  // namespace

void map_identity(const Identity& identity) {
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", fmt::format("{0} {0} 1", identity.user));
  write_file("/proc/self/gid_map", fmt::format("{0} {0} 1", identity.group));
}

bool enter_own_network() {
  if (unshare(CLONE_NEWNET) != 0) {
    return false;
  }
  const Descriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  std::memcpy(request.ifr_name, "lo", 3);
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  require(ioctl(control.get(), SIOCSIFFLAGS, &request), "start", "the loopback interface");
  return true;
}

LastingNamespaces enter_lasting_namespaces(const SandboxSpec& spec, const std::optional<Identity>& identity) {
  if (identity) {
    map_identity(*identity);
  }
  require(unshare(CLONE_NEWNS | CLONE_NEWUTS), "create", "namespaces");
  const bool has_network = spec.has_own_network() ? enter_own_network() : spec.is_in_network_namespace;
  // gloo tells its peers the address that the host's name has.
  if (constexpr std::string_view kHostName = "localhost"; spec.peers != Peers::Elsewhere) {
    require(sethostname(kHostName.data(), kHostName.size()), "set", "the host name");
  }
  require(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "isolate", "the mounts");
  return {open_file("/proc/self/ns/mnt", O_RDONLY), has_network};
}

bool leave_root(LastingNamespaces& lasting) {
  // Where it is allowed, each step gets the same process ids.
  if (const Descriptor last_id = try_open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
      last_id && getpid() == 1) {
    [[maybe_unused]] const ssize_t written = write(last_id.get(), "1", 1);
  }
  if (lasting.root &&
      (status_of("/dev/shm") != lasting.root->shared_memory || !list_folder("/dev/shm").empty() ||
       umount2(lasting.root->step_folder.c_str(), MNT_DETACH) != 0 || umount2("/tmp", MNT_DETACH) != 0)) {
    lasting.root.reset();
  }
  return setns(lasting.host_mounts.get(), CLONE_NEWNS) == 0;
}

bool enter_lasting_root(const SandboxSpec& spec, LastingNamespaces& lasting) {
  if (!lasting.root || lasting.root->shown != shown_in_root(spec)) {
    lasting.root.reset();
    return false;
  }
  require(setns(lasting.root->mounts.get(), CLONE_NEWNS), "enter", "the last step's root");
  require(unshare(CLONE_NEWIPC), "create", "namespaces");
  // As while a new root is filled, absolute paths are the host's.
  const Descriptor root = open_file("/", O_PATH);
  require(fchdir(lasting.root->host.get()) || chroot(".") || fchdir(root.get()), "enter", "the host's root");
  for (const Mount& entry : spec.mounts) {
    if (is_steps_own(entry, spec)) {
      mount_existing(entry.source, entry.target.substr(1), entry.writable);
    }
  }
  require(chroot("."), "enter", "the new root");
  return true;
}

void enter_step_namespaces(const SandboxSpec& spec) {
  require(unshare(CLONE_NEWNS | CLONE_NEWIPC), "create", "namespaces");
  mount_new("tmpfs", spec.anchor, "mode=0755");
  // Otherwise a host folder that holds the anchor would bring a copy of the new root along.
  require(mount(nullptr, spec.anchor.c_str(), nullptr, MS_UNBINDABLE, nullptr), "isolate", "the new root");
  require(chdir(spec.anchor.c_str()), "enter", spec.anchor);
  mount_new("proc", "proc", nullptr, MS_NOSUID | MS_NODEV | MS_NOEXEC);
}

void enter_root(const SandboxSpec& spec, LastingNamespaces& lasting) {
  add_devices(spec);
  make_folders("tmp");
  make_folders("var");
  make_link("../tmp", "var/tmp");

  // Host folders may lie in /tmp, and the step's mounts may lie in host folders.
  const auto is_tmp = [](const Mount& entry) { return entry.target == "/tmp"; };
  for (const Mount& entry : spec.mounts) {
    if (is_tmp(entry)) {
      mount_existing(entry.source, "tmp", entry.writable);
    }
  }
  for (const HostFolder& folder : spec.host) {
    add_host_folder(spec, folder);
  }
  if (!spec.image.empty()) {
    add_image_folder(spec, "");
  }
  for (const Mount& entry : spec.mounts) {
    if (!entry.overlay.empty()) {
      mount_overlay(entry, entry.target.substr(1));
    } else if (!is_tmp(entry)) {
      mount_existing(entry.source, entry.target.substr(1), entry.writable);
    }
  }
  if (spec.binds_workspace()) {
    bind_workspace(spec);
  }
  write_preloaded_library(spec);
  for (const HostFolder& folder : spec.host) {
    if (!folder.shown && spec.outside.empty()) {
      make_read_only(folder.path.substr(1), false);
    }
  }
  make_read_only(".", false);
  // What is mounted in /tmp would go with it.
  if (std::string shown = shown_in_root(spec); !shown.empty() && list_folder("tmp").empty()) {
    lasting.root = {std::move(shown), std::string(spec.top()), open_file("/proc/self/ns/mnt", O_RDONLY),
                    open_file("/", O_PATH), status_of("dev/shm")};
  }

  // Covering the old root is quicker than pivot_root, which waits to unmount it.
  require(mount(".", "/", nullptr, MS_MOVE, nullptr), "move", "the new root");
  require(chroot("."), "enter", "the new root");
}

}  // namespace mlbuild
