#include "team/run_packer.h"

#include <deque>

#include "base/encoding.h"
#include "base/path.h"
#include "cache/variable_inputs.h"
#include "os/libraries/sha256.h"

namespace mlbuild::team {
namespace {

// docs/reference/shared-cache.md states these.
constexpr size_t kMostCodeFiles = 1000;
constexpr uint64_t kMostCodeBytes = 32 * kMiB;

/// A few letters turn up by chance.
bool is_too_short_to_search(const std::string& spelling) {
  constexpr size_t kShortest = 8;
  return spelling.size() < kShortest;
}

Strings spellings_of_all(const Secrets& secrets) {
  Strings spellings;
  for (const Named<std::string>& secret : secrets) {
    std::ranges::move(spellings_of(secret.value), std::back_inserter(spellings));
  }
  std::erase(spellings, "");
  sort_unique(spellings);
  return spellings;
}

bool holds_any(std::string_view bytes, const Strings& secrets) {
  return std::ranges::any_of(secrets, [&](const std::string& secret) { return contains(bytes, secret); });
}

/// The lengths stay, and so does the encoding around them.
std::string starred(std::string bytes, const Strings& secrets) {
  // In this order a secret comes before one that it starts with.
  for (auto secret = secrets.rbegin(); secret != secrets.rend(); ++secret) {
    bytes = replace_all(bytes, *secret, std::string(secret->size(), '*'));
  }
  return bytes;
}

bool is_code(const std::string& path, const Content& file) {
  return file.is_file() && file.size > 0 && file.size <= kMiB && !names_credentials_file(path) &&
         is_code_or_configuration(path) &&
         (contains(file_name(path), ".") || file.kind == Content::Kind::Executable);
}

}  // namespace

SharedBlob RunPacker::keep(std::string_view bytes) {
  return {store_.put_bytes(bytes), sha256_of(bytes), bytes.size()};
}

std::optional<SharedBlob> RunPacker::keep_detail(const Digest& digest, const Strings& secrets,
                                                 const std::function<std::string()>& encoded) {
  const auto [detail, is_new] = details_.try_emplace({digest, secrets});
  if (is_new) {
    const std::optional<std::string> stored = store_.get_bytes(digest);
    const std::string bytes = stored ? *stored : encoded();
    if (Digest::of(bytes) == digest && !holds_any(bytes, secrets)) {
      detail->second = keep(bytes);
    }
  }
  return detail->second;
}

std::vector<SharedBlob> RunPacker::details_of(const RunRecord& record, const Strings& secrets) {
  std::vector<SharedBlob> blobs;
  const auto add = [&](const Digest& digest, const std::function<std::string()>& encoded) {
    if (const std::optional<SharedBlob> blob =
            digest ? keep_detail(digest, secrets, encoded) : std::nullopt) {
      blobs.push_back(*blob);
    }
  };
  const auto add_listing = [&](const Content& content) {
    if (content.is_folder()) {
      add(content.digest, [&] { return encode(lineage_.tree(content.digest).value_or(Tree())); });
    }
  };
  add(record.result.host_inputs, [&] { return encode(lineage_.host_inputs(record.result.host_inputs)); });
  std::ranges::for_each(record.inputs, add_listing, &UsedInput::content);
  std::ranges::for_each(record.result.outputs, add_listing, &MadeOutput::content);
  return blobs;
}

/// Only a run that succeeded has its log in the store.
std::optional<SharedBlob> RunPacker::log_of(const RunRecord& record, const Strings& secrets) {
  const Result& result = record.result;
  const std::optional<std::string> log = result.log
                                             ? store_.get_log(result, workspace_.log_folder())
                                             : try_read_file(join_path(workspace_.log_folder(), result.run));
  if (!log || log->empty()) {
    return std::nullopt;
  }
  // The secret that was once found there may have another value now.
  if (is_known_to_hold_secret(Digest::of(*log), store_.layout())) {
    return keep("mlbuild: this log was not shared, as it holds a secret\n");
  }
  return keep(starred(privacy_.public_log(record, *log), secrets));
}

std::vector<SharedBlob> RunPacker::code_of(const RunRecord& record, Strings& secrets) {
  std::map<std::string, Content> files;
  std::deque<Tree> trees;
  const auto listing = [&](const Content& folder) -> const Tree* {
    return &trees.emplace_back(lineage_.tree(folder.digest).value_or(Tree()));
  };
  const auto add = [&](const std::string& path, const Content& file) {
    if (files.size() < kMostCodeFiles && is_code(path, file)) {
      files[path] = file;
    }
  };
  for (const UsedInput& input : record.inputs) {
    if (!input.is_source()) {
      continue;
    }
    add(input.origin, input.content);
    for (const TreeEntry& entry : input.content.is_folder() ? *listing(input.content) : Tree()) {
      add(join_path(input.origin, entry.path), entry.content);
    }
  }
  const auto is_wanted = [&](const std::string& path) { return files.contains(path); };
  for (const PrivateFile& file : privacy_.private_files(record, is_wanted, listing)) {
    files.erase(file.path);
  }
  std::vector<SharedBlob> blobs;
  for (const auto& [path, file] : files) {
    const std::optional<std::string> text = read_small_blob(store_.layout(), file.digest);
    std::ranges::move(spellings_of_all(credentials_in_file(path, text.value_or(""))),
                      std::back_inserter(secrets));
    sort_unique(secrets);
    if (text && size_of(blobs) + file.size <= kMostCodeBytes && !holds_any(*text, secrets)) {
      blobs.push_back(keep(*text));
    }
  }
  return blobs;
}

std::string RunPacker::pack(RunNumber number, std::vector<SharedBlob>& blobs) {
  StoredRun stored = lineage_.run(number);
  RunRecord& record = stored.record;
  const Secrets secrets = privacy_.secrets_of(record, privacy_.private_settings(record));
  Strings own = spellings_of_all(secrets);
  Strings all = spellings_of_all(credential_variables(workspace_.variables.all()));
  std::erase_if(all, is_too_short_to_search);
  all.insert(all.end(), own.begin(), own.end());
  sort_unique(all);
  std::erase_if(own, is_too_short_to_search);

  std::ranges::move(stored.unnamed_outputs, std::back_inserter(record.result.outputs));
  SharedRun run{.record = privacy_.public_record(record),
                .experiment = stored.experiment,
                .history = MetricHistory(lineage_.history(number)),
                .usage = std::move(stored.usage),
                .step_times = lineage_.database()
                                  .query("SELECT name, ms, step FROM step_time WHERE run = ?", {number})
                                  .all(&StepTime::name, &StepTime::ms, &StepTime::step),
                .details = details_of(record, own),
                .files = code_of(record, all)};
  run.record.error = Masker(secrets).text(record.error);
  run.record.label = Masker(secrets).text(record.label);
  if (const std::optional<SharedBlob> log = log_of(record, all)) {
    run.record.result.log = log->digest;
    run.files.push_back(*log);
  }
  blobs.insert(blobs.end(), run.details.begin(), run.details.end());
  blobs.insert(blobs.end(), run.files.begin(), run.files.end());
  return starred(
      encode(TeamRecord{std::string(kFormat), workspace_.cache.project, record.result.run, std::move(run)}),
      own);
}

}  // namespace mlbuild::team
