#include "os/fs/direct_writer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"

namespace mlbuild {
namespace {

constexpr size_t kHugePage = 2 * kMiB;
constexpr size_t kBlock = 8 * kMiB;

constexpr double kBytesPerSecond = 1e9;

}  // namespace

/// The file's size only follows its bytes, so that after a power failure a part does not look like the whole.
DirectWriter::DirectWriter(const Descriptor& file, std::string name, uint64_t size, double patience)
    : file_(file),
      name_(std::move(name)),
      seconds_left_(patience),
      is_direct_(fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size)) == 0 &&
                 set_direct(true)) {
  for (auto& block : blocks_) {
    block.reset(static_cast<char*>(std::aligned_alloc(kHugePage, kBlock)));
    if (!block) {
      throw std::bad_alloc();
    }
    madvise(block.get(), kBlock, MADV_HUGEPAGE);
  }
}

void DirectWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t taken = bytes.copy(blocks_[0].get() + filled_, kBlock - filled_);
    bytes.remove_prefix(taken);
    filled_ += taken;
    if (filled_ == kBlock) {
      hand_over();
    }
  }
}

bool DirectWriter::finish() {
  if (writing_.valid()) {
    writing_.get();
  }
  const bool kept_up = is_direct_;
  write_block({blocks_[0].get(), filled_});
  if (kept_up && fdatasync(file_.get()) != 0) {
    throw system_failure("write", name_);
  }
  return kept_up;
}

void DirectWriter::hand_over() {
  if (writing_.valid()) {
    writing_.get();
  }
  std::swap(blocks_[0], blocks_[1]);
  writing_ = std::async(std::launch::async, &DirectWriter::write_block, this,
                        std::string_view(blocks_[1].get(), std::exchange(filled_, 0)));
}

/// What a direct write refuses, such as the file's odd end, a plain one either takes or names the cause of.
void DirectWriter::write_block(std::string_view block) {
  if (is_direct_) {
    const double began = steady_seconds();
    block.remove_prefix(std::max<ssize_t>(::write(file_.get(), block.data(), block.size()), 0));
    seconds_left_ += kBlock / kBytesPerSecond - (steady_seconds() - began);
    if (!block.empty() || seconds_left_ < 0) {
      is_direct_ = !set_direct(false);
    }
  }
  write_all(file_, block, name_);
}

bool DirectWriter::set_direct(bool is_direct) const {
  return fcntl(file_.get(), F_SETFL, is_direct ? O_DIRECT : 0) == 0;
}

}  // namespace mlbuild
