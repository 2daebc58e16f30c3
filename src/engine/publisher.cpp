#include "engine/publisher.h"

#include "base/first_few.h"

namespace mlbuild {

Strings Publisher::publish_run(const Job& job, const RunRecord& record, bool reusable) {
  return publish(job, record, reusable && shared_.is_writable(), false);
}

Strings Publisher::publish_hit(const Job& job, const Result& result) {
  const std::optional<RunRecord> record = shared_.record_to_offer(result);
  return record ? publish(job, *record, true, true) : Strings();
}

/// The search does not wait for an upload, as a secret's variable may then be unset or have another value.
Strings Publisher::publish(const Job& job, const RunRecord& record, bool uploads, bool only_if_new) {
  // Of a run's files only Python code is uploaded. The others matter for their credentials, and so many are
  // data.
  constexpr size_t kMostSettingsFiles = 1000;
  size_t settings_files = 0;
  const auto may_leak = [&](const std::string& path) {
    return path.ends_with(".py") || names_credentials_file(path) ||
           (may_assign_credentials(path) && ++settings_files <= kMostSettingsFiles);
  };
  const std::vector<PrivateFile> files =
      uploads ? privacy_.private_files(record, may_leak) : std::vector<PrivateFile>();
  Secrets secrets = uploads ? privacy_.secrets_of(record, files) : Secrets();
  std::ranges::move(job.secrets(workspace_.variables), std::back_inserter(secrets));
  std::unique_lock lock(mutex_);
  const size_t own = secrets.size();
  secrets.insert(secrets.end(), escaped_.begin(), escaped_.end());
  lock.unlock();
  if (const Strings held = find_held_secrets(record.result, secrets, store_); !held.empty()) {
    lock.lock();
    for (size_t i = 0; i < own; ++i) {
      if (std::ranges::count(escaped_, secrets[i].value, &Named<std::string>::value) == 0) {
        escaped_.push_back(secrets[i]);
      }
    }
    return {first_few(held) + ", so this result is never uploaded; have the step leave that out"};
  }
  if (!uploads) {
    return {};
  }
  Upload upload{privacy_.public_record(record), job.manifest, only_if_new};
  for (const PrivateFile& file : files) {
    upload.withheld.insert(file.content.digest);
  }
  upload.outlines = judge_.outlines_of(record.result, upload.withheld, job);
  shared_.share(std::move(upload));
  return {};
}

}  // namespace mlbuild
