#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "made_data.h"

namespace mlbuild::test {
namespace {

using nlohmann::json;

/// Rows of a number and each of `endings` in turn.
std::string rows_of(const Strings& endings) {
  std::string text;
  for (size_t row = 0; row < 60; ++row) {
    text += fmt::format("{}.5,{}\n", row, endings[row % endings.size()]);
  }
  return text;
}

struct Prepared {
  /// What a quiet build printed.
  std::string said;
  Strings classes;
  /// The first column by name, in JSON.
  std::string column;
};

Prepared prepare(const std::string& bytes, const std::string& params = "", int status = 0) {
  const TestWorkspace ws;
  ws.write("t.csv", bytes);
  ws.write("BUILD.toml", rule_target("t", "table_dataset", "file = 't.csv'",
                                     "label = 'y'" + (params.empty() ? "" : ", " + params)));
  Prepared prepared{ws.run({"//:t", "-q"}, status).err, {}, {}};
  if (status == 0) {
    const json schema = json::parse(ws.output("t/data/dataset.json"));
    prepared.classes = schema.value("classes", Strings());
    prepared.column = schema.at("preprocessing").at("columns").at(0).dump();
  }
  return prepared;
}

Prepared prepare_labels(const Strings& labels, const std::string& params = "", int status = 0) {
  return prepare("x,y\n" + rows_of(labels), params, status);
}

TEST_CASE("classes that differ by case are merged with a warning, or kept apart by match_case") {
  const Prepared merged = prepare_labels({"CO", "Co", "Ni"});
  CHECK(merged.classes == Strings{"CO", "Ni"});
  CHECK_MENTIONS(merged.said, R"(in column "y", "CO" and "Co" count as one value; set the param match_case)");
  CHECK_MENTIONS(prepare_labels({"AA", "Aa", "aa"}, "", 1).said, "match_case");
  CHECK_MENTIONS(prepare_labels({"Кот", "КОТ", "пёс"}).said, "match_case");

  const Prepared apart = prepare_labels({"AA", "Aa", "aa"}, "match_case = true");
  CHECK(apart.classes == Strings{"AA", "Aa", "aa"});
  CHECK_OMITS(apart.said, "warning");
  CHECK_OMITS(prepare_labels({"CO", "Co", "Ni"}, "match_case = false").said, "warning");
}

TEST_CASE("categories that differ by case or look missing are warned of, and kept apart by the params") {
  const std::string table = "x,kind,y\n" + rows_of({"CO,a", "Co,b", "NA,a", ",b", "CO,b"});
  const Prepared merged = prepare(table);
  CHECK_MENTIONS(merged.column, R"(["","co"])");
  CHECK_MENTIONS(merged.said, "match_case");
  CHECK_MENTIONS(merged.said, R"("" and "NA" count as one missing value)");

  const Prepared apart = prepare(table, "match_case = true, not_missing = ['NA']");
  CHECK_MENTIONS(apart.column, R"(["","CO","Co","NA"])");
  CHECK_OMITS(apart.said, "warning");
}

TEST_CASE("a class that looks missing is left out with a warning, or kept by not_missing") {
  const Prepared dropped = prepare_labels({"AS", "EU", "NA"});
  CHECK(dropped.classes == Strings{"AS", "EU"});
  CHECK_MENTIONS(dropped.said, R"(left out 20 rows whose label is "NA")");
  CHECK_MENTIONS(dropped.said, R"(not_missing = ["NA"])");
  CHECK_OMITS(prepare_labels({"AS", "EU", "NA", ""}, "missing = ['NA']").said, "warning");
  CHECK_OMITS(prepare_labels({"0.5", "1.5", "NA"}).said, "warning");
  CHECK(prepare_labels({"1", "2", "NA"}, "not_missing = ['NA']").classes == Strings{"1", "2", "NA"});

  // Among numbers, NA is still no value.
  const Prepared kept = prepare("x,y\nNA,EU\nNA,NA\n" + rows_of({"AS", "EU", "NA"}), "not_missing = ['NA']");
  CHECK(kept.classes == Strings{"AS", "EU", "NA"});
  CHECK_MENTIONS(kept.column, R"("type":"number")");
  CHECK_MENTIONS(prepare_labels({"a", "b"}, "missing = ['NA'], not_missing = ['NA']", 1).said, "both list");
}

TEST_CASE("plus and minus are labels, in a test file of minuses too") {
  CHECK(prepare_labels({"++", "+", "-", "--"}).classes == Strings{"+", "++", "-", "--"});
  CHECK_MENTIONS(prepare_labels({"yes", "no", "-"}).said, R"(not_missing = ["-"])");

  const TestWorkspace ws;
  ws.write("t.csv", "x,y\n" + rows_of({"+", "-"}));
  ws.write("test.csv", "x,y\n1,-\n2,-\n");
  ws.write("BUILD.toml",
           rule_target("t", "table_dataset", "file = 't.csv', test_file = 'test.csv'", "label = 'y'"));
  ws.build();
  CHECK_MENTIONS(ws.run({"logs", "//:t"}).out, "60 training and 2 test rows");
}

TEST_CASE("a file is read in the encoding that is named, and assuming Windows-1252 is said") {
  const Strings cyrillic{"\xEA\xEE\xF2", "\xEF\xB8\xF1"};
  const Prepared named = prepare_labels(cyrillic, "encoding = 'cp1251'");
  CHECK(named.classes == Strings{"кот", "пёс"});
  CHECK_OMITS(named.said, "warning");
  CHECK(prepare_labels({"\x8C\xA2", "\x94\x4C"}, "encoding = 'shift_jis'").classes == Strings{"犬", "猫"});

  const Prepared assumed = prepare_labels({"a", "\x80\x81", "é"});
  CHECK(assumed.classes == Strings{"a", "é", "€\u0081"});
  CHECK_MENTIONS(assumed.said, "t.csv: line 3 is not UTF-8, so Windows-1252 was assumed");

  CHECK_MENTIONS(prepare_labels(cyrillic, "encoding = 'utf-8'", 1).said, "t.csv: line 2 is not in utf-8");
  CHECK_MENTIONS(prepare_labels(cyrillic, "encoding = 'klingon'", 1).said, R"("klingon" is unknown)");
}

TEST_CASE("a file with no header is refused as such, and read whole with the param columns") {
  for (const std::string& bytes : {rows_of({"u", "v"}), "0,0,u\n" + rows_of({"1,u", "2,v"}),
                                   std::string("red,round,u\nred,flat,v\nblue,round,u\n")}) {
    CHECK_MENTIONS(prepare(bytes, "", 1).said, "t.csv seems to have no header");
  }
  CHECK_MENTIONS(prepare(rows_of({"n", "y"})).said, "if the file has no header");
  CHECK_OMITS(prepare("x,why\n" + rows_of({"u", "v"}), "", 1).said, "no header");

  const std::string params = "columns = ['x', 'y'], test_fraction = 0";
  const std::string rows = rows_of({"u", "v"});
  const std::string column = prepare("x,y\n" + rows, "test_fraction = 0").column;
  CHECK(prepare(rows, params).column == column);
  CHECK(prepare("X,Y\n" + rows, params).column == column);
  CHECK(prepare("old,names\n" + rows, params + ", header_row = 1").column == column);
  CHECK_MENTIONS(prepare(rows, "columns = ['w', 'x', 'y']", 1).said,
                 "row 1 has 2 cells, but the param columns has 3");
}

TEST_CASE("months are dates, but seasons that look like them are categories") {
  CHECK_MENTIONS(prepare("x,month,y\n" + rows_of({"1949-01,a", "1949-02,b", "1950-12,a"})).column,
                 R"("type":"date")");
  CHECK_MENTIONS(prepare("x,season,y\n" + rows_of({"2010-11,a", "2011-12,b", "2012-13,a"})).column,
                 R"("type":"category")");
}

TEST_CASE("a model reads new rows with the case and the categories that it was trained with") {
  const TestWorkspace ws;
  ws.write("t.csv", "x,kind,y\n" + rows_of({"CO,gas", "Co,metal", "NA,place", ",nothing"}));
  ws.write("new.csv", "Co\nNA\nCO\nnull\n");
  ws.write("BUILD.toml",
           rule_target("t", "table_dataset", "file = 't.csv'",
                       "label = 'y', drop = ['x'], match_case = true, not_missing = ['NA']") +
               rule_target("train", "torch_train", "data = ':t'", "hidden = [], lr = 0.2, epochs = 20") +
               rule_target("guess", "torch_predict", "model = ':train', samples = 'new.csv'",
                           "columns = ['kind']"));
  ws.build();
  CHECK(ws.shell("cut -d, -f2 mlbuild-out/guess/predictions.csv") ==
        "prediction\nmetal\nplace\ngas\nnothing\n");
}

}  // namespace
}  // namespace mlbuild::test
