#include "os/fs/journal.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "os/fs/files.h"

namespace mlbuild {
namespace {

struct FrameHeader {
  uint64_t size;
  uint64_t rows;
  Digest digest;
};

constexpr size_t kRowHeader = sizeof(Digest) + sizeof(uint32_t);
constexpr size_t kBlockSize = 256 * 1024;

template <class T>
T read_as(const char* bytes) {
  T value{};
  std::memcpy(static_cast<void*>(&value), bytes, sizeof(T));
  return value;
}

template <class T>
void append_raw(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

std::string_view whole_row(const char* row) {
  return {row, kRowHeader + read_as<uint32_t>(row + sizeof(Digest))};
}

std::string frame(std::string_view rows, size_t count) {
  std::string bytes;
  append_raw(bytes, FrameHeader{rows.size(), count, Digest::of(rows)});
  return bytes.append(rows);
}

}  // namespace

void Journal::Index::reserve(size_t rows) {
  if (rows * 2 <= slots_.size()) {
    return;
  }
  const std::vector<const char*> old =
      std::exchange(slots_, std::vector<const char*>(std::bit_ceil(rows * 2)));
  for (const char* row : old) {
    if (row != nullptr) {
      slots_[slot_of(read_as<Digest>(row))] = row;
    }
  }
}

size_t Journal::Index::slot_of(const Digest& key) const {
  const size_t mask = slots_.size() - 1;
  // Files that were made together have neighbouring inode numbers, which get slots in one cache line.
  size_t slot = ((((key.low >> 3) ^ key.high) * 0x9E3779B97F4A7C15 >> 32 << 3) | (key.low & 7)) & mask;
  while (slots_[slot] != nullptr && read_as<Digest>(slots_[slot]) != key) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

const char* Journal::Index::find(const Digest& key) const {
  return slots_[slot_of(key)];
}

void Journal::Index::insert(const char* row) {
  reserve(size_ + 1);
  const char*& slot = slots_[slot_of(read_as<Digest>(row))];
  size_ += slot == nullptr ? 1 : 0;
  slot = row;
}

Journal::Journal(std::string path) : path_(std::move(path)) {
  const Descriptor file = try_open(path_, O_RDONLY);
  const size_t size = status_of(file).size;
  // Mapping is safe because the file is only appended to or replaced, never cut short.
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.get(), 0);
  if (address == MAP_FAILED) {
    return;
  }
  mapped_ = {static_cast<const char*>(address), size};

  std::string_view rest = mapped_;
  while (rest.size() >= sizeof(FrameHeader)) {
    const auto header = read_as<FrameHeader>(&rest.front());
    std::string_view rows = rest.substr(sizeof(FrameHeader), header.size);
    if (rows.size() != header.size || header.rows > rows.size() || Digest::of(rows) != header.digest) {
      break;
    }
    rest.remove_prefix(sizeof(FrameHeader) + rows.size());
    saved_.reserve(saved_.size() + header.rows);
    while (rows.size() >= kRowHeader && whole_row(&rows.front()).size() <= rows.size()) {
      saved_.insert(&rows.front());
      rows.remove_prefix(whole_row(&rows.front()).size());
      ++rows_in_file_;
    }
  }
  damaged_ = !rest.empty();
}

Journal::~Journal() {
  if (!mapped_.empty()) {
    munmap(const_cast<char*>(mapped_.data()), mapped_.size());
  }
}

std::optional<std::string_view> Journal::find(const Digest& key) const {
  const char* row = nullptr;
  if (has_new_) {
    const std::lock_guard lock(mutex_);
    row = new_.find(key);
  }
  if (row == nullptr) {
    row = saved_.find(key);
  }
  if (row == nullptr) {
    return std::nullopt;
  }
  return whole_row(row).substr(kRowHeader);
}

void Journal::put(const Digest& key, std::string_view value) {
  const std::lock_guard lock(mutex_);
  const size_t size = kRowHeader + value.size();
  if (new_rows_.empty() || new_rows_.back().size() + size > new_rows_.back().capacity()) {
    new_rows_.emplace_back().reserve(std::max(kBlockSize, size));
  }
  std::string& block = new_rows_.back();
  const char* row = block.data() + block.size();
  append_raw(block, key);
  append_raw(block, static_cast<uint32_t>(value.size()));
  block.append(value);
  new_.insert(row);
  has_new_ = true;
}

std::string Journal::live_rows() const {
  std::string rows;
  for (const char* row : saved_.slots()) {
    if (row != nullptr && new_.find(read_as<Digest>(row)) == nullptr) {
      rows.append(whole_row(row));
    }
  }
  return rows;
}

void Journal::save() noexcept {
  if (!has_new_) {
    return;
  }
  try {
    const bool rewrite = damaged_ || rows_in_file_ > saved_.size() * 3 / 2 + 1000;
    std::string rows = rewrite ? live_rows() : "";
    for (const std::string& block : new_rows_) {
      rows += block;
    }
    if (rewrite) {
      replace_file(path_, frame(rows, saved_.size()));
    } else {
      write_all(open_file(path_, O_WRONLY | O_CREAT | O_APPEND), frame(rows, new_.size()), path_);
    }
  } catch (const std::exception&) {
    damaged_ = true;
  }
}

}  // namespace mlbuild
