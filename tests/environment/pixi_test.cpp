#include "environment/declared/recipe_files.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a git package of a pixi.lock keeps its commit and its subdirectory") {
  const TemporaryFolder folder;
  folder.write("pixi.toml", "[workspace]\nchannels = ['conda-forge']\n");
  folder.write("pixi.lock", R"(version: 6
environments:
  default:
    packages:
      linux-64: &locked
      - pypi: git+https://example.invalid/all.git?subdirectory=python%2Fpart&branch=main#0123abc
      - pypi: git+https://example.invalid/whole.git?tag=v1#4567def
      linux-aarch64: *locked
packages:
- pypi: git+https://example.invalid/all.git?subdirectory=python%2Fpart&branch=main#0123abc
  name: part
  version: 1.0.0
- pypi: git+https://example.invalid/whole.git?tag=v1#4567def
  name: whole
  version: 1.0.0
)");
  const auto on_disk = [&](const std::string& path) { return folder.path(path); };
  const Recipe recipe = read_recipe({{EnvironmentPart::Kind::Pixi, "pixi.toml"}}, on_disk, folder.path());
  CHECK(recipe.pip == Strings{"part @ git+https://example.invalid/all.git@0123abc#subdirectory=python/part",
                              "whole @ git+https://example.invalid/whole.git@4567def"});
}

}  // namespace
}  // namespace mlbuild::test
