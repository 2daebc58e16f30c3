#include "store/gc.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output/json_output.h"
#include "cli/output/layout.h"
#include "os/process/interrupt.h"
#include "store/shared/folder_backend.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

GcPolicy policy_of(const Arguments& arguments, const Workspace& workspace) {
  const std::optional<uint64_t> size = arguments.parsed("--max-size", parse_size, "a size such as 20G or 0");
  GcPolicy policy{size ? size : workspace.cache.max_size,
                  arguments.parsed("--older-than", parse_duration, "a duration such as 30d or 12h"),
                  arguments.has("--dry-run")};
  if (!policy.max_size && !policy.max_age) {
    throw usage_error("gc needs --max-size or --older-than",
                      "or set max_size under [cache] in workspace.toml");
  }
  return policy;
}

void remove_upload_drafts(const Workspace& workspace) {
  if (workspace.cache.remote.empty() || workspace.cache.read_only) {
    return;
  }
  if (const std::optional<std::string> folder =
          FolderBackend::folder_of(workspace.cache.remote, workspace.top)) {
    FolderBackend::remove_old_drafts(*folder);
  }
}

int gc(const Arguments& arguments) {
  const Workspace workspace = Workspace::find();
  const GcPolicy policy = policy_of(arguments, workspace);
  catch_interrupts();
  const GcReport report = collect_garbage(StoreLayout(workspace.store_folder()), policy);
  if (!policy.preview) {
    remove_upload_drafts(workspace);
  }
  if (arguments.json()) {
    print_json({{"ok", true},
                {"dry_run", policy.preview},
                {"freed_bytes", report.freed},
                {"kept_bytes", report.kept},
                {"in_use_bytes", report.in_use},
                {"source_bytes", report.sources},
                {"removed", report.removed}});
    return 0;
  }
  for (const std::string& item : policy.preview ? report.removed : Strings()) {
    print_wrapped(fmt::format("would remove {}", printable(item)));
  }
  print_wrapped(fmt::format(
      "{} {} ({}); {} kept{}, and {} of code that the lineage names", policy.preview ? "would free" : "freed",
      size_text(report.freed), counted(report.removed.size(), "item"), size_text(report.kept),
      report.in_use > 0 ? fmt::format(" ({} for running builds)", size_text(report.in_use)) : "",
      size_text(report.sources)));
  return 0;
}

}  // namespace

CommandSpec gc_command() {
  return {"gc",
          "Trim the store, least recently used first",
          "",
          {{"--max-size", "SIZE", "Keep at most this much, such as 20G or 0"},
           {"--older-than", "AGE", "Remove what was last used longer ago, such as 30d"},
           {"-n,--dry-run", "", "Say what would go; remove nothing"}},
          {"mlbuild gc --max-size 20G", "mlbuild gc --older-than 30d -n"},
          gc};
}

}  // namespace mlbuild::cli
