#include "os/fs/direct_writer.h"

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <random>

#include "base/digest.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a file that is written directly has its bytes, whatever its size and the disk's pace") {
  const size_t size = GENERATE(1, 8 * kMiB, 16 * kMiB + 4096, 25 * kMiB + 17);
  const double patience = GENERATE(1000, -1);
  std::string bytes(size, 0);
  std::ranges::generate(bytes, std::minstd_rand(size));
  const TestWorkspace ws;
  const Descriptor file = open_file(ws.path("file"), O_WRONLY | O_CREAT);
  DirectWriter writer(file, "file", size, patience);
  CHECK(status_of(file).size == 0);
  for (size_t at = 0; at < size; at += 100'000) {
    writer.write(std::string_view(bytes).substr(at, 100'000));
  }
  const bool kept_up = writer.finish();
  if (patience < 0 && size > 1) {
    CHECK_FALSE(kept_up);
  }
  CHECK(Digest::of(ws.read("file")) == Digest::of(bytes));
}

}  // namespace
}  // namespace mlbuild::test
