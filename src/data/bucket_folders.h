#pragma once

#include "store/store.h"
#include "workspace/workspace.h"

// Folders of S3 buckets, whose objects are pinned in the lock file and kept in the store.
namespace mlbuild {

constexpr const char* kBucketsSection = "buckets";

/// What `s3://bucket/prefix/` stands for. Its listing is in the store afterwards. If the lock file lacks it,
/// it is listed, downloaded and added.
Content pin_from_bucket(const std::string& address, const Lockfile& pins, Store& store);

/// Brings these of its files into the store, unless they are there.
void supply_from_bucket(const std::string& address, const Tree& files, Store& store);

}  // namespace mlbuild
