#pragma once

#include <string>

#include "base/text.h"

// Ways to give the calling process less than root has. None can be undone. Each says whether it worked.
namespace mlbuild::test {

/// The user and group called nobody.
constexpr unsigned kOrdinaryUser = 65534;

/// Root only. The folders of `needed` stay within reach even if they lie in root's private home.
bool become_ordinary_user(const Strings& needed);

/// Refuses new namespaces and mounts with a seccomp filter, as Docker's default profile does.
bool deny_namespaces();

/// Mounts a tmpfs of `size`, such as "2M", that only this process and its children see.
bool mount_private_disk(const std::string& folder, const std::string& size);
bool resize_private_disk(const std::string& folder, const std::string& size);

}  // namespace mlbuild::test
