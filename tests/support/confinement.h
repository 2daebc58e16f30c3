#pragma once

#include <string>

#include "base/text.h"

// Ways to give the calling process less than root has. Each says whether this machine allowed it.
namespace mlbuild::test {

/// The user and group called nobody.
constexpr unsigned kOrdinaryUser = 65534;

/// Root only. The folders of `needed` stay within reach even if they lie in root's private home.
bool become_ordinary_user(const Strings& needed);

/// Makes the tests themselves an ordinary user's, if MLBUILD_TEST_AS_USER is set and they run as root.
void leave_root_if_asked();

/// Refuses new namespaces and mounts with a seccomp filter, as Docker's default profile does.
bool deny_namespaces();

/// Refuses a seccomp listener, as the kernel does to a process that already has one.
bool deny_observation();

/// A tmpfs of `size`, such as "2M", on a new folder. Only this process and its children see it.
class PrivateDisk {
 public:
  PrivateDisk(std::string folder, const std::string& size);
  PrivateDisk(const PrivateDisk&) = delete;
  PrivateDisk& operator=(const PrivateDisk&) = delete;
  ~PrivateDisk();

  bool mounted() const { return mounted_; }

 private:
  std::string folder_;
  bool mounted_ = false;
};

}  // namespace mlbuild::test
