#include "base/text.h"

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "base/path.h"
#include "base/units.h"
#include "support/workspace.h"

namespace mlbuild::test {
namespace {

TEST_CASE("floats are spelled as Python spells them at each edge") {
  CHECK(float_text(0.1) == "0.1");
  CHECK(float_text(3) == "3.0");
  CHECK(float_text(-0.0) == "-0.0");
  CHECK(float_text(0.0001) == "0.0001");
  CHECK(float_text(0.00001) == "1e-05");
  CHECK(float_text(1e15) == "1000000000000000.0");
  CHECK(float_text(1e16) == "1e+16");
  CHECK(float_text(5e-324) == "5e-324");
  CHECK(float_text(-std::numeric_limits<double>::infinity()) == "-inf");
  CHECK(float_text(-std::nan("")) == "nan");
}

TEST_CASE("random floats are spelled as Python's repr spells them") {
  const TestWorkspace ws;
  ws.need_program("python3");
  std::mt19937_64 random(1);
  std::string lines;
  for (int i = 0; i < 20'000; ++i) {
    const double decimal = static_cast<double>(random() % 100'000) * std::pow(10.0, i % 41 - 22);
    for (const double value : {std::bit_cast<double>(random()), decimal}) {
      lines += std::to_string(std::bit_cast<uint64_t>(value)) + " " + float_text(value) + "\n";
    }
  }
  ws.write("floats", lines);
  ws.write("compare.py", R"(import struct
for line in open("floats"):
    bits, text = line.split()
    if repr(struct.unpack("d", struct.pack("Q", int(bits)))[0]) != text:
        print(line)
)");
  CHECK(ws.shell("python3 compare.py") == "");
}

TEST_CASE("any bytes survive as a shell word") {
  const TestWorkspace ws;
  for (const char* text : {"", "plain", "it's", "a b", "$HOME `x` \\", "two\nlines", "*", "~", "\xFF", "#"}) {
    CHECK(ws.shell("printf '<%s>' " + shell_word(text)) == std::string("<") + text + ">");
  }
}

TEST_CASE("quoted text reads back as JSON") {
  const std::string text = std::string("\"\\/\n\t\x01é") + '\0';
  CHECK(json_at(quote(text)) == text);
}

TEST_CASE("printable text escapes control characters and broken UTF-8, and nothing else") {
  CHECK(printable("é € plain") == "é € plain");
  CHECK(printable("a\nb\x1b") == "a\\nb\\x1b");
  CHECK(printable("caf\xE9") == "caf\\xe9");
  CHECK(printable("\xE2\x82") == "\\xe2\\x82");
}

TEST_CASE("a spelling hint names a near word only") {
  const Strings words = {"epochs", "lr", "batch_size"};
  CHECK(spelling_hint("epoch", words) == "did you mean \"epochs\"?");
  CHECK_MENTIONS(spelling_hint("Bacth_size", words), "batch_size");
  CHECK(spelling_hint("momentum", words).empty());
  CHECK_MENTIONS(choice_hint("momentum", words), "epochs, lr, batch_size");
}

TEST_CASE("splitting drops empty pieces") {
  CHECK(split(":a::b:", ':') == std::vector<std::string_view>{"a", "b"});
  CHECK(split("", ':').empty());
}

TEST_CASE("sizes are read in powers of 1024") {
  CHECK(parse_size("0") == 0U);
  CHECK(parse_size("512M") == 512 * kMiB);
  CHECK(parse_size("1.5 GiB") == 1536 * kMiB);
  CHECK(parse_size("2kb") == 2048U);
  for (const char* text : {"", "G", "-1G", "1X", "1GG", "1.2.3M", "99999999999P"}) {
    INFO(text);
    CHECK_FALSE(parse_size(text));
  }
}

TEST_CASE("durations are read from one unit or several") {
  CHECK(parse_duration("90s") == 90.0);
  CHECK(parse_duration("1h30m") == 5400.0);
  CHECK(parse_duration("500ms") == 0.5);
  CHECK(parse_duration("30d") == 30 * 86400.0);
  for (const char* text : {"", "90", "h", "-1s", "1y", "1h 30"}) {
    INFO(text);
    CHECK_FALSE(parse_duration(text));
  }
}

TEST_CASE("a number must be the whole text") {
  CHECK(parse_number(" +2.5e-1 ") == 0.25);
  CHECK(std::isnan(parse_number("nan").value()));
  for (const char* text : {"", "1x", "0,5", "+-1"}) {
    INFO(text);
    CHECK_FALSE(parse_number(text));
  }
}

TEST_CASE("sizes, durations, metrics and times are written to be read at a glance") {
  CHECK(size_text(1023) == "1023 B");
  CHECK(size_text(1536 * kMiB) == "1.5 GiB");
  CHECK(duration_text(0.94) == "0.9s");
  CHECK(duration_text(65) == "1m05s");
  CHECK(duration_text(7320) == "2h02m");
  CHECK(metric_text(0.853217) == "0.8532");
  CHECK(metric_text(123456) == "123456");
  CHECK(time_text(86'400'000) == "1970-01-02T00:00:00Z");
}

TEST_CASE("a normal path has dots only at its start") {
  CHECK(normal_path("./a//b/../c/") == "a/c");
  CHECK(normal_path("a/../../b") == "../b");
  CHECK(normal_path("/../a") == "/a");
  CHECK(normal_path("a/..") == "");
  CHECK(normal_path("/") == "/");
}

TEST_CASE("paths are compared by whole names") {
  CHECK(is_within("a/b", "a"));
  CHECK(is_within("a", "a"));
  CHECK(is_within("a", ""));
  CHECK(is_within("/a", "/"));
  CHECK_FALSE(is_within("ab", "a"));
  CHECK(path_below("a/b/c", "a") == "b/c");
  CHECK(relative_path("a/x", "a/b/c") == "../../x");
  CHECK(relative_path("ab", "a") == "../ab");
  CHECK(leaves_folder("../a"));
  CHECK(leaves_folder("/a"));
  CHECK_FALSE(leaves_folder("..a"));
}

}  // namespace
}  // namespace mlbuild::test
