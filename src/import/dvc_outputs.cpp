#include "import/dvc_outputs.h"

#include "base/path.h"
#include "base/yaml.h"
#include "os/files.h"

namespace mlbuild::import {

Strings dvc_tracked_paths(const std::string& file) {
  const Yaml document = parse_yaml(read_file(file), file);
  const std::string folder = join_path(parent_path(file), document["wdir"].string_or(""));
  Strings paths;
  for (const Yaml& output : document.required("outs").list()) {
    const std::string& path = output.required("path").string();
    paths.push_back(normal_path(path.starts_with('/') ? path : join_path(folder, path)));
  }
  return paths;
}

}  // namespace mlbuild::import
