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
#include "os/fs/files.h"
#include "support/catch.h"
#include "support/locations.h"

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

/// A seccomp filter that allows every call that it is not told to refuse.
class CallFilter {
 public:
  void refuse(unsigned call, unsigned error) {
    load(offsetof(seccomp_data, nr));
    code_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    code_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
  }

  /// Only if the argument at that index has one of the flags.
  void refuse_flags(unsigned call, unsigned argument, unsigned flags, unsigned error) {
    load(offsetof(seccomp_data, nr));
    code_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3));
    load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t));
    code_.push_back(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, 1));
    code_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
  }

  bool install() {
    code_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog program = {static_cast<unsigned short>(code_.size()), code_.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  void load(unsigned offset) { code_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)); }

  std::vector<sock_filter> code_;
};

}  // namespace

bool become_ordinary_user(const Strings& needed) {
  umask(022);
  return expose(needed) && setgroups(0, nullptr) == 0 && setgid(kOrdinaryUser) == 0 &&
         setuid(kOrdinaryUser) == 0;
}

void leave_root_if_asked() {
  if (getenv("MLBUILD_TEST_AS_USER") == nullptr || getuid() != 0) {
    return;
  }
  if (!become_ordinary_user(needed_folders())) {
    SKIP("this machine does not let a test change user");
  }
  prctl(PR_SET_DUMPABLE, 1);  // Or else /proc/self would stay root's.
}

bool deny_namespaces() {
  // Older headers lack these, which have the same numbers on every processor.
  constexpr unsigned kOpenTree = 428;
  constexpr unsigned kFsopen = 430;
  constexpr unsigned kClone3 = 435;
  constexpr unsigned kNamespaceFlags = CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET |
                                       CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

  CallFilter filter;
  for (const unsigned call : std::initializer_list<unsigned>{SYS_unshare, SYS_setns, SYS_mount, SYS_umount2,
                                                             SYS_pivot_root, kOpenTree, kFsopen}) {
    filter.refuse(call, EPERM);
  }
  filter.refuse(kClone3, ENOSYS);  // A filter cannot read its flags; libc falls back to clone.
  filter.refuse_flags(SYS_clone, 0, kNamespaceFlags, EPERM);
  return filter.install();
}

bool deny_observation() {
  constexpr unsigned kNewListener = 1U << 3;
  CallFilter filter;
  filter.refuse_flags(SYS_seccomp, 1, kNewListener, EBUSY);
  return filter.install();
}

PrivateDisk::PrivateDisk(std::string folder, const std::string& size) : folder_(std::move(folder)) {
  make_folders(folder_);
  const std::string options = "size=" + size;
  mounted_ = enter_mount_namespace() && mount("tmpfs", folder_.c_str(), "tmpfs", 0, options.c_str()) == 0;
}

PrivateDisk::~PrivateDisk() {
  if (mounted_) {
    umount2(folder_.c_str(), MNT_DETACH);
  }
}

}  // namespace mlbuild::test
