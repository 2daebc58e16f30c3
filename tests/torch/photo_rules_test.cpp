#include "checks.h"
#include "data/safetensors.h"
#include "made_data.h"

namespace mlbuild::test {
namespace {

std::string photos_target(const std::string& name, const std::string& source,
                          const std::string& params = "") {
  return rule_target(name, "image_dataset", "images = \"" + source + "\"", "size = 32" + params);
}

}  // namespace

TEST_CASE("class folders, their archives and labelled file names give the same data") {
  const TestWorkspace ws;
  write_photos(ws, "photos/{0}/{1}", 10);
  write_photos(ws, "flat/{0}.{1}", 10);
  ws.write("photos/LICENSE.txt", "free");
  ws.shell("tar -czf photos.tar.gz photos");
  ws.write("BUILD.toml", photos_target("folders", "photos") + photos_target("packed", "photos.tar.gz") +
                             photos_target("named", "flat", R"(, label_pattern = '^(\w+)\.')"));
  ws.build();
  CHECK(json_at(ws.output("folders/data/dataset.json"), "/classes") == R"(["blue","red"])");
  CHECK(trainer::read_safetensors(ws.path("mlbuild-out/folders/data/test.safetensors"))
            .arrays.at("inputs")
            .shape == trainer::Shape{4, 3, 32, 32});
  CHECK(
      ws.shell("cd mlbuild-out; diff -r folders/data packed/data; diff -r folders/data named/data").empty());

  ws.need_program("python3");
  ws.shell("python3 -m zipfile -c photos.zip photos");
  ws.build(
      {"//:packed", "--set", "//:packed.inputs.images=photos.zip", "--set", "//:packed.resources.cpus=1"});
  CHECK(ws.shell("cd mlbuild-out; diff -r folders/data packed/data").empty());
}

TEST_CASE("a broken image is named, and stops the step unless it is to be skipped") {
  const TestWorkspace ws;
  write_photos(ws, "photos/{0}/{1}", 3);
  ws.write("photos/red/bad.jpg", "<html>");
  ws.write("BUILD.toml", photos_target("data", "photos"));
  CHECK_MENTIONS(ws.build({}, 1).err, "red/bad.jpg is a broken image: it is neither a JPEG nor a PNG");
  ws.build({"--set", "//:data.skip_broken=true"});
  CHECK_MENTIONS(ws.run({"logs", "//:data"}).out, "skipped the broken image red/bad.jpg");
}

TEST_CASE("photos without clear labels are refused") {
  const TestWorkspace ws;
  write_photos(ws, "flat/{0}.{1}", 1);
  write_photos(ws, "split/train/{0}/{1}", 1);
  write_photos(ws, "split/test/{0}/{1}", 1);
  const auto failure = [&](const std::string& source, const std::string& params) {
    ws.write("BUILD.toml", photos_target("data", source, params));
    return ws.build({}, 1).err;
  };
  CHECK_MENTIONS(failure("flat", ""), "blue.0.JPG is not in a class folder");
  CHECK_MENTIONS(failure("flat", ", label_pattern = '(red)'"), "blue.0.JPG: param label_pattern");
  CHECK_MENTIONS(failure("flat", ", label_pattern = 'red'"), "needs exactly one group");
  CHECK_MENTIONS(failure("split", ""), "look like splits, not classes");
}

TEST_CASE("images that would be left out stop the step, unless skip_extensions lists them") {
  const std::string png = png_file(filled_image(2, 2, {1, 2, 3}));
  const std::vector<std::array<std::string, 3>> files{{"fox/1.BMP", "BM", ".bmp"},
                                                      {"red/1.webp", "", ".webp"},
                                                      {"red/download", png, ""},
                                                      {"red/1.dat", "GIF89a", ".dat"},
                                                      {"fox/1.npy", std::string("NUMPY\0", 6), ".npy"}};
  for (const auto& [name, bytes, extension] : files) {
    const TestWorkspace ws;
    write_photos(ws, "photos/{0}/{1}", 2);
    ws.write("photos/" + name, bytes);
    ws.write("photos/notes/all.xml", "<notes/>");
    ws.write("photos/index.db", std::string(4, '\0'));
    ws.shell("tar -cf photos.tar photos");
    for (const char* source : {"photos", "photos.tar"}) {
      const std::string param = "skip_extensions = [\"" + extension + "\"]";
      ws.write("BUILD.toml", photos_target("data", source));
      const std::string said = ws.build({}, 1).err;
      CHECK_MENTIONS(said, name);
      CHECK_MENTIONS(said, param);
      ws.write("BUILD.toml", photos_target("data", source, ", " + param));
      ws.build();
      CHECK(json_at(ws.output("data/data/dataset.json"), "/classes") == R"(["blue","red"])");
    }
  }
}

TEST_CASE("a head trains on a frozen backbone's features, and its model includes the backbone") {
  const TestWorkspace ws;
  write_photos(ws, "photos/{0}/{1}", 15);
  ws.write("new.png", png_file(filled_image(50, 70, {190, 20, 20})));
  ws.write("BUILD.toml",
           photos_target("photos_32", "photos") +
               rule_target("base", "torch_train", R"(data = ":photos_32")",
                           R"(model = "resnet18", optimizer = "sgd", epochs = 3, batch_size = 6)") +
               rule_target("features", "torch_features", R"(data = ":photos_32", weights = ":base")",
                           R"(model = "resnet18")") +
               rule_target("head", "torch_train", R"(data = ":features")", "hidden = [], epochs = 40") +
               rule_target("on_features", "torch_eval", R"(data = ":features", model = ":head")") +
               rule_target("on_photos", "torch_eval", R"(data = ":photos_32", model = ":head")") +
               rule_target("guess", "torch_predict", R"(model = ":head", samples = "new.png")") +
               rule_target("tuned", "torch_train", R"(data = ":photos_32", weights = ":base")",
                           R"(model = "resnet18", optimizer = "sgd", lr = 0.001, epochs = 1)"));
  const Report report = ws.build();
  CHECK(report["//:on_features"].metrics.at("accuracy") == 1);
  CHECK(report["//:on_photos"].metrics == report["//:on_features"].metrics);
  CHECK_MENTIONS(ws.output("guess/predictions.csv"), "\nnew.png,red,");
  CHECK(ws.ran({"//:on_features", "--set", "//:head.lr=0.002"}) == "head on_features");

  const auto stem = [&](const std::string& target, const std::string& name) {
    const auto path = ws.path("mlbuild-out/" + target + "/model/model.safetensors");
    return trainer::read_safetensors(path).arrays.at(name);
  };
  CHECK((stem("head", "backbone.conv1.weight") == stem("base", "conv1.weight")));
  const double moved = largest_difference(stem("tuned", "conv1.weight"), stem("base", "conv1.weight"));
  CHECK(moved > 0);
  CHECK(moved < 0.01);

  CHECK_MENTIONS(ws.build({"//:features", "--set", "//:features.model=resnet50"}, 1).err,
                 "the weights are for another network");
  CHECK_MENTIONS(ws.build({"//:head", "--set", "//:head.model=cnn"}, 1).err, "\"cnn\" needs images");
  ws.write("small.idx", idx_file({1, 2, 2}, "abcd"));
  CHECK_MENTIONS(ws.build({"//:guess", "--set", "//:guess.inputs.samples=small.idx"}, 1).err,
                 "the model takes images of shape 3x32x32, but those in small.idx have shape 1x2x2");
}

}  // namespace mlbuild::test
