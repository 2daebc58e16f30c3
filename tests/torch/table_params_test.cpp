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

TEST_CASE("classes that differ by case are an error until match_case decides") {
  CHECK_MENTIONS(prepare_labels({"CO", "Co", "Ni"}, "", 1).said,
                 R"(t.csv, column "y": "CO" and "Co" could be one value or two; set the param match_case)");
  CHECK_MENTIONS(prepare_labels({"Кот", "КОТ", "пёс"}, "", 1).said, "match_case");
  CHECK_MENTIONS(prepare_labels({"None", "NONE", "mild"}, "", 1).said, "match_case");
  CHECK(prepare_labels({"AA", "Aa", "aa"}, "match_case = true").classes == Strings{"AA", "Aa", "aa"});
  CHECK(prepare_labels({"CO", "Co", "Ni"}, "match_case = false").classes == Strings{"CO", "Ni"});
}

TEST_CASE("a word among labels that are numbers is an error that names task") {
  const Strings labels{"0", "1", "2", "other"};
  CHECK_MENTIONS(prepare_labels(labels, "", 1).said, "task");
  CHECK(prepare_labels(labels, "task = 'classification'").classes == labels);
}

TEST_CASE("reproduce --set gives a recorded step another param") {
  const TestWorkspace ws;
  ws.write("t.csv", "x,y\n" + rows_of({"CO", "Co", "Ni"}));
  ws.write("BUILD.toml",
           rule_target("t", "table_dataset", "file = 't.csv'", "label = 'y', match_case = false"));
  ws.build();
  ws.run({"reproduce", "//:t", "--set", "//:t.encoding=cp1252"});
  CHECK_MENTIONS(ws.run({"reproduce", "//:t", "--set", "//:t.match_case=true"}, 1).out, "differs");
  CHECK_MENTIONS(ws.run({"reproduce", "//:t", "--set", "//:t.label=z"}, 1).err, "--set //:t.PARAM=VALUE");
  CHECK_MENTIONS(ws.run({"reproduce", "//:t", "--set", "//:u.label=z"}, 2).err, "no step to repeat");
}

TEST_CASE("classes that differ by a last zero or a full stop are an error until match_spelling decides") {
  const Strings versions{"2.1", "2.10", "2.2"};
  const std::string task = "task = 'classification'";
  CHECK_MENTIONS(prepare_labels(versions, "", 1).said, "set the param task");
  CHECK_MENTIONS(prepare_labels(versions, task, 1).said,
                 R"("2.1" and "2.10" could be one value or two; set the param match_spelling)");
  CHECK(prepare_labels(versions, task + ", match_spelling = true").classes == versions);
  CHECK(prepare_labels(versions, task + ", match_spelling = false").classes == Strings{"2.1", "2.2"});
  CHECK_MENTIONS(prepare_labels({"1", "\"1,000\"", "few", "many", "most"}, "", 1).said, "match_spelling");
  CHECK_MENTIONS(prepare_labels({"no", "no.", "yes"}, "", 1).said, "match_spelling");
  CHECK(prepare_labels({"1", "1.0", "2"}).classes == Strings{"1", "2"});
}

TEST_CASE("categories that could be one or two are an error until the params decide") {
  const std::string table = "x,kind,y\n" + rows_of({"CO,a", "Co,b", "NA,a", ",b", "2.1,b", "2.10,a"});
  CHECK_MENTIONS(prepare(table, "", 1).said, "match_case");
  CHECK_MENTIONS(prepare(table, "match_case = true", 1).said, "match_spelling");
  CHECK_MENTIONS(prepare(table, "match_case = true, match_spelling = true", 1).said,
                 R"(not_missing = ["NA"])");
  CHECK_MENTIONS(prepare(table, "match_case = true, match_spelling = true, not_missing = ['NA']").column,
                 R"(["","2.1","2.10","CO","Co","NA"])");
  CHECK_MENTIONS(prepare(table, "match_case = false, match_spelling = false, missing = ['NA']").column,
                 R"(["","2.1","co"])");
  CHECK_MENTIONS(prepare("x,kind,y\n" + rows_of({"EU,a", "NA,b"})).column, R"(["","eu"])");
}

TEST_CASE("a test file's spellings are checked against the training file's, but for a final full stop") {
  const TestWorkspace ws;
  ws.write("t.csv", "x,kind,y\n" + rows_of({"CO,low", "NA,high"}));
  ws.write("BUILD.toml",
           rule_target("t", "table_dataset", "file = 't.csv', test_file = 'test.csv'", "label = 'y'"));
  const auto said = [&](const std::string& row, int status) {
    ws.write("test.csv", "x,kind,y\n" + row);
    return ws.build({}, status).err;
  };
  CHECK_MENTIONS(said("1,CO,LOW\n", 1), R"(t.csv and test.csv, column "y": "LOW" and "low")");
  CHECK_MENTIONS(said("1,Co,low\n", 1), "match_case");
  CHECK_MENTIONS(said("1,,low\n", 1), "not_missing");
  said("1,CO,low.\n2,NA,high.\n", 0);
  CHECK_MENTIONS(ws.run({"logs", "//:t"}).out, "60 training and 2 test rows");
}

