#include "workspace/usual_place.h"

#include "base/path.h"

namespace mlbuild {

std::string usual_place(const UsedInput& input, const Workspace& workspace) {
  return input.producer.empty() && !input.is_from_hub() && !input.is_from_bucket()
             ? workspace.on_disk(input.origin)
             : "";
}

std::string usual_place(const RunRecord& record, const MadeOutput& output, const Workspace& workspace) {
  const std::optional<OutputLabel> label = parse_label(record.label, "");
  return label ? join_path(join_path(workspace.output_folder(), label->label.output_folder()), output.path)
               : "";
}

}  // namespace mlbuild
