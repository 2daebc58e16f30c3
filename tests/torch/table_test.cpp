#include "table/table.h"

#include <nlohmann/json.hpp>

#include <map>

#include "checks.h"
#include "outside.h"
#include "support/temporary_folder.h"
#include "table/column.h"
#include "table/encoding.h"
#include "table/labels.h"

namespace mlbuild::trainer {
namespace {

using test::failure_of;

Table table_of(const std::string& bytes, const Dialect& dialect = {}) {
  const test::TemporaryFolder folder;
  return read_table(folder.write("t.csv", bytes), dialect, "y");
}

Preprocessing fit(const Table& table, const Rows& rows) {
  return fit_encoding(table, rows, {{table.column("y", "label")}, {}, 100});
}

std::vector<float> values_of(const Array& array) {
  return {array.data<float>(), array.data<float>() + element_count(array.shape)};
}

std::vector<float> encoded(const std::string& bytes, const Dialect& dialect = {}) {
  const Table table = table_of(bytes, dialect);
  const Rows rows = all_rows(std::ssize(table.rows));
  return values_of(encode_rows(table, rows, fit(table, rows)));
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

}  // namespace

TEST_CASE("a table as people save it gives the same inputs as a clean one") {
  const std::vector<float> clean = encoded("x,town,y\n1.5,Köln,a\n,Le Mans,b\n2000,Köln,a\n");
  REQUIRE(clean == std::vector<float>{1, 0, -1, 0, /**/ 0, 1, 0, 1, /**/ 1, 0, 1, 0});

  const std::map<std::string, std::string> variants = {
      {"BOM, CRLF", "\xEF\xBB\xBFx,town,y\r\n1.5,Köln,a\r\n,Le Mans,b\r\n2000,Köln,a"},
      {"CR", "x,town,y\r1.5,Köln,a\r,Le Mans,b\r2000,Köln,a\r"},
      {"UTF-16 LE, tabs", utf16(u"\uFEFFx\ttown\ty\n1.5\tKöln\ta\n\tLe Mans\tb\n2000\tKöln\ta\n", false)},
      {"UTF-16 BE, no BOM", utf16(u"x,town,y\n1.5,Köln,a\n,Le Mans,b\n2000,Köln,a\n", true)},
      {"Windows-1252", "x,town,y\n\x80 1.5,K\xF6ln,a\n,Le Mans,b\n2000,Köln,a\n"},
      {"semicolons", "x;town;y\n1,5;Köln;a\n;Le Mans;b\n2.000;Köln;a\n"},
      {"sep line", "sep=|\nx|town|y\n1.5|Köln|a\n|Le Mans|b\n2000|Köln|a\n"},
      {"quotes", "\"x\",\"town\",y\n\"1.5\",Köln,a\n\"\",\"Le\nMans\",b\n\"2,000\", \"Köln\" ,a\n"},
      {"padding", " X , Town , Y \n 1.5 , Köln\u00A0, a\n  ,Le Mans ,b\n2000, KÖLN,a\n"},
      {"empty rows", "\nx,town,y,,\n1.5,Köln,a,,\n,,,,\n\n,Le Mans,b,,\n2000,Köln,a,,\n \n"},
      {"title", "Sales; by town,,\nMade by me\n\nx,town,y\n1.5,Köln,a\n,Le Mans,b\n2000,Köln,a\n"},
      {"NA", "x,town,y\n1.5,Köln,a\n#N/A,Le Mans,b\n2000,Köln,a\n"},
      {"row numbers", ",x,town,y\n0,1.5,Köln,a\n1,NaN,Le Mans,b\n2,2000.0,Köln,a\n"},
      {"column order", "y,town,x\na,Köln,1.5\nb,Le Mans,\na,Köln,2000\n"},
      {"footers", "x,town,y\n1.5,Köln,a\nx,town,y\n,Le Mans,b\n2000,Köln,a\n2001.5,,\n"},
  };
  for (const auto& [name, bytes] : variants) {
    INFO(name);
    Table table = table_of(bytes);
    drop_unlabelled(table, table.column("y", "label"));
    const Rows rows = all_rows(std::ssize(table.rows));
    CHECK(values_of(encode_rows(table, rows, fit(table, rows))) == clean);
  }
}

TEST_CASE("a total and a note under a table are not data") {
  CHECK(table_of("town,x,y\nRome,1,2\nOslo,3,4\nTotal,4,6\n\nSource: a survey\n").rows.size() == 2);
  CHECK(table_of("town,x,y\nRome,1,2\nNew York,,\n").rows.size() == 2);
  CHECK(table_of("grade,y\naverage,1\ngood,2\naverage,3\n").rows.size() == 3);
}

TEST_CASE("what is ambiguous or broken in a table is named by row, column and cause") {
  const std::map<std::string, std::string> messages = {
      {"x,y\n\"1,234\",a\n5,b\n",
       R"(t.csv: row 2, column "x": "1,234" could be 1234 or 1.234; set the param decimal)"},
      {"x;y\n1.234;a\n5;b\n", R"(row 2, column "x": "1.234" could be 1.234 or 1234)"},
      {"x;y\n1,5;a\n2,5;b\n3.5;a\n", R"(row 4, column "x": "3.5" has another decimal mark)"},
      {"x,y\n01/02/2024,a\n03/04/2024,b\n", R"(row 2, column "x": in "01/02/2024", the day or the month)"},
      {"x,y\n1,a\n\n2,b\nten,a\n", R"(row 5, column "x": "ten" is not a number)"},
      {"x,z,y\n1,2,a\n3,4\n",
       R"(row 3 has 2 cells, but the header in row 1 has 3; it ends before column "y")"},
      {"x,y\n1,a\n2,b\n1,5,b\n", R"(row 4, column 3: "b" has no name above it)"},
      {"x,y\n1,a\n2,\"b\n3,c\n", "row 3, column 2: a quote opens here and is not closed"},
      {"x,y\n1,\"a\n2,\"b\"\n", "row 2, column 2: a quote opens here and is not closed"},
      {"x,X,y\n1,2,a\n", R"(columns 1 and 2 are both named "X")"},
      {"x,z\n1,2\n", R"(t.csv has no column "y"; its columns are x, z)"},
      {"x,y\n1,a\n1,b\n", "no column is left to learn from"},
      {"x,y\n", "no rows under it"},
      {"", "t.csv is empty"},
      {"PK\x03\x04", "save the table as CSV"},
  };
  for (const auto& item : messages) {
    CHECK_MENTIONS(failure_of([&] { encoded(item.first); }), item.second);
  }
}

TEST_CASE("a param or the rest of the file decides an ambiguous number") {
  const auto first = [](const Table& table) { return read_numbers(table, 0, ColumnType::kNumber).front(); };
  Dialect commas;
  commas.decimal_comma = true;
  CHECK(first(table_of("x;y\n1,234;a\n", commas)) == 1.234);
  CHECK(first(table_of("x;y\n1,234;0,5\n")) == 1.234);
  CHECK(first(table_of("x;y\n1,234;0.5\n")) == 1234);
  CHECK(first(table_of("x,y\n1.234,a\n")) == 1.234);
}

TEST_CASE("scaling and categories come from the training rows only") {
  const Table table = table_of("x,kind,blank,y\n1,a,,0\n3,b,,1\n1000,c,7,0\n");
  const Preprocessing preprocessing = fit(table, {0, 1});
  REQUIRE(preprocessing.columns.size() == 2);
  CHECK(preprocessing.columns[0].categories == std::vector<std::string>{"a", "b"});
  CHECK(preprocessing.columns[1].mean == 2);
  CHECK(preprocessing.ignored_columns == std::vector<std::string>{"blank", "y"});
  CHECK(values_of(encode_rows(table, {2}, preprocessing)) == std::vector<float>{0, 0, 998});
}

TEST_CASE("a schema without match_case ignores case in Latin-1 only") {
  Preprocessing stored = fit(table_of("town,y\nКиев,a\nKöln,b\n"), {0, 1});
  REQUIRE(stored.columns[0].categories == std::vector<std::string>{"köln", "Киев"});
  const Table table = table_of("town\nKO\u0308LN\nКиев\nКИЕВ\n");
  CHECK(values_of(encode_rows(table, {0, 1, 2}, stored)) == std::vector<float>{1, 0, 0, 1, 0, 1});

  nlohmann::json document = schema_to_json({stored, {}, {}});
  CHECK(document["preprocessing"].erase("match_case") == 1);
  stored = schema_from_json(document).preprocessing;
  CHECK(values_of(encode_rows(table, {0, 1, 2}, stored)) == std::vector<float>{1, 0, 0, 1, 0, 0});

  const Preprocessing latin1 = fit(table_of("town,y\nRome,a\nKöln,b\n"), {0, 1});
  CHECK_OMITS(schema_to_json({latin1, {}, {}}).dump(), "match_case");
}

TEST_CASE("a column's name matches in any case, unless that would confuse two columns") {
  const Table table = table_of("Δx,δx,Цена,y\n1,2,3,a\n4,5,6,b\n");
  CHECK(table.column("δX", "test") == 1);
  CHECK(table.column("ЦЕНА", "test") == 2);
  CHECK_MENTIONS(failure_of([&] { encode_rows(table_of("Δx,цена\n1,2\n"), {0}, fit(table, {0, 1})); }),
                 "has no column \"δx\"");
}

TEST_CASE("a long file is decoded whole, and half a surrogate pair does not stop it") {
  std::u16string text = u"\uFEFFx,y\n1,";
  text += char16_t{0xD800};
  for (int row = 0; row < 20'000; ++row) {
    text += u"\n2,猫🙂";
  }
  const Table table = table_of(utf16(text, false) + "\n");
  REQUIRE(table.rows.size() == 20'001);
  CHECK(table.rows.front().cells[1] == "\uFFFD");
  CHECK(table.rows.back().cells[1] == "猫🙂");
}

TEST_CASE("the label decides between classes and regression") {
  const auto classes = [](const std::string& labels) {
    Table table = table_of("y\n" + labels);
    drop_unlabelled(table, 0);
    return describe_target(table, 0, std::nullopt).classes;
  };
  using Names = std::vector<std::string>;
  CHECK(classes("10\n9\n10.0\n9\n") == Names{"9", "10"});
  CHECK(classes("Mild\nNone\nmild\nMild\nNA\n") == Names{"Mild", "None"});
  CHECK(classes("1.5\n2\n1.5\n2\n").empty());
  CHECK_MENTIONS(failure_of([&] { classes("a\na\n"); }), "every row has the label \"a\"");
}

TEST_CASE("csv-spectrum's files read right") {
  const fs::path folder = test::shared_data("csv-spectrum");
  int files = 0;
  for (const auto& entry : fs::directory_iterator(folder / "csvs")) {
    INFO(entry.path());
    const Table table = read_table(entry.path(), {});
    nlohmann::json rows;
    for (const Record& row : table.rows) {
      nlohmann::json& cells = rows.emplace_back();
      for (size_t column = 0; column < table.columns.size(); ++column) {
        cells[table.columns[column]] = row.cells[column];
      }
    }
    CHECK(rows.dump() == read_json(folder / "json" / entry.path().stem().concat(".json")).dump());
    ++files;
  }
  CHECK(files == 11);
}

}  // namespace mlbuild::trainer
