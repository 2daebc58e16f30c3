#include <fmt/format.h>

#include <fstream>

#include "base/path.h"
#include "cli/command.h"
#include "cli/output/json_output.h"
#include "cli/params_remover.h"
#include "cli/registry_access.h"
#include "cli/run_lookup.h"
#include "lineage/run_search.h"
#include "os/fs/files.h"
#include "os/process/interrupt.h"
#include "report/page.h"
#include "store/privacy.h"
#include "ui/models.h"

namespace mlbuild::cli {
namespace {

constexpr int kDefaultLimit = 5000;

/// A report replaces only a report, so that a slip after -o costs no file.
void refuse_other_file(const std::string& path) {
  constexpr size_t kLongestHead = 1000;
  const FileStatus status = status_of(path);
  if (!status.is_file() || status.size == 0 || path.starts_with("/dev/std")) {
    return;
  }
  std::string head(kLongestHead, '\0');
  std::ifstream(path).read(head.data(), kLongestHead);
  if (!contains(head, "<title>mlbuild report</title>")) {
    throw failure(printable(path) + " is there already, and is not a report",
                  "remove it, or choose another file with -o");
  }
}

int run_report(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const int64_t limit = arguments.count("--limit").value_or(kDefaultLimit);
  RunSearch search{.experiments = arguments.values("--experiment"), .limit = limit + 1};
  search.patterns = transformed(arguments.operands, std::bind_front(&Workspace::parse_pattern, &workspace));
  Lineage lineage = open_lineage(workspace);
  PageRequest request{arguments.value("--title").value_or(std::string(file_name(workspace.top))),
                      search_runs(lineage, search)};
  if (request.runs.empty()) {
    throw failure("there are no runs to report on", "`mlbuild runs` lists those that are recorded");
  }
  if (std::ssize(request.runs) > limit) {
    request.runs.pop_back();
    request.abridged = true;
  }
  const std::string path = arguments.value("--output").value_or("mlbuild-report.html");
  refuse_other_file(path);
  RegistryAccess access(workspace);
  Privacy privacy(workspace, access.store);
  request.make_public = std::bind_front(&Privacy::public_record, &privacy);
  request.remove_params = params_remover(workspace);
  request.models = ui::models_json(workspace, &lineage);
  const std::string page = report_page(lineage, request, small_blob_reader(workspace));
  if (!status_of(path).exists() || status_of(path).is_file()) {
    catch_interrupts();  // So that the page is written whole. Ctrl-C must still end a write to a pipe.
  }
  write_file(path, page);
  print_answer(arguments.json(), {{"ok", true}, {"path", absolute_path(path)}, {"runs", request.runs.size()}},
               fmt::format("wrote {}, with {}{}", printable(path), request.abridged ? "the latest " : "",
                           counted(request.runs.size(), "run")));
  return 0;
}

}  // namespace

CommandSpec report_command() {
  return {
      .name = "report",
      .summary = "Write one HTML page of the pipeline, its runs and their curves",
      .operands = "[PATTERN...]",
      .options =
          {
              {"-o,--output", "FILE", "Where to write it (default: mlbuild-report.html)"},
              {"--title", "TEXT", "Its heading (default: the workspace's folder)"},
              {"--experiment", "NAME", "Only the runs of this experiment"},
              {"--limit", "COUNT", "At most so many runs, the latest (default: 5000)"},
          },
      .examples = {"mlbuild report", "mlbuild report //models:all --experiment wider -o wider.html"},
      .run = run_report,
  };
}

}  // namespace mlbuild::cli
