#include "table/cell.h"

#include "support/catch.h"
#include "table/category.h"

namespace mlbuild::trainer {

TEST_CASE("numbers are read as people write them") {
  for (const char* cell : {"-1234.5", "-1,234.5", "−1 234.50", "(1,234.5)", "1234.5-", "-$1,234.50",
                           "$-1234.5", "-1'234.5", "-1.2345E3", "-１２３４．５"}) {
    INFO(cell);
    CHECK(parse_number(cell, false) == -1234.5);
  }
  CHECK(parse_number("1.234,5 €", true) == 1234.5);
  CHECK(parse_number("12.3%", false) == 0.123);
  CHECK(parse_number("+.5", false) == 0.5);
}

TEST_CASE("what only resembles a number is not one") {
  for (const char* cell :
       {"", ".", "$", "1,23", "0,123", "1.2.3", "12 kg", "inf", "1e999", "0x10", "1-2", "--1", "10²"}) {
    INFO(cell);
    CHECK_FALSE(parse_number(cell, false));
  }
  CHECK_FALSE(parse_number("1.5", true));
}

TEST_CASE("dates are read as days since 1970") {
  for (const char* cell : {"1970-02-01", "1970/2/1", "02/01/1970", "1 Feb 1970", "February 1, 1970"}) {
    INFO(cell);
    CHECK(parse_date(cell, false) == 31);
  }
  CHECK(parse_date("01.02.1970", true) == 31);
  CHECK(parse_date("1970-02-01T14:00:00+02:00", false) == 31.5);
  CHECK(parse_date("2/1/1970 6:00 PM", false) == 31.75);
  for (const char* cell : {"1970-02", "1970/02", "Feb 1970"}) {
    CHECK(parse_date(cell, false) == 31);
  }
  CHECK_FALSE(parse_date("1970-13", false));
  CHECK_FALSE(parse_date("1970-02-30", false));
  CHECK_FALSE(parse_date("1 Foo 1970", false));
}

TEST_CASE("spellings of one category have one key") {
  for (const char* cell : {"Zoë's Café", "ZOË’S  CAFÉ", "Zoe\u0308's cafe\u0301", "Ｚoë's Café."}) {
    CHECK(category_key(cell) == "zoë's café");
  }
  CHECK(category_key("8.0") == category_key("8"));
  CHECK(category_key("1,50") == category_key("1.5"));
  CHECK(category_key("m") != category_key("M"));
  CHECK(category_key("Д") != category_key("д"));
  CHECK(category_key("ЧАЙ") == category_key("чаи\u0306"));
  CHECK(category_key("ΟΔΟΣ") == category_key("οδος"));
  CHECK(category_key("Maße") != category_key("Masse"));
  CHECK(category_key("C\u030Cech", {CaseRule::kMatch}) == "Čech");
  CHECK(category_key("007") != category_key("7"));
}

}  // namespace mlbuild::trainer
