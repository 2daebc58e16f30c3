#include "workspace/params/params_declaration.h"

#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {
namespace {

constexpr uint64_t kLargestFile = kMiB;

/// Only a file gives a param a dotted name, so any other is a slip.
void check_axes(const Declaration& declaration) {
  const Target& target = declaration.target;
  for (const Named<Value>& axis : declaration.matrix) {
    if (!is_name(axis.name) && find_named(target.params, axis.name) == nullptr) {
      throw target.error(
          axis.location,
          fmt::format("the matrix varies {}, which no file of params_from gives it", quote(axis.name)),
          spelling_hint(axis.name, names_of(target.params)));
    }
  }
}

/// A float's spelling reaches a step through its file, and through placeholders. Without one it stays out of
/// the param, where 0.10 and 0.1 are one value.
void drop_unused_spellings(ParamsFile& file, const Target& target) {
  std::string text = join(target.command.words, " ");
  for (const Named<std::string>& variable : target.env) {
    text += " " + variable.value;
  }
  for (Named<Value>& param : file.params) {
    if (!contains(text, "params." + param.name)) {
      param.value = with_spelling(std::move(param.value));
    }
  }
}

}  // namespace

const ParamsReader::Parsed& ParamsReader::document_for(const ParamsEntry& entry, const std::string& owner) {
  if (const auto known = documents_.find(entry.path); known != documents_.end()) {
    return known->second;
  }
  const std::string path = workspace_.on_disk(entry.path);
  const std::string name(path_below(path, workspace_.top));
  const auto refuse = [&](const std::string& problem, std::string hint) {
    return declaration_error(entry.location, fmt::format("{}: {}", owner, problem), std::move(hint));
  };
  if (is_within(path, workspace_.output_folder())) {
    throw refuse(quote(name) + " is something that mlbuild writes",
                 "name the target that makes it in inputs");
  }
  const auto open = [&] {
    Descriptor file = try_open(path, O_RDONLY | O_NONBLOCK);
    if (!file) {
      const std::string problem = system_failure("read", name).what();
      throw refuse(problem,
                   spelling_hint(file_name(path), names_of(list_folder(std::string(parent_path(path))))));
    }
    if (const FileStatus status = status_of(file); !status.is_file() || status.size > kLargestFile) {
      throw refuse(fmt::format("{} is not a file of up to {}", quote(name), size_text(kLargestFile)),
                   "list it in srcs instead");
    }
    return file;
  };
  RecordedReads reads;
  const std::string text = WorkspaceReader(workspace_, reads).text(entry.path, open);
  Parsed parsed{parse_params(text, params_format_of(path).value(), name), std::move(reads)};
  return documents_.emplace(entry.path, std::move(parsed)).first->second;
}

void ParamsReader::add_params(Declaration& declaration, const toml::table* own) {
  Target& target = declaration.target;
  std::map<std::string, std::vector<ParamsEntry>> by_file;
  for (const ParamsEntry& entry : declaration.params_from) {
    by_file[entry.path].push_back(entry);
  }
  for (const auto& [path, entries] : by_file) {
    const std::string owner = target.label.text();
    const Parsed& parsed = document_for(entries[0], owner);
    target.add_reads(parsed.reads);
    const auto optional_keys = [&] { return optional_keys_of(target, workspace_, scripts_); };
    auto file =
        std::make_shared<ParamsFile>(ParamsFile::select(parsed.document, entries, owner, optional_keys));
    drop_unused_spellings(*file, target);
    for (const Named<Value>& param : file->params) {
      const ParamsFile* other = file_of_param(target, param.name);
      if (other != nullptr || (own != nullptr && own->contains(param.name))) {
        throw declaration_error(
            find_named(target.params, param.name)->location,
            fmt::format("{} has the param {} both from {} and from {}", owner, quote(param.name),
                        other != nullptr ? printable(other->path) : "`params`", printable(path)),
            "keep one of them; \"FILE#key\" takes only a part of a file");
      }
      put_named(target.params, param);
    }
    target.params_files.push_back(std::move(file));
  }
  check_axes(declaration);
}

}  // namespace mlbuild
