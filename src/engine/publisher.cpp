#include "engine/publisher.h"

#include "base/encoding.h"
#include "base/first_few.h"
#include "environment/host/access.h"

namespace mlbuild {

Strings Publisher::publish_hit(const Job& job, const Result& result) {
  const std::optional<RunRecord> record = context_.shared.record_to_offer(result);
  // An older release did not search its outputs, and the secret may have had another value then.
  const bool may_hold_secret = record && job.action.kind == Action::Kind::Command &&
                               !job.action.secrets.empty() &&
                               find_named(record->facts, kSearchedFact) == nullptr;
  if (!record || may_hold_secret) {
    return {};
  }
  context_.history.result_uploaded(result.run);
  return publish_run(job, *record, true, true);
}

/// Installed packages are no one's own, though some have files with names such as secrets.py.
bool Publisher::used_private_host_file(const Result& result) {
  const Workspace& workspace = context_.workspace;
  const std::string home = workspace.variables.find("HOME").value_or("");
  const auto is_private = [&](const ObservedInput& input) {
    if (input.kind != ObservedInput::Kind::File || !input.state || contains(input.name, "/site-packages")) {
      return false;
    }
    if (!input.name.starts_with(kOutside)) {
      return input.name.starts_with('/') && is_owners_alone(input.name);
    }
    const std::string path = normal_path(outside_path(input.name, workspace.top, home));
    return !is_within(path, workspace.root) && privacy_.is_private_outside(path);
  };
  const auto inputs = decode<ObservedInputs>(context_.store.get_bytes(result.host_inputs).value_or(""));
  return result.host_inputs && (!inputs || std::ranges::any_of(*inputs, is_private));
}

/// The search does not wait for an upload, as a secret's variable may then be unset or have another value.
Strings Publisher::publish_run(const Job& job, RunRecord record, bool reusable, bool only_if_new) {
  const Result rest{.outputs = take_unnamed_outputs(record.result.outputs)};
  const bool uploads = reusable && context_.shared.is_writable();
  const std::vector<PrivateFile> files =
      uploads ? privacy_.private_settings(record) : std::vector<PrivateFile>();
  Secrets secrets = uploads ? privacy_.secrets_of(record, files) : Secrets();
  std::ranges::move(job.secrets(context_.workspace.variables), std::back_inserter(secrets));
  std::unique_lock lock(mutex_);
  const size_t own = secrets.size();
  secrets.insert(secrets.end(), escaped_.begin(), escaped_.end());
  lock.unlock();
  Strings held = find_held_secrets(record.result, secrets, files, context_.store);
  const auto is_in_label = [&](const Named<std::string>& secret) {
    return contains(record.label, "=" + secret.value + "]") ||
           contains(record.label, "=" + secret.value + ",");
  };
  if (std::ranges::any_of(secrets, is_in_label)) {
    held.emplace_back("its label holds a credential");
  }
  if (!held.empty()) {
    lock.lock();
    for (size_t i = 0; i < own; ++i) {
      if (std::ranges::count(escaped_, secrets[i].value, &Named<std::string>::value) == 0) {
        escaped_.push_back(secrets[i]);
      }
    }
    return {first_few(held) + ", so builds do not upload this result; have the step leave that out"};
  }
  if (!uploads) {
    return {};
  }
  if (!rest.outputs.empty() && own == 0 && job.action.secrets.empty() &&
      !privacy_.used_private_file(record) && !used_private_host_file(record.result) &&
      find_held_secrets(rest, secrets, files, context_.store).empty()) {
    std::ranges::copy(rest.outputs, std::back_inserter(record.result.outputs));
  }
  Upload upload{privacy_.public_record(privacy_.with_public_log(record)), job.manifest, only_if_new};
  for (const PrivateFile& file : files) {
    upload.withheld.insert(file.content.digest);
  }
  upload.outlines = analyzer_.outlines_of(record.result, upload.withheld, job);
  for (const Granularity granularity : {Granularity::Bytes, Granularity::Functions}) {
    if (std::optional<IndexEntry> entry = index_.entry_for(job, record.result, granularity)) {
      upload.index.push_back(std::move(*entry));
    }
  }
  context_.shared.upload_result(std::move(upload));
  return {};
}

}  // namespace mlbuild
