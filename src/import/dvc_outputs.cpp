#include "import/dvc_outputs.h"

#include "base/path.h"
#include "base/units.h"
#include "import/project.h"

namespace mlbuild::import {

std::vector<DvcOutput> read_dvc_outputs(const std::string& file) {
  const Yaml document = parse_yaml(read_file(file), file);
  const std::string folder = join_path(parent_path(file), document["wdir"].string_or(""));
  std::vector<DvcOutput> outputs;
  for (const Yaml& output : document.required("outs").list()) {
    outputs.push_back(
        {path_from(folder, output.required("path").string()), parse_size(output["size"].string_or(""))});
  }
  return outputs;
}

}  // namespace mlbuild::import
