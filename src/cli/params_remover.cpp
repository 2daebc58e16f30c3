#include "cli/params_remover.h"

#include "base/unless_failed.h"
#include "cli/run_lookup.h"
#include "workspace/params/params_format.h"

namespace mlbuild::cli {
namespace {

/// `table` is at the dotted path `prefix`.
void blank_params(Value& table, const std::string& prefix, const Strings& names) {
  for (size_t i = 0; i < table.keys.size(); ++i) {
    if (const std::string name = prefix + table.keys[i]; contains(names, name)) {
      table.items[i] = {};
    } else {
      blank_params(table.items[i], name + ".", names);
    }
  }
}

}  // namespace

RunVersions::ParamsRemover params_remover(const Workspace& workspace) {
  return [read_blob = small_blob_reader(workspace)](const UsedInput& file, const Strings& names) {
    const std::optional<ParamsFormat> format = params_format_of(file.name);
    const std::optional<std::string> text = format ? read_blob(file.content.digest) : std::nullopt;
    const auto digest_of_rest = [&] {
      const ParamsDocument document = parse_params(*text, *format, file.name);
      Value rest = param_value(document.root, *format);
      blank_params(rest, "", names);
      return Digest::of(document.header + rest.json());
    };
    return (text ? unless_failed(digest_of_rest) : std::nullopt).value_or(file.content.digest);
  };
}

}  // namespace mlbuild::cli