TEST_CASE("numbers with a zero in front are what the param categorical or numeric says") {
  const std::string table = "x,code,y\n" + rows_of({"0930,a", "1100,b"});
  CHECK_MENTIONS(prepare(table, "categorical = ['code']").column, R"(["0930","1100"])");
  CHECK_MENTIONS(prepare(table, "numeric = ['code']").column, R"("type":"number")");
  CHECK_MENTIONS(prepare(table, "numeric = ['code'], categorical = ['code']", 1).said, "both list");
}

TEST_CASE("a class that looks missing is an error until not_missing or missing decides") {
  const std::string said = prepare_labels({"AS", "EU", "NA"}, "", 1).said;
  CHECK_MENTIONS(said, R"(t.csv: row 4, column "y": "NA" could be a class or no label)");
  CHECK_MENTIONS(said, R"(not_missing = ["NA"])");
  CHECK(prepare_labels({"AS", "EU", "NA", ""}, "missing = ['NA']").classes == Strings{"AS", "EU"});
  CHECK(prepare_labels({"0.5", "1.5", "NA"}).classes.empty());
  CHECK(prepare_labels({"1", "2", "NA"}, "not_missing = ['NA']").classes == Strings{"1", "2", "NA"});

  // Among numbers, NA is still no value.
  const Prepared kept = prepare("x,y\nNA,EU\nNA,NA\n" + rows_of({"AS", "EU", "NA"}), "not_missing = ['NA']");
  CHECK(kept.classes == Strings{"AS", "EU", "NA"});
  CHECK_MENTIONS(kept.column, R"("type":"number")");
  CHECK_MENTIONS(prepare_labels({"a", "b"}, "missing = ['NA'], not_missing = ['NA']", 1).said, "both list");
}

TEST_CASE("plus and minus are labels, in a test file of minuses too") {
  CHECK(prepare_labels({"++", "+", "-", "--"}).classes == Strings{"+", "++", "-", "--"});
  CHECK_MENTIONS(prepare_labels({"yes", "no", "-"}, "", 1).said, R"(not_missing = ["-"])");

  const TestWorkspace ws;
  ws.write("t.csv", "x,y\n" + rows_of({"+", "-"}));
  ws.write("test.csv", "x,y\n1,-\n2,-\n");
  ws.write("BUILD.toml",
           rule_target("t", "table_dataset", "file = 't.csv', test_file = 'test.csv'", "label = 'y'"));
  ws.build();
  CHECK_MENTIONS(ws.run({"logs", "//:t"}).out, "60 training and 2 test rows");
}

TEST_CASE("a file is read in the encoding that is named, and none is assumed") {
  const Strings cyrillic{"\xEA\xEE\xF2", "\xEF\xB8\xF1"};
  const Prepared named = prepare_labels(cyrillic, "encoding = 'cp1251'");
  CHECK(named.classes == Strings{"кот", "пёс"});
  CHECK_OMITS(named.said, "warning");
  CHECK(prepare_labels({"\x8C\xA2", "\x94\x4C"}, "encoding = 'shift_jis'").classes == Strings{"犬", "猫"});

  CHECK_MENTIONS(prepare_labels(cyrillic, "", 1).said, "set the param encoding");
  CHECK_MENTIONS(prepare_labels(cyrillic, "encoding = 'utf-8'", 1).said, "t.csv: line 2 is not in utf-8");
  CHECK_MENTIONS(prepare_labels(cyrillic, "encoding = 'klingon'", 1).said, R"("klingon" is unknown)");
}

TEST_CASE("a file with no header is refused as such, and read whole with the param columns") {
  for (const std::string& bytes : {rows_of({"u", "v"}), "0,0,u\n" + rows_of({"1,u", "2,v"}),
                                   std::string("red,round,u\nred,flat,v\nblue,round,u\n")}) {
    CHECK_MENTIONS(prepare(bytes, "", 1).said, "t.csv seems to have no header");
  }
  CHECK_MENTIONS(prepare(rows_of({"y", "n"}), "", 1).said, "row 1 could be the header or a sample");
  CHECK_MENTIONS(prepare(rows_of({"n", "y"}), "", 1).said, "row 2 could be the header or a sample");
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
