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

Table table_of(const std::string& bytes, Dialect dialect = {}) {
  const test::TemporaryFolder folder;
  dialect.label = "y";
  return read_table(folder.write("t.csv", bytes), dialect, "y");
}

size_t rows_to_predict(const std::string& bytes, const Dialect& dialect = {}) {
  const test::TemporaryFolder folder;
  return read_table(folder.write("t.csv", bytes), dialect, "x").rows.size();
}

Dialect with(std::optional<bool> Dialect::* param, bool value) {
  Dialect dialect;
  dialect.*param = value;
  return dialect;
}

Preprocessing fit(const Table& table, const Rows& rows) {
  return fit_encoding(table, rows, {{table.column("y", "label")}, {}, 100, {}});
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
      {"UTF-16 BE", utf16(u"\uFEFFx,town,y\n1.5,Köln,a\n,Le Mans,b\n2000,Köln,a\n", true)},
      {"comments", "# by me\nx,town,y\n1.5,Köln,a\n#later\n,Le Mans,b\n# more,,\n2000,Köln,a\n"},
      {"semicolons", "x;town;y\n1,5;Köln;a\n;Le Mans;b\n2.000;Köln;a\n"},
      {"sep line", "sep=|\nx|town|y\n1.5|Köln|a\n|Le Mans|b\n2000|Köln|a\n"},
      {"quotes", "\"x\",\"town\",y\n\"1.5\",Köln,a\n\"\",\"Le\nMans\",b\n\"2,000\", \"Köln\" ,a\n"},
      {"padding", " X , Town , Y \n 1.5 , Köln\u00A0, a\n  ,Le Mans ,b\n2000, Köln,a\n"},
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

TEST_CASE("last rows that can only be totals and notes are left out, and samples are not") {
  const std::string rows = "town,x,y\nRome,1,2\nOslo,3,4\nBern,5,9\n";
  CHECK(table_of(rows + "Total,9,15\n\nSource: a survey\n").rows.size() == 3);
  CHECK(table_of(rows + "Average,3,\nMade by me\n").rows.size() == 3);
  CHECK(rows_to_predict(rows + "Total,9,\n\nSource: a survey\n") == 3);
  CHECK(rows_to_predict(rows + "New York,,\n") == 4);
  CHECK(table_of("grade,y\naverage,1\ngood,2\naverage,3\n").rows.size() == 3);
  CHECK(rows_to_predict("x\n1\n2\n3\n") == 3);
}

TEST_CASE("a last row that could be a total or a sample is an error until skip_footer decides") {
  for (const char* last : {"average,6", "Total,7", "Итого,6", ",6", "\nvery good,", "very good"}) {
    INFO(last);
    const std::string bytes = std::string("grade,x\ngood,1\npoor,2\ngood,3\n") + last + "\n";
    CHECK_MENTIONS(failure_of([&] { rows_to_predict(bytes); }), "set the param skip_footer");
    CHECK(rows_to_predict(bytes, with(&Dialect::skip_footer, true)) == 3);
  }
  const std::string bytes = "grade,y\ngood,1\npoor,2\naverage,3\n";
  CHECK_MENTIONS(failure_of([&] { table_of(bytes); }), R"(t.csv: row 4, which starts with "average")");
  CHECK(table_of(bytes, with(&Dialect::skip_footer, false)).rows.size() == 3);
}

TEST_CASE("a last row that holds the means is an error, and a usual value that is the mean is not") {
  const std::string rows = "g,x,y\na,1,2\nb,3,4\na,6,10\n";
  for (const char* last : {",3.333333333333,5.333333333333", "all,3.33,5.33"}) {
    CHECK_MENTIONS(failure_of([&] { table_of(rows + last); }), "set the param skip_footer");
  }
  CHECK(table_of("x,y\n1,1\n1,3\n1,5\n1,3\n").rows.size() == 4);
}

TEST_CASE("a total above the last row is an error until skip_totals decides") {
  const std::string rows = "a,1,2\nb,3,4\na,6,10\n";
  for (const std::string& body : {"Total,20,32\n" + rows + rows, "World,20,32\n" + rows + rows,
                                  rows + "Subtotal,10,16\n" + rows, rows + "East total,10,16\n" + rows}) {
    INFO(body);
    const std::string bytes = "g,x,y\n" + body;
    CHECK_MENTIONS(failure_of([&] { table_of(bytes); }), "set the param skip_totals");
    CHECK(table_of(bytes, with(&Dialect::skip_totals, true)).rows.size() == 6);
    CHECK(table_of(bytes, with(&Dialect::skip_totals, false)).rows.size() == 7);
  }
  CHECK(table_of("g,x,y\n" + rows + "Total,7,5\n" + rows).rows.size() == 7);
}

TEST_CASE("rows between stray quotes are an error until multiline decides, and lines of text are not") {
  for (const std::string bytes :
       {"x,size,y\n1,9,a\n2,\"12,b\n3,8,a\n4,13\",b\n", "size,y\r\nS,a\r\n\"12,b\r\nM,a\r\n13\",b\r\n"}) {
    CHECK_MENTIONS(failure_of([&] { table_of(bytes); }), "set the param multiline");
    CHECK(table_of(bytes, with(&Dialect::multiline, false)).rows.size() == 4);
    CHECK(table_of(bytes, with(&Dialect::multiline, true)).rows.size() == 2);
  }
  CHECK(table_of("x,text,y\n1,\"Dear Al, hello\nBye, Bo\",a\n2,\"one\ntwo\",b\n").rows.size() == 2);
  CHECK(table_of("text,y\n\"Good, cheap\nand fast\",a\nBad,b\n").rows.size() == 2);
}

TEST_CASE("a row that could be a comment or a sample is an error until skip_comments decides") {
  const std::string bytes = "town,x,y\nRome,1,a\n# Oslo,3,b\nBern,5,b\n";
  CHECK_MENTIONS(failure_of([&] { table_of(bytes); }), R"(row 3 starts with "# Oslo")");
  CHECK(table_of(bytes, with(&Dialect::skip_comments, true)).rows.size() == 2);
  CHECK(table_of(bytes, with(&Dialect::skip_comments, false)).rows.size() == 3);
  CHECK(table_of("colour,y\n#fff,a\n#N/A,b\n#000,b\n").rows.size() == 3);
  CHECK_MENTIONS(failure_of([] { table_of("y,rank,x\n#1,a,2\n#2,b\n#3,a,4\n"); }), "skip_comments");
}

TEST_CASE("an empty row among rows to predict is an error until skip_empty_rows decides") {
  for (const std::string bytes : {"x,z\n1,a\n,\n3,b\n", "x\n1\n\n3\n", "x\n1\n\"\"\n3\n"}) {
    CHECK_MENTIONS(failure_of([&] { rows_to_predict(bytes); }), "row 3 is empty");
    CHECK(rows_to_predict(bytes, with(&Dialect::skip_empty_rows, true)) == 2);
    CHECK(rows_to_predict(bytes, with(&Dialect::skip_empty_rows, false)) == 3);
  }
  CHECK(rows_to_predict(",\nx,z\n1,a\n\n3,b\n,\n") == 2);
}

TEST_CASE("a sample that looks like the header is kept") {
  CHECK(table_of("x,y\n1,y\n2,n\n").rows.size() == 2);
  Dialect dialect;
  dialect.header_row = 1;
  CHECK(table_of("0,1\n0,1\n5,0\n", dialect).rows.size() == 2);
  CHECK(table_of("x,y\nx,y\nx,n\nz,y\n", dialect).rows.size() == 3);
}

TEST_CASE("a column that could be of another type is an error, and grades and identifiers are not") {
  const auto column_of = [](const std::string& prefix, const std::string& suffix, int distinct) {
    std::string bytes = "w,x,y\n";
    for (int row = 0; row < 60; ++row) {
      bytes += fmt::format("{},{}{}{},a\n", row, prefix, 1 + row % distinct, suffix);
    }
    return bytes;
  };
  for (const std::string& bytes : {column_of("", ".5 kg", 60), column_of("1/", "/24", 28)}) {
    CHECK_MENTIONS(failure_of([&] { encoded(bytes); }), "could be quantities or categories");
  }
  std::string gaps = column_of("", "", 30);
  for (int row = 0; row < 70; ++row) {
    gaps += "1,unknown,b\n";
  }
  CHECK_MENTIONS(failure_of([&] { encoded(gaps); }), "in the param missing");
  CHECK(encoded(column_of("", " months", 6)).size() == 60 * 7);
  CHECK(encoded(column_of("id-", "", 60)).size() == 60);
}

TEST_CASE("what is ambiguous or broken in a table is named by row, column and cause") {
  const std::map<std::string, std::string> messages = {
      {"x,y\n\"1,234\",a\n5,b\n",
       R"(t.csv: row 2, column "x": "1,234" could be 1234 or 1.234; set the param decimal)"},
      {"x;y\n1.234;a\n5;b\n", R"(row 2, column "x": "1.234" could be 1.234 or 1234)"},
      {"x\ty\n1.234\ta\n987\tb\n", R"("1.234" could be 1.234 or 1234)"},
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
      {"x,y\n1,a\n2,K\xF6ln\n",
       "t.csv: line 3 is not in UTF-8; save the file as UTF-8, or set the param encoding"},
      {utf16(u"x,y\n1,a\n", false), "needs the param encoding"},
      {"1,a\n2,b\nx,y\n3,a\n4,b\n", "row 1 looks like a sample, but the header is below it, in row 3"},
      {",x,y\nred,1,a\nred,2,b\nblue,3,a\nblue,5,b\n", "column 1 has no name in row 1"},
      {"x,y\n10001,a\n02134,b\n", R"(row 3, column "x": "02134" could be a code or a number)"},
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
  CHECK(first(table_of("x\ty\n1.234\ta\n5.000\tb\n")) == 1.234);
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

  // A model that is trained on such data has the same rule.
  CHECK_OMITS(schema_to_json({stored, {}, {}}).dump(), "match_case");

  const Preprocessing latin1 = fit(table_of("town,y\nRome,a\nKöln,b\n"), {0, 1});
  CHECK_MENTIONS(schema_to_json({latin1, {}, {}}).dump(), R"("match_case":false)");
}

TEST_CASE("a column's name matches in any case, unless that would confuse two columns") {
  const Table table = table_of("Δx,δx,Цена,y\n1,2,3,a\n4,5,6,b\n");
  CHECK(table.column("δX", "test") == 1);
  CHECK(table.column("ЦЕНА", "test") == 2);
  CHECK_MENTIONS(failure_of([&] { encode_rows(table_of("Δx,цена\n1,2\n"), {0}, fit(table, {0, 1})); }),
                 "has no column \"δx\"");
}

TEST_CASE("a long file is decoded whole, and half a surrogate pair is an error") {
  std::u16string text = u"\uFEFFx,y";
  for (int row = 0; row < 20'000; ++row) {
    text += u"\n2,猫🙂";
  }
  const Table table = table_of(utf16(text, false));
  REQUIRE(table.rows.size() == 20'000);
  CHECK(table.rows.back().cells[1] == "猫🙂");
  text.insert(text.begin() + 5, char16_t{0xD800});
  CHECK_MENTIONS(failure_of([&] { table_of(utf16(text, false)); }), "line 2 is not in UTF-16");
}

TEST_CASE("the label decides between classes and regression") {
  const auto classes = [](const std::string& labels) {
    Table table = table_of("y\n" + labels);
    drop_unlabelled(table, 0);
    return describe_target(table, 0, std::nullopt).classes;
  };
  using Names = std::vector<std::string>;
  CHECK(classes("10\n9\n10.0\n9\n") == Names{"9", "10"});
  CHECK(classes("Mild\nNone\nMild\nMild\n#N/A\n") == Names{"Mild", "None"});
  CHECK(classes("1.5\n2\n1.5\n2\n").empty());
  CHECK(classes("0\n1\nNA\n0\n1\n") == Names{"0", "1"});
  CHECK(classes("3.10\nnone\nold\n") == Names{"3.10", "none", "old"});
  CHECK(classes("2.10\n2.25\n2.10\n2.25\n").empty());
  CHECK_MENTIONS(failure_of([&] { classes("3.9\n3.10\n3.9\n3.10\n"); }), "set the param task");
  std::string indices;
  std::string ages;
  for (int row = 0; row < 52; ++row) {
    indices += fmt::format("{}\n", row % 26);
    ages += fmt::format("{}\n", 18 + row % 26);
  }
  CHECK_MENTIONS(failure_of([&] { classes(indices); }),
                 "the 26 labels from 0 to 25 could be classes or amounts");
  CHECK(classes(ages).empty());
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
