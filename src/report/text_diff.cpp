#include "report/text_diff.h"

#include <git2.h>

#include "base/error.h"
#include "os/libraries/shared_library.h"

namespace mlbuild {
namespace {

int add_hunk(const git_diff_delta* /*delta*/, const git_diff_hunk* hunk, void* diff) {
  static_cast<std::string*>(diff)->append(hunk->header, hunk->header_len);
  return 0;
}

int add_line(const git_diff_delta* /*delta*/, const git_diff_hunk* /*hunk*/, const git_diff_line* line,
             void* diff) {
  auto& text = *static_cast<std::string*>(diff);
  // The other origins mark the note that a file has no newline at its end, which comes complete.
  if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION ||
      line->origin == GIT_DIFF_LINE_DELETION) {
    text += line->origin;
  }
  text.append(line->content, line->content_len);
  return 0;
}

}  // namespace

std::string text_diff(const std::string& before, const std::string& after) {
  static const auto diff_buffers = [] {
    const SharedLibrary git(MLBUILD_LIBGIT2);
    MLBUILD_IMPORT(git, git_libgit2_init)();
    return MLBUILD_IMPORT(git, git_diff_buffers);
  }();
  std::string diff;
  if (diff_buffers(before.data(), before.size(), nullptr, after.data(), after.size(), nullptr, nullptr,
                   nullptr, nullptr, add_hunk, add_line, &diff) != 0) {
    throw failure("libgit2 could not compare two texts");
  }
  return diff;
}

}  // namespace mlbuild
