#include <fmt/format.h>

#include "base/path.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/data_access.h"
#include "cli/output/layout.h"
#include "import/formats.h"
#include "os/process/interrupt.h"
#include "workspace/glob.h"
#include "workspace/workspace.h"

namespace mlbuild::cli {
namespace {

using Files = std::map<std::string, std::string>;

void require_absent(const std::string& folder, const Files& files) {
  for (const auto& [name, text] : files) {
    if (const std::string path = join_path(folder, name); link_status_of(path).exists()) {
      throw failure(printable(path) + " exists already; nothing was written",
                    "move it away, or add --print and merge the two by hand");
    }
  }
}

/// Writes all of them or none.
Strings create_files(const std::string& folder, const Files& files) {
  Strings created;
  try {
    for (const auto& [name, text] : files) {
      const std::string path = join_path(folder, name);
      const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
      created.push_back(path);
      write_all(file, text, path);
    }
  } catch (const Error&) {
    std::ranges::for_each(created, remove_tree);
    throw;
  }
  return created;
}

Json note_json(const import::Note& note) {
  return {{"place", note.place()}, {"text", note.text}};
}

Json answer(const import::Draft& draft, const Files& files, const Strings& created) {
  return {{"ok", true},
          {"format", draft.format},
          {"created", created},
          {"files", files},
          {"targets", names_of(draft.targets)},
          {"notes", transformed(draft.notes, note_json)}};
}

void print_summary(const import::Draft& draft, const std::string& folder, const Strings& created) {
  print_wrapped(fmt::format("created {}: {} from {}", printable(join(created, " and ")),
                            counted(draft.targets.size(), "target"), draft.format));
  if (!draft.notes.empty()) {
    fmt::print("not carried over, or to check:\n");
  }
  for (const import::Note& note : draft.notes) {
    print_wrapped(fmt::format("  {}: {}", printable(note.place()), printable(note.text)));
  }
  print_wrapped(
      fmt::format("next: {}{}mlbuild :all",
                  Workspace::find_top(folder).empty() ? "mlbuild init at the top of the project, then " : "",
                  folder.empty() ? "" : "cd " + printable(shell_word(folder)) + " && "));
}

/// The paths from the root that these files name and that can be tracked. `notes` gets a line on each other.
Strings read_dvc_files(const Workspace& workspace, const Strings& files, Strings& notes) {
  DataAccess access(workspace);
  Strings present;
  for (const std::string& file : files) {
    const Yaml document = parse_yaml(read_file(file), file);
    const std::string folder = join_path(parent_path(file), document["wdir"].string_or(""));
    for (const Yaml& output : document.required("outs").list()) {
      const std::string path = path_from(folder, output.required("path").string());
      const std::optional<uint64_t> size = parse_size(output["size"].string_or(""));
      Strings paths = present;
      paths.push_back(workspace.path_from_root(path));
      try {
        if (!status_of(path).exists()) {
          throw failure(quote(path) + " is not checked out", "run `dvc pull`, and import this file again");
        }
        access.tracked.require_trackable(paths);
        present = std::move(paths);
        if (size && scan_source(path, access.digests).content.size != *size) {
          print_notice(fmt::format("note: {} is not of the size that {} records, and is tracked as it is",
                                   printable(path), printable(file)));
        }
      } catch (const Error& error) {
        throw_if_interrupted();
        notes.push_back(fmt::format("{}: {}{}{}", printable(file), error.what(),
                                    error.hint().empty() ? "" : "; ", error.hint()));
      }
    }
  }
  sort_unique(present);
  return present;
}

/// Adds "tracked" and "not_tracked" to the answer. Says whether all could be tracked.
bool track_dvc_data(const Workspace& workspace, const Strings& files, bool quiet, Json& json) {
  Strings notes;
  json["tracked"] = track_paths(workspace, read_dvc_files(workspace, files, notes), quiet);
  json["not_tracked"] = notes;
  for (const std::string& note : quiet ? Strings() : notes) {
    print_wrapped(fmt::format("not tracked: {}", note));
  }
  return notes.empty();
}

int import_dvc_files(const Arguments& arguments) {
  if (arguments.has("--print")) {
    throw usage_error("a .dvc file gives a tracked path, and no BUILD.toml to print");
  }
  const Workspace workspace = Workspace::find();
  catch_interrupts();
  Json json = Json::object();
  const bool ok = track_dvc_data(workspace, arguments.operands, arguments.json(), json);
  if (arguments.json()) {
    json["ok"] = ok;
    print_json(json);
  }
  return ok ? 0 : 1;
}

Strings dvc_files_below(const std::string& folder) {
  Strings files;
  for (const std::string& found : expand_glob(absolute_path(folder), "**/*.dvc")) {
    if (status_of(join_path(folder, found)).is_file()) {
      files.push_back(join_path(folder, found));
    }
  }
  return files;
}

int import_command_line(const Arguments& arguments) {
  if (std::ranges::all_of(arguments.operands,
                          [](const std::string& file) { return file.ends_with(".dvc"); })) {
    return import_dvc_files(arguments);
  }
  if (arguments.operands.size() > 1) {
    throw usage_error("import takes one file, or any number of .dvc files");
  }
  const std::string path = normal_path(arguments.operands[0]);
  const std::string folder(parent_path(path));
  const std::string name(file_name(path));
  const std::string top = Workspace::find_top();
  const import::Draft draft =
      import::import_file({absolute_path(folder), top.empty() ? current_folder() : top}, name);
  const std::string toml = draft.toml(name);
  Files files = draft.files;
  files["BUILD.toml"] = toml;

  const bool only_print = arguments.has("--print");
  if (!only_print) {
    require_absent(folder, files);
    catch_interrupts();
  }
  const Strings dvc_files = name == "dvc.yaml" && !only_print ? dvc_files_below(folder) : Strings();
  const std::optional<Workspace> workspace =
      dvc_files.empty() || top.empty() ? std::nullopt : std::optional(Workspace::find());
  // The data takes long, and goes first: after an interrupt, no BUILD.toml is in the way of another import.
  Json json = Json::object();
  if (workspace) {
    track_dvc_data(*workspace, dvc_files, arguments.json(), json);
  }
  const Strings created = only_print ? Strings() : create_files(folder, files);
  json.update(answer(draft, files, created));
  if (arguments.json()) {
    print_json(json);
  } else if (only_print) {
    fmt::print("{}", toml);
    for (const auto& [other, text] : draft.files) {
      fmt::print("\n# This also needs {}:\n#   {}\n", other, replace_all(trim(text), "\n", "\n#   "));
    }
  } else {
    print_summary(draft, folder, created);
    if (!workspace && !dvc_files.empty()) {
      print_wrapped(fmt::format("after mlbuild init, also track its data: mlbuild import {}",
                                printable(join(transformed(dvc_files, shell_word), " "))));
    }
  }
  return 0;
}

}  // namespace

CommandSpec import_command() {
  return {"import",
          "Convert a DVC, Azure ML or AI Platform pipeline, or .dvc files",
          "FILE...",
          {{"--print", "", "Print the BUILD.toml, and write nothing"}},
          {"mlbuild import dvc.yaml", "mlbuild import data/photos.dvc",
           "mlbuild import jobs/pipeline.yml --print"},
          import_command_line};
}

}  // namespace mlbuild::cli
