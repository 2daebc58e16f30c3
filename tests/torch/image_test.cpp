#include "image/image.h"

#include "checks.h"
#include "data/safetensors.h"
#include "image/collection.h"
#include "image/decode.h"
#include "made_data.h"
#include "outside.h"

namespace mlbuild::trainer {
namespace {

using test::failure_of;
using test::filled_image;

constexpr int64_t kFullSize = 10000;

Array decoded(const fs::path& path) {
  Image image = decode_image(MappedFile(path).bytes(), kFullSize);
  return Array::of(ElementType::kU8, {image.height, image.width, 3}, std::move(image.pixels));
}

std::string names_in(const fs::path& source) {
  std::string names;
  visit_image_files(source, {}, [&](const std::string& name, const std::string&) { names += name + " "; });
  return names;
}

}  // namespace

TEST_CASE("a photo is turned as its EXIF tag says") {
  Image image = filled_image(32, 16, {0, 0, 0});
  for (int64_t y = 0; y < 8; ++y) {
    std::fill_n(image.at(0, y), 8 * 3, 255);
  }
  const Image turned = decode_image(test::jpeg_file(image, 6), kFullSize);
  CHECK(turned.width == 16);
  CHECK(turned.height == 32);
  CHECK(*turned.at(14, 2) > 200);
  CHECK(*turned.at(2, 2) < 50);
}

TEST_CASE("resizing keeps the centre, and can make it grey") {
  Image image = filled_image(90, 10, {255, 0, 0});
  for (int64_t y = 0; y < 10; ++y) {
    std::fill_n(image.at(0, y), 20 * 3, 0);
  }
  CHECK(crop_and_resize(image, {3, 1, 2}) == std::vector<uint8_t>{255, 255, 0, 0, 0, 0});
  CHECK(crop_and_resize(image, {1, 1, 1}) == std::vector<uint8_t>{76});
  CHECK(crop_and_resize(filled_image(1, 1, {9, 9, 9}), {1, 2, 2}) == std::vector<uint8_t>(4, 9));
}

TEST_CASE("an image that is cut short is an error, not a grey patch") {
  Image image(64, 64);
  for (size_t index = 0; index < image.pixels.size(); ++index) {
    image.pixels[index] = static_cast<uint8_t>(index * index / 7);
  }
  for (const std::string& file : {test::jpeg_file(image), test::png_file(image)}) {
    CHECK(decode_image(file, kFullSize).width == 64);
    for (size_t size = 0; size + 40 < file.size(); size += 37) {
      INFO(size);
      CHECK_THROWS_AS(decode_image(file.substr(0, size), kFullSize), Error);
    }
  }
}

TEST_CASE("stray and hidden files are passed over, in a folder and in an archive") {
  const test::TestWorkspace ws;
  for (const char* name :
       {"a/1.jpg", "a/._1.jpg", "é/2.PNG", ".DS_Store", "LICENSE.txt", "__MACOSX/a/3.jpg"}) {
    ws.write(std::string("photos/") + name, "x");
  }
  ws.shell("tar --sort=name -czf photos.tar.gz -C photos .");
  CHECK(names_in(ws.path("photos")) == "a/1.jpg é/2.PNG ");
  CHECK(names_in(ws.path("photos.tar.gz")) == "a/1.jpg é/2.PNG ");
}

TEST_CASE("an archive with a path outside it, or a link, is refused") {
  const test::TestWorkspace ws;
  ws.write("a.jpg", "x");
  ws.shell("mkdir in; tar -C in -Pcf out.tar ../a.jpg; ln -s a.jpg b.jpg; tar -cf link.tar b.jpg");
  CHECK_MENTIONS(failure_of([&] { names_in(ws.path("out.tar")); }), "../a.jpg leads outside the archive");
  CHECK_MENTIONS(failure_of([&] { names_in(ws.path("link.tar")); }), "b.jpg is a link");
  CHECK_MENTIONS(failure_of([&] { names_in(ws.write("t.csv", "a,b\n")); }), "t.csv is not a folder");
}

TEST_CASE("JPEGs of every colour type and orientation decode and resize as in Pillow") {
  const test::TemporaryFolder folder;
  test::run_peer({"make_jpegs", folder.path("images"), folder.path("pixels")});
  const NamedArrays expected = read_safetensors(folder.path("pixels")).arrays;
  CHECK(expected.size() == 19);
  for (const auto& item : expected) {
    INFO(item.first);
    CHECK(test::largest_difference<uint8_t>(decoded(folder.path("images/" + item.first)), item.second) <= 2);
  }
  const Shape shape = {3, 16, 16};
  const Image image = decode_image(MappedFile(folder.path("images/turned1.png")).bytes(), kFullSize);
  CHECK(test::largest_difference<uint8_t>(
            Array::of(ElementType::kU8, shape, crop_and_resize(image, shape)),
            read_safetensors(folder.path("pixels.resized")).arrays.at("small")) <= 1);
}

TEST_CASE("PngSuite decodes as in Pillow") {
  const fs::path suite = test::shared_data("pngsuite/png");
  const test::TemporaryFolder folder;
  test::run_peer({"decode", suite, folder.path("pixels")});
  const NamedArrays expected = read_safetensors(folder.path("pixels")).arrays;
  CHECK(expected.size() == 161);
  for (const auto& item : expected) {
    INFO(item.first);
    const Array ours = decoded(suite / item.first);
    // Pillow loses the transparent colour of these, whose corners are transparent.
    if (item.first == "tbbn0g04.png" || item.first == "tbwn0g16.png") {
      CHECK(ours.bytes.substr(0, 3) == "\xFF\xFF\xFF");
    } else {
      CHECK(test::largest_difference<uint8_t>(ours, item.second) <= 2);
    }
  }
}

}  // namespace mlbuild::trainer
