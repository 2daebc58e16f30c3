#include "base/value.h"

#include "support/catch.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a value's JSON reads back with its spellings and its bytes") {
  for (const std::string json :
       {"3.10", "123456789012345678901234567890", "1e+999", "[NaN, -Infinity, true, \"NaN\", [], {}]",
        "{\"é\": \"caf\xE9\", \"a\": [\"\\u0000\\n\\\"\\\\\", \"Ā1\"]}"}) {
    CHECK(Value::from_json(json).value().json() == json);
  }
  CHECK(Value::from_json("3.10").value().type == Value::Type::Float);
  CHECK(Value::from_json("123456789012345678901234567890").value().type == Value::Type::Integer);
  CHECK(Value::from_json("-Infinity").value().text == "-inf");
}

TEST_CASE("JSON that is broken, or nested without end, is no value") {
  CHECK_FALSE(Value::from_json("[1, 2"));
  CHECK_FALSE(Value::from_json("\"open"));
  CHECK_FALSE(Value::from_json(std::string(100'000, '[') + std::string(100'000, ']')));
}

}  // namespace
}  // namespace mlbuild::test
