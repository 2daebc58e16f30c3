#include <cmath>

#include "made_data.h"
#include "outside.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

void declare(const TestWorkspace& ws, const std::string& params, const std::string& more_inputs = "") {
  ws.write("shop.csv", shop_table(400));
  ws.write("new.csv", "Colour;Size\nblue;35,5\nred;2\n");
  ws.write(
      "BUILD.toml",
      rule_target("shop", "table_dataset", R"(file = "shop.csv")" + more_inputs, params) +
          rule_target("train", "torch_train", R"(data = ":shop")", "hidden = [16], lr = 0.02, epochs = 40") +
          rule_target("test", "torch_eval", R"(data = ":shop", model = ":train")") +
          rule_target("guess", "torch_predict", R"(model = ":train", samples = "new.csv")"));
}

}  // namespace

TEST_CASE("a table's classes are learnt, and new rows are scored with its preprocessing") {
  const TestWorkspace ws;
  declare(ws, R"(label = "big", drop = ["price"])");
  const Report report = ws.build();
  CHECK(report["//:test"].metrics.at("accuracy") > 0.93);
  CHECK(report["//:test"].metrics.at("auc") > 0.98);
  CHECK_MENTIONS(ws.output("guess/predictions.csv"), "row,prediction,probability_no,probability_yes\n1,yes,");
  CHECK_MENTIONS(ws.output("guess/predictions.csv"), "\n2,no,");

  // The same table from a German spreadsheet is prepared to the same bytes, so nothing is trained again.
  ws.shell(
      R"((printf '\xEF\xBB\xBFShop;;;\r\n'; tr ',.' ';,' < shop.csv | sed 's/$/\r/') > x; mv x shop.csv)");
  CHECK(ws.ran() == "shop");

  ws.write("new.csv", "colour,size,weight\nblue,1,2\n");
  CHECK_MENTIONS(ws.build({"//:guess"}, 1).err, "column \"weight\" was not in the training data");
  ws.write("new.csv", "colour\nblue\n");
  CHECK_MENTIONS(ws.build({"//:guess"}, 1).err, "new.csv has no column \"size\"");
}

TEST_CASE("a number is learnt by regression, and tested on a file of its own") {
  const TestWorkspace ws;
  ws.write("later.csv", shop_table(50));
  declare(ws, R"(label = "price", drop = ["big"])", R"(, test_file = "later.csv")");
  const Report report = ws.build();
  CHECK(report["//:test"].metrics.at("r2") > 0.99);
  CHECK(json_at(ws.output("test/report/report.json"), "/samples") == "50");
  const std::string predictions = ws.output("guess/predictions.csv");
  CHECK(std::abs(std::stod(predictions.substr(predictions.find("\n1,") + 3)) - 111) < 5);
}

TEST_CASE("a model is not scored on data that was scaled otherwise") {
  const TestWorkspace ws;
  declare(ws, R"(label = "big")");
  ws.write("BUILD.toml", ws.read("BUILD.toml") + rule_target("other", "table_dataset", R"(file = "shop.csv")",
                                                             R"(label = "big", seed = 1)"));
  CHECK_MENTIONS(ws.build({"//:test", "--set", "//:test.inputs.data=//:other"}, 1).err,
                 "scaled on other rows");
}

TEST_CASE("the taxi example reaches its figures") {
  TestWorkspace ws;
  ws.launch.env["MLBUILD_MIRRORS"] = shared_data("taxi");
  ws.shell("cp -r '" + source_folder() + "'/examples/* .");
  const Report report = ws.build({"//models:taxi_test", "//models:taxi_predict"});
  CHECK(report["//models:taxi_test"].metrics.at("accuracy") >= 0.88);
  CHECK(report["//models:taxi_test"].metrics.at("auc") >= 0.93);
  CHECK_MENTIONS(ws.output("models/taxi_predict/predictions.csv"), "\n2,no,");
}

}  // namespace mlbuild::test
