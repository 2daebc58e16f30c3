#include <algorithm>

#include "checks.h"
#include "data/dataset.h"
#include "data/idx.h"
#include "data/safetensors.h"
#include "data/split.h"
#include "made_data.h"
#include "model/scores.h"

namespace mlbuild::trainer {

using test::failure_of;

TEST_CASE("safetensors files keep their tensors, aligned") {
  const test::TemporaryFolder folder;
  const NamedArrays arrays = {{"a", Array::of(ElementType::kU8, {3}, std::vector<uint8_t>{1, 2, 3})},
                              {"b", Array::of(ElementType::kF32, {1, 1}, std::vector{0.5F})},
                              {"c", Array::of(ElementType::kI64, {}, std::vector<int64_t>{7})}};
  write_weights(folder.path("w"), arrays);
  const NamedArrays read = read_safetensors(folder.path("w")).arrays;
  CHECK((read == arrays));
  CHECK(reinterpret_cast<uintptr_t>(read.at("c").bytes.data()) % sizeof(int64_t) == 0);

  const std::string whole(MappedFile(folder.path("w")).bytes());
  for (size_t size = 0; size < whole.size(); size += 7) {
    const std::string path = folder.write("cut", whole.substr(0, size));
    CHECK_MENTIONS(failure_of([&] { read_safetensors(path); }), "cut is not a valid safetensors file");
  }
}

TEST_CASE("IDX files are read, gzipped or not, and their faults are named") {
  const test::TestWorkspace ws;
  const std::string images = ws.write("images", test::idx_file({2, 1, 3}, "abcdef"));
  ws.shell("gzip -k images; head -c 30 images.gz > cut.gz");
  CHECK(read_idx_images(images).shape == Shape{2, 1, 1, 3});
  CHECK(read_idx_images(ws.path("images.gz")).bytes == "abcdef");

  CHECK_MENTIONS(failure_of([&] { read_idx_labels(images); }), "are images and labels swapped?");
  CHECK_MENTIONS(failure_of([&] { read_idx_images(ws.path("cut.gz")); }), "cut.gz: the gzip data is damaged");
  CHECK_MENTIONS(failure_of([&] { read_idx_images(ws.write("short", test::idx_file({2, 1, 3}, "abc"))); }),
                 "short: the header promises 2x1x3 values, but the file holds 3");
  CHECK_MENTIONS(failure_of([&] { read_idx_images(ws.write("page", "<html>")); }), "page is not an IDX file");
}

TEST_CASE("prepared data of another format version is refused") {
  const test::TemporaryFolder folder;
  folder.write("dataset.json", R"({"format_version": 2})");
  CHECK_MENTIONS(failure_of([&] { read_dataset(folder.path()); }), "its format version is 2");
}

TEST_CASE("a split is seeded and stratified, and leaves every class something to train on") {
  std::vector<int64_t> groups(100, 0);
  std::fill_n(groups.begin(), 20, 1);
  groups.push_back(2);
  const Split split = stratified_split(groups, 0.25, 7);
  const auto held_out = [&](int64_t group) {
    return std::ranges::count_if(split.held_out, [&](int64_t row) { return groups[row] == group; });
  };
  CHECK(held_out(0) == 20);
  CHECK(held_out(1) == 5);
  CHECK(held_out(2) == 0);

  Rows together;
  std::ranges::merge(split.kept, split.held_out, std::back_inserter(together));
  CHECK(together == all_rows(101));
  CHECK(stratified_split(groups, 0.25, 7).held_out == split.held_out);
  CHECK(stratified_split(groups, 0.25, 8).held_out != split.held_out);
}

TEST_CASE("scores of classes match a calculation by hand") {
  // Of the four pairs of a yes and a no, three are in order and one ties.
  const Array logits = Array::of<float>(ElementType::kF32, {4, 2}, {0, -1, 0, 1, 0, 1, 0, 2});
  const Scores scores = score(logits, class_labels({0, 0, 1, 1}), all_rows(4), {"", {"no", "yes"}});
  CHECK(describe(scores.metrics) == "loss 0.5167  accuracy 0.7500  auc 0.8750");
  CHECK(scores.confusion == std::vector<std::vector<int64_t>>{{1, 1}, {0, 2}});
}

TEST_CASE("scores of a regression are in the label's own units") {
  const Array outputs = Array::of<float>(ElementType::kF32, {2, 1}, {-1, 0});
  const Array labels = Array::of<float>(ElementType::kF32, {2}, {-1, 1});
  const Scores scores = score(outputs, labels, all_rows(2), {"price", {}, 100, 10});
  CHECK(describe(scores.metrics) == "loss 0.5000  rmse 7.0711  mae 5.0000  r2 0.5000");
}

}  // namespace mlbuild::trainer
