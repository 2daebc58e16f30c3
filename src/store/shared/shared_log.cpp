#include "store/shared/shared_log.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <random>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/unless_failed.h"
#include "os/libraries/base64.h"
#include "os/libraries/sha256.h"
#include "os/process/interrupt.h"

namespace mlbuild {

std::string SharedLog::file_of(std::string_view part, int64_t slot) const {
  return "ac/" + sha256_of(fmt::format("mlbuild shared log 1\n{}\n{} {}", name_, part, slot));
}

bool SharedLog::has(std::string_view part, int64_t slot) {
  return remote_.has({file_of(part, slot), std::nullopt});
}

/// A damaged file is empty.
std::optional<std::string> SharedLog::get(std::string_view part, int64_t slot) {
  const RemovalGuard file(store_.scratch_path());
  if (!remote_.get(file_of(part, slot), file.path(), {})) {
    return std::nullopt;
  }
  const std::string text = status_of(file.path()).size <= kLargestRecord ? read_file(file.path()) : "";
  const nlohmann::json result = nlohmann::json::parse(text, nullptr, false);
  if (!result.contains("stdoutRaw") || !result.at("stdoutRaw").is_string()) {
    require_true_answers(remote_);
    return "";
  }
  return from_base64(result.at("stdoutRaw").get<std::string>()).value_or("");
}

/// Bazel's servers take only an ActionResult. This one names no blob, so it is not dropped with one.
void SharedLog::put(std::string_view part, int64_t slot, std::string_view bytes) {
  const RemovalGuard file(store_.scratch_path());
  write_file(file.path(), nlohmann::json{{"stdoutRaw", base64_of(bytes)}}.dump());
  remote_.put(file_of(part, slot), file.path(), {});
}

SharedLog::End SharedLog::end(int64_t known) {
  constexpr int64_t kSlotsBetweenChecks = 64;
  const int64_t filled = std::max(known, unseal<int64_t>(get("head", 0).value_or("")).value_or(0));
  int64_t claimed = filled;
  while (has("claim", claimed + 1)) {
    throw_if_interrupted();
    if ((++claimed - filled) % kSlotsBetweenChecks == 0) {
      require_true_answers(remote_);
    }
  }
  return {filled, claimed};
}

SharedLog::Slot SharedLog::read(int64_t slot) {
  const std::optional<std::string> bytes = get("batch", slot);
  std::optional<LogBatch> batch = unseal<LogBatch>(bytes.value_or(""));
  if (!batch || batch->slot != slot) {
    return {.is_damaged = bytes.has_value()};
  }
  return {std::move(batch)};
}

/// Lamport's splitter: of the writers that try a slot, at most one wins, and one that is alone does.
bool SharedLog::win(int64_t slot) {
  const std::string token = random_name(32);
  put("writer", slot, token);
  if (has("claim", slot)) {
    return false;
  }
  put("claim", slot, token);
  const std::optional<std::string> last = get("writer", slot);
  return last ? *last == token : throw upload_not_stored();
}

int64_t SharedLog::append(LogBatch batch) {
  constexpr double kMostSeconds = 120;
  constexpr double kMostTurnsToWait = 64;
  std::random_device random;
  const double began = steady_seconds();
  for (double turns = 4; steady_seconds() < began + kMostSeconds;
       turns = std::min(2 * turns, kMostTurnsToWait)) {
    const double tried = steady_seconds();
    const End last = end();
    batch.slot = last.claimed + 1;
    if (win(batch.slot)) {
      batch.previous = last.claimed;
      while (batch.previous > last.filled && !has("batch", batch.previous)) {
        --batch.previous;
      }
      put("batch", batch.slot, seal(batch));
      // Once the next slot is claimed, a reader may have found this one empty and passed it for good.
      if (!has("claim", batch.slot + 1)) {
        // It only saves requests, and some services refuse frequent writes to one name.
        unless_failed([&] {
          put("head", 0, seal(batch.slot));
          return true;
        });
        return batch.slot;
      }
    }
    const double longest = std::min(turns * (steady_seconds() - tried), kMostSeconds / 20);
    interruptible_sleep(std::uniform_real_distribution(0.0, longest)(random));
  }
  throw failure("others kept writing to its list of runs for two minutes");
}

}  // namespace mlbuild
