#include "image/classes.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "checks.h"

namespace mlbuild::trainer {
namespace {

using Names = std::vector<std::string>;

/// The labels, or the error.
std::string labels_of(Names names, const nlohmann::json& params = nlohmann::json::object(),
                      const Names& broken = {}) {
  std::ranges::sort(names);
  try {
    return fmt::format("{}", fmt::join(ImageLabeller(Params(params)).labels(names, broken), " "));
  } catch (const Error& error) {
    return error.what();
  }
}

TEST_CASE("folders that may be splits are not taken for classes, whatever their names") {
  const std::vector<Names> layouts{{"lernen/cat/1.png", "lernen/dog/1.png", "pruefen/cat/1.png"},
                                   {"seg_test/seg_test/cat/1.png", "seg_train/seg_train/dog/1.png"},
                                   {"train/cat/1.png", "train/dog/1.png", "unknown/1.png"},
                                   {"fit/cat/1.png", "fit/dog/1.png", "unlabeled/1.png"},
                                   {"lernen/cat/1.png", "lernen/dog/1.png", "neu/1.png"},
                                   {"cat/1.png", "dog/1.png", "unlabelled/1.png"},
                                   {"seg_train/1.png", "seg_pred/1.png"},
                                   {"fold1/1.png", "fold2/1.png"},
                                   {"Split_0/1.png", "Split_1/1.png"},
                                   {"TrainingSet/1.png", "dev/1.png"},
                                   {"trainA/1.png", "testA/1.png"}};
  for (const Names& names : layouts) {
    CHECK_MENTIONS(labels_of(names), "label_pattern = '([^/]+)/[^/]+$'");
  }
  const Names batches{"all/cat/day/1.png", "all/cat/night/1.png", "all/dog/day/1.png"};
  CHECK_MENTIONS(labels_of(batches), "label_pattern = '^[^/]+/([^/]+)/' if they are the classes");
  CHECK(labels_of(batches, {{"label_pattern", "^[^/]+/([^/]+)/"}}) == "cat cat dog");
}

TEST_CASE("class folders may have folders of their own, and one may be named train") {
  CHECK(labels_of({"cat/images/1.png", "dog/images/1.png"}) == "cat dog");
  CHECK(labels_of({"cat/manx/1.png", "cat/siamese/1.png", "dog/pug/1.png"}) == "cat cat dog");
  CHECK(labels_of({"bus/1.png", "freight_train/1.png", "train/1.png"}) == "bus freight_train train");
  CHECK(labels_of({"cat/1.png", "cat/manx/1.png", "cat/rex/1.png", "dog/1.png"}) == "cat cat cat dog");
  CHECK(labels_of({"class1/1.png", "class2/1.png"}) == "class1 class2");
  CHECK(labels_of({"fit/1.png", "predator/1.png", "unfit/1.png"}) == "fit predator unfit");
  CHECK(labels_of({"invalid/1.png", "valid/1.png"}) == "invalid valid");
}

TEST_CASE("classes of images that differ by case are an error until match_case decides") {
  const Names names{"Cat/1.png", "cat/1.png", "dog/1.png"};
  CHECK_MENTIONS(labels_of(names), R"("Cat" and "cat" could be one class or two; set the param match_case)");
  CHECK(labels_of(names, {{"match_case", true}}) == "Cat cat dog");
  CHECK(labels_of(names, {{"match_case", false}}) == "Cat Cat dog");
  CHECK(labels_of({"A/1.png", "a/1.png"}) == "A a");
}

TEST_CASE("a class does not vanish because its images are broken, nor lose its name") {
  const Names names{"cat/1.png", "dog/1.png"};
  const auto none = nlohmann::json::object();
  CHECK_MENTIONS(labels_of(names, none, {"fox/1.png"}), R"(every image of the class "fox" is broken)");
  CHECK(labels_of(names, none, {"dog/2.png", "logo.png"}) == "cat dog");
  CHECK_MENTIONS(labels_of({"\xE4\xE0/1.png", "dog/1.png"}), "is not UTF-8");
}

}  // namespace
}  // namespace mlbuild::trainer
