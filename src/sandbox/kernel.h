#pragma once

#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include <cstdint>

// Linux interfaces that are newer than the headers of some toolchains. Each is probed for at run time.
namespace mlbuild::kernel {

// Calls added since Linux 5.1 have the same number on every architecture.
constexpr long kIoUringSetup = 425;
constexpr long kOpenat2 = 437;
constexpr long kFaccessat2 = 439;
constexpr long kMountSetattr = 442;
constexpr long kLandlockCreateRuleset = 444;
constexpr long kLandlockAddRule = 445;
constexpr long kLandlockRestrictSelf = 446;

constexpr uint64_t kResolveNoLinks = 0x04;
constexpr uint64_t kResolveInRoot = 0x10;

struct OpenHow {
  uint64_t flags = 0;
  uint64_t mode = 0;
  uint64_t resolve = 0;
};

struct MountAttributes {
  uint64_t set = 0;
  uint64_t clear = 0;
  uint64_t propagation = 0;
  uint64_t user_namespace = 0;
};
constexpr uint64_t kMountReadOnly = 1;
constexpr unsigned kAtRecursive = 0x8000;

struct Notification {
  uint64_t id;
  uint32_t pid;
  uint32_t flags;
  seccomp_data call;
};

struct Response {
  uint64_t id;
  int64_t value;
  int32_t error;
  uint32_t flags;
};

struct AddedDescriptor {
  uint64_t id = 0;
  uint32_t flags = 0;
  uint32_t source = 0;
  uint32_t number = 0;
  uint32_t new_flags = 0;
};

constexpr unsigned kFilterNewListener = 1U << 3;
constexpr unsigned kFilterSpeculationAllowed = 1U << 2;
constexpr unsigned kFilterWaitKillable = 1U << 5;
constexpr uint32_t kResponseContinue = 1;
constexpr unsigned long kNotifyReceive = _IOWR('!', 0, Notification);
constexpr unsigned long kNotifySend = _IOWR('!', 1, Response);
constexpr unsigned long kNotifyAddDescriptor = _IOW('!', 3, AddedDescriptor);
constexpr unsigned long kNotifySetFlags = _IOW('!', 4, uint64_t);
constexpr unsigned long kNotifyWakeOnSameCpu = 1;

struct LandlockRuleset {
  uint64_t files = 0;
  uint64_t network = 0;
};

struct [[gnu::packed]] LandlockPath {
  uint64_t allowed;
  int32_t descriptor;
};

struct LandlockPort {
  uint64_t rights;
  uint64_t port;
};

constexpr unsigned kLandlockVersion = 1;
constexpr int kLandlockPathRule = 1;
constexpr int kLandlockPortRule = 2;
constexpr uint64_t kLandlockExecute = 1U << 0;
constexpr uint64_t kLandlockWriteFile = 1U << 1;
constexpr uint64_t kLandlockReadFile = 1U << 2;
constexpr uint64_t kLandlockReadFolder = 1U << 3;
constexpr uint64_t kLandlockFirstVersionRights = (1U << 13) - 1;
constexpr uint64_t kLandlockRefer = 1U << 13;      // From version 2.
constexpr uint64_t kLandlockTruncate = 1U << 14;   // From version 3.
constexpr uint64_t kLandlockConnectTcp = 1U << 1;  // From version 4.

}  // namespace mlbuild::kernel
