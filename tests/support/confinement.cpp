#include "support/confinement.h"

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "base/path.h"
#include "os/files.h"

namespace mlbuild::test {
namespace {

bool enter_mount_namespace() {
  const std::string user = std::to_string(getuid());
  const std::string group = std::to_string(getgid());
  if (unshare(getuid() == 0 ? CLONE_NEWNS : CLONE_NEWNS | CLONE_NEWUSER) != 0) {
    return false;
  }
  if (user != "0") {
    const Descriptor groups = try_open("/proc/self/setgroups", O_WRONLY);
    if (!groups) {
      return false;
    }
    write_all(groups, "deny", "setgroups");
    write_all(open_file("/proc/self/uid_map", O_WRONLY), user + " " + user + " 1", "uid_map");
    write_all(open_file("/proc/self/gid_map", O_WRONLY), group + " " + group + " 1", "gid_map");
  }
  return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

/// The outermost folder on the way to `path` that other users may not enter; empty if there is none.
std::string closed_folder_above(const std::string& path) {
  std::string folder;
  for (const std::string_view name : split(path, '/')) {
    folder += "/" + std::string(name);
    const FileStatus status = status_of(folder);
    if (status.exists() && (status.mode & S_IXOTH) == 0) {
      return folder;
    }
  }
  return {};
}

/// Covers each closed folder with an open one that holds only what is needed.
bool expose(const Strings& needed) {
  Strings hidden;
  for (const std::string& path : needed) {
    if (!closed_folder_above(path).empty()) {
      hidden.push_back(path);
    }
  }
  if (!hidden.empty() && !enter_mount_namespace()) {
    return false;
  }
  std::vector<Descriptor> originals;
  for (const std::string& path : hidden) {
    originals.push_back(open_file(path, O_PATH));
  }
  for (size_t i = 0; i < hidden.size(); ++i) {
    const std::string closed = closed_folder_above(hidden[i]);
    if (!closed.empty() && mount("tmpfs", closed.c_str(), "tmpfs", 0, "mode=755") != 0) {
      return false;
    }
    make_folders(hidden[i]);
    const std::string original = "/proc/self/fd/" + std::to_string(originals[i].get());
    if (mount(original.c_str(), hidden[i].c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0) {
      return false;
    }
  }
  return true;
}

void refuse_call(std::vector<sock_filter>& filter, unsigned call, unsigned error) {
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
}

}  // namespace

bool become_ordinary_user(const Strings& needed) {
  umask(022);
  return expose(needed) && setgroups(0, nullptr) == 0 && setgid(kOrdinaryUser) == 0 &&
         setuid(kOrdinaryUser) == 0;
}

bool deny_namespaces() {
  // Older headers lack these, which have the same numbers on every processor.
  constexpr unsigned kOpenTree = 428;
  constexpr unsigned kFsopen = 430;
  constexpr unsigned kClone3 = 435;
  constexpr unsigned kNamespaceFlags = CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET |
                                       CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

  std::vector<sock_filter> filter = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned call : std::initializer_list<unsigned>{SYS_unshare, SYS_setns, SYS_mount, SYS_umount2,
                                                             SYS_pivot_root, kOpenTree, kFsopen}) {
    refuse_call(filter, call, EPERM);
  }
  refuse_call(filter, kClone3, ENOSYS);  // A filter cannot read its flags; libc falls back to clone.
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3));
  filter.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)));
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, kNamespaceFlags, 0, 1));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));

  const sock_fprog program = {static_cast<unsigned short>(filter.size()), filter.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

bool mount_private_disk(const std::string& folder, const std::string& size) {
  return enter_mount_namespace() && mount("tmpfs", folder.c_str(), "tmpfs", 0, ("size=" + size).c_str()) == 0;
}

bool resize_private_disk(const std::string& folder, const std::string& size) {
  return mount(nullptr, folder.c_str(), nullptr, MS_REMOUNT, ("size=" + size).c_str()) == 0;
}

}  // namespace mlbuild::test
