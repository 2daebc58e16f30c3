#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "cli/output/style.h"
#include "os/fs/files.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

constexpr size_t kWidestExcerpt = 200;
constexpr uint64_t kLargestQuotedFile = 16 * kMiB;

std::string line_of(const Location& location) {
  const std::string path = join_path(Workspace::find_top(), *location.file);
  const std::string text = status_of(path).size > kLargestQuotedFile ? "" : try_read_file(path).value_or("");
  std::string_view rest = text;
  rest.remove_prefix(rest.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  for (uint32_t line = 1; line < location.line; ++line) {
    const size_t end = rest.find('\n');
    rest = end == std::string_view::npos ? "" : rest.substr(end + 1);
  }
  return replace_all(rest.substr(0, rest.find_first_of("\r\n")), "\t", " ");
}

/// The bytes of `line` before its character number `column`, from 0.
size_t offset_of(std::string_view line, size_t column) {
  size_t offset = 0;
  while (offset < line.size() && columns_in(line.substr(0, offset + 1)) <= column) {
    ++offset;
  }
  return offset;
}

/// The line at fault, with a caret under the place. Of a line that is too wide, the part around that.
std::string excerpt(const Location& location, size_t width) {
  constexpr size_t kMargin = 8;
  constexpr std::string_view kCut = "...";
  std::string line = line_of(location);
  if (trim(line).empty() || line.size() > kWidestExcerpt || printable(line) != line) {
    return {};
  }
  size_t caret = std::max(location.column, 1U) - 1;
  const size_t room = width - kMargin;
  if (const size_t length = columns_in(line); length > room && caret > room / 2) {
    const size_t dropped = std::min(caret - room / 2, length - room);
    line.replace(0, offset_of(line, dropped + kCut.size()), kCut);
    caret -= dropped;
  }
  if (columns_in(line) > room) {
    line.replace(offset_of(line, room - kCut.size()), std::string::npos, kCut);
  }
  return fmt::format("{:>5} | {}\n{:>5} | {}{}\n", location.line, line, "", std::string(caret, ' '),
                     paint("^", Colour::Red));
}

int report(const Error& error, bool as_json) {
  const Location& location = error.location();
  const std::string place =
      location.file ? fmt::format("{}:{}:{}", printable(*location.file), location.line, location.column) : "";
  const size_t width = width_of(stderr);
  std::string text = wrapped(fmt::format("{}: {} {}\n", place.empty() ? "mlbuild" : place,
                                         paint("error:", Colour::Red), error.what()),
                             width, 4);
  if (location.file) {
    text += excerpt(location, width);
  }
  if (!error.hint().empty()) {
    text += wrapped("  " + error.hint() + "\n", width);
  }
  fputs(text.c_str(), stderr);
  if (as_json && !has_printed_json()) {
    print_json({{"ok", false},
                {"error", error.what()},
                {"place", place},
                {"hint", error.hint()},
                {"targets", Json::object()}});
  }
  if (error.kind() == Error::Kind::Interrupted) {
    return 130;
  }
  return error.kind() == Error::Kind::Usage ? 2 : 1;
}

/// Were one of these closed, the next file opened would take its number, and be printed to.
void open_standard_streams() {
  for (int stream = 0; stream <= 2; ++stream) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) {
      return;
    }
  }
}

int run(const Strings& words) {
  open_standard_streams();
  const bool as_json = std::ranges::find(words, "--json") < std::ranges::find(words, "--");
  try {
    const int status = run_command_line(words);
    if (fflush(stdout) != 0 && errno != EPIPE) {
      throw system_failure("write to", "standard output");
    }
    return status;
  } catch (const Error& error) {
    return report(error, as_json);
  } catch (const std::bad_alloc&) {
    return report(out_of_memory(), as_json);
  } catch (const std::exception& error) {
    return report(failure(error.what()), as_json);
  }
}

}  // namespace
}  // namespace mlbuild::cli

int main(int count, char** words) {
#ifdef __GLIBC__
  // A thread's heap would otherwise grow by a page for each system call.
  mallopt(M_TOP_PAD, 16 * mlbuild::kMiB);
#endif
  return mlbuild::cli::run({words + 1, words + count});
}
