#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/units.h"
#include "metrics/binary_records.h"
#include "metrics/logger_formats.h"
#include "metrics/metrics_reader.h"
#include "metrics/python_json.h"

namespace mlbuild {
namespace {

using Json = nlohmann::json;

/// Values by dotted name. Text is kept as no number, since `_type` marks the parts of a table or an image.
using Row = std::map<std::string, std::optional<double>>;

// After this mark, the file is a LevelDB log: records cut into fragments that never cross a block's end.
constexpr std::string_view kFileMark{":W&B\xe1\xbe\0", 7};
constexpr size_t kBlock = 32 * kKiB;
constexpr size_t kFragmentHeader = 7;
constexpr char kWhole = 1;
constexpr char kFirst = 2;
constexpr char kLast = 4;

// Field numbers, from wandb_internal.proto.
constexpr uint64_t kRecordHistory = 2;
constexpr uint64_t kRecordSummary = 3;
constexpr uint64_t kRecordRun = 17;
constexpr uint64_t kRunName = 8;
constexpr uint64_t kItem = 1;
constexpr uint64_t kRemovedItem = 2;
constexpr uint64_t kItemKey = 1;
constexpr uint64_t kItemNestedKey = 2;
constexpr uint64_t kItemRepeatsHistory = 3;
constexpr uint64_t kItemJson = 16;

/// The end of a block is left empty if no fragment fits there.
size_t padding_at(size_t offset) {
  const size_t left = kBlock - offset % kBlock;
  return left < kFragmentHeader ? left : 0;
}

/// Reads the record that starts at `at`, and moves past it. `bytes` start at `offset` in their file.
std::string take_record(std::string_view bytes, size_t offset, size_t& at) {
  std::string record;
  for (bool is_first = true;; is_first = false) {
    const std::string_view rest = bytes.substr(std::min(at, bytes.size()));
    const size_t size = rest.size() < kFragmentHeader ? 0 : little_endian(rest.substr(4, 2));
    if (rest.size() < kFragmentHeader + size) {
      throw failure("a record is cut short");
    }
    const char type = rest[kFragmentHeader - 1];
    if (crc32_ieee(rest.substr(kFragmentHeader - 1, size + 1)) != little_endian(rest.substr(0, 4)) ||
        is_first != (type == kWhole || type == kFirst)) {
      throw failure("a record is damaged");
    }
    record += rest.substr(kFragmentHeader, size);
    at += kFragmentHeader + size;
    at += padding_at(offset + at);
    if (type == kWhole || type == kLast) {
      return record;
    }
  }
}

void flatten(const Json& value, const std::string& name, int depth, Row& row) {
  constexpr int kDeepest = 8;
  if (value.is_object() && depth < kDeepest) {
    for (const auto& [key, inner] : value.items()) {
      flatten(inner, fmt::format("{}.{}", name, key), depth + 1, row);
    }
  } else {
    const std::optional<double> number = json_number(value);
    row[name] = number && (value.is_number() || !std::isfinite(*number)) ? number : std::nullopt;
  }
}

std::string name_in(const std::vector<ProtobufField>& item) {
  Strings keys;
  for (const ProtobufField& field : item) {
    if (field.number == kItemKey || field.number == kItemNestedKey) {
      keys.emplace_back(field.bytes);
    }
  }
  return join(keys, ".");
}

/// Drops what lies inside the value of this name.
void erase_parts(Row& row, const std::string& name) {
  row.erase(row.lower_bound(name + "."), row.lower_bound(name + "/"));
}

Row row_in(std::string_view message, bool is_summary) {
  Row row;
  for (const ProtobufField& field : protobuf_fields(message)) {
    if (field.number != kItem) {
      continue;
    }
    const std::vector<ProtobufField> item = protobuf_fields(field.bytes);
    if (is_summary && last_field(item, kItemRepeatsHistory).integer != 0) {
      continue;
    }
    const ProtobufField json = last_field(item, kItemJson);
    if (json.number == 0 && !is_summary) {
      throw failure("a value is in an unknown form");
    }
    flatten(parse_python_json(json.bytes), name_in(item), 0, row);
  }
  constexpr std::string_view kMediaMark = "._type";
  Strings media;
  for (const auto& [name, value] : row) {
    if (name.ends_with(kMediaMark)) {
      media.push_back(name.substr(0, name.size() - kMediaMark.size()));
    }
  }
  for (const std::string& name : media) {
    erase_parts(row, name);
  }
  return row;
}

/// Lightning and transformers log their own step beside W&B's count of rows.
int64_t step_in(const Row& row) {
  for (const char* name : {"trainer/global_step", "train/global_step", "_step"}) {
    if (const auto found = row.find(name); found != row.end()) {
      return step_of(found->second);
    }
  }
  return Metric::kNoStep;
}

void append(const Row& row, int64_t step, Metrics& metrics) {
  for (const auto& [name, value] : row) {
    if (value && !name.starts_with('_')) {
      metrics.push_back({name, *value, step});
    }
  }
}

void read_record(std::string_view bytes, LoggerFile& file, Row& summary) {
  const std::vector<ProtobufField> record = protobuf_fields(bytes);
  if (const ProtobufField run = last_field(record, kRecordRun); run.number != 0) {
    file.run_name = last_field(protobuf_fields(run.bytes), kRunName).bytes;
  }
  const Row logged = row_in(last_field(record, kRecordHistory).bytes, false);
  append(logged, step_in(logged), file.points);
  for (const auto& [name, value] : logged) {
    summary.erase(name);
  }
  const std::string_view changes = last_field(record, kRecordSummary).bytes;
  for (const auto& [name, value] : row_in(changes, true)) {
    summary[name] = value;
  }
  for (const ProtobufField& field : protobuf_fields(changes)) {
    if (field.number == kRemovedItem) {
      const std::string name = name_in(protobuf_fields(field.bytes));
      summary.erase(name);
      erase_parts(summary, name);
    }
  }
}

}  // namespace

LoggerFile parse_wandb_run(std::string_view bytes) {
  LoggerCursor start;
  return resume_wandb_run(bytes, start);
}

LoggerFile resume_wandb_run(std::string_view bytes, LoggerCursor& cursor) {
  LoggerFile file;
  if (cursor.offset == 0 && !bytes.starts_with(kFileMark)) {
    file.problem = "it does not start as a W&B run of a known version does";
    return file;
  }
  size_t start = cursor.offset == 0 ? kFileMark.size() : padding_at(cursor.offset);
  try {
    // Zeros may fill the last block.
    for (size_t at = start; bytes.find_first_not_of('\0', at) != std::string_view::npos; start = at) {
      read_record(take_record(bytes, cursor.offset, at), file, cursor.summary);
    }
  } catch (const Error& error) {
    file.stop_at(fmt::format("{} at byte {}", error.what(), start));
  }
  cursor.offset += std::min(start, bytes.size());
  append(cursor.summary, Metric::kNoStep, file.summary);
  return file;
}

}  // namespace mlbuild
