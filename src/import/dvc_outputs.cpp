#include "import/dvc_outputs.h"

#include "base/path.h"
#include "base/units.h"
#include "base/yaml.h"
#include "os/fs/files.h"

namespace mlbuild::import {

std::vector<DvcOutput> read_dvc_outputs(const std::string& file) {
  const Yaml document = parse_yaml(read_file(file), file);
  const std::string folder = join_path(parent_path(file), document["wdir"].string_or(""));
  std::vector<DvcOutput> outputs;
  for (const Yaml& output : document.required("outs").list()) {
    const std::string& path = output.required("path").string();
    outputs.push_back({normal_path(path.starts_with('/') ? path : join_path(folder, path)),
                       parse_size(output["size"].string_or(""))});
  }
  return outputs;
}

}  // namespace mlbuild::import
