// The part of TraceWriter that takes what the hooks in worker/python report.

#include <algorithm>

#include "base/path.h"
#include "environment/host/host_state.h"
#include "sandbox/tracing/path_lookup.h"
#include "sandbox/tracing/trace_writer.h"

namespace mlbuild {

/// A report reads EVENT/NAME/FOLDER; see sitecustomize.py.
void TraceWriter::python_report(std::string_view report, uint32_t process) {
  const std::string_view event = report.substr(0, report.find('/'));
  report.remove_prefix(std::min(event.size() + 1, report.size()));
  std::string name(report.substr(0, report.find('/')));
  const std::string spelled = host_spelling(tidy(std::string(report.substr(name.size()))));
  const std::string folder = normal_path(spelled);
  if (event == "finds") {
    const std::string endings = replace_all(name, ":", "/");
    name.resize(std::min(name.find(','), name.size()));
    for (const std::string_view ending : split(std::string_view(endings).substr(name.size()), ',')) {
      use(join_path(spelled, name).append(ending), Use::Status, process);
    }
  }
  if (!folder.starts_with('/') || is_within_any(folder, spec_.unwatched)) {
    return;
  }
  if (event == "variable" || event == "asks" || event == "gets") {
    variable_report(event, name);
  } else if (event == "code" || event == "whole" || event.starts_with("overlook")) {
    code_report(event, name, spelled, process);
  } else if (event == "network") {
    network(replace_all(name, "\n", "/"));
  } else if (event == "purpose" && name == "-") {
    purposes_.erase(process);
  } else if (event == "purpose") {
    purposes_[process] = replace_all(name, "\n", "/");
  } else if (event == "lists") {
    excused_listings_.emplace(process, spelled);
  } else if (event == "listed") {
    excused_listings_.erase({process, spelled});
  } else if (event == "started") {
    if (const uint32_t number = program_number(process); number != 0) {
      write_once({Access::Kind::PythonStarted, spelled, {}, {}, number});
      if (workspace_) {
        workspace_->use(spelled, Access::Kind::PythonStarted, number);
      }
    }
  } else if (event == "ready") {
    program_numbers_.erase(process);
  } else if (const Mirrors::Reached reached =
                 reach(spelled, {.intent = Intent::Read, .lists = false, .module = name});
             reached.is_by_real_path || (!reached.is_outside && is_own(folder))) {
    python_search_own(reached.is_by_real_path ? reached.path : spelled, name);
  } else if (!reached.is_outside) {
    python_search(spelled, name);
  }
}

/// See _mlbuild_code.py.
void TraceWriter::code_report(std::string_view event, const std::string& word, const std::string& path,
                              uint32_t process) {
  if (!workspace_) {
    return;
  }
  if (event == "code") {
    workspace_->use(path, Access::Kind::Code, 0, word);
  } else if (event == "whole") {
    workspace_->use(path, Access::Kind::Lookup);
  } else {
    workspace_->overlook(path, process, event == "overlook");
  }
}

void TraceWriter::python_search_own(const std::string& spelled, const std::string& name) {
  if (workspace_) {
    workspace_->use(spelled, Access::Kind::Module, 0, name);
  }
  const std::string folder = normal_path(spelled);
  if (!status_of(join_path(folder, name + ".py")).exists() && !status_of(join_path(folder, name)).exists()) {
    // Hints name the later one first.
    for (const std::string& file : {name + "/__init__.py", name + ".py"}) {
      note_missing(join_path(folder, file));
      if (name.find_first_of("*[{") == std::string::npos) {
        hidden_.check_missing(join_path(folder, file), false);
      }
    }
  }
}

void TraceWriter::python_search(const std::string& folder, const std::string& name) {
  git_.note_import(name);
  Access search{Access::Kind::Module, folder, name, status_of(folder)};
  if (searches_.insert(Digest::of(encode(search))).second) {
    write_with_content(std::move(search));
  }
}

/// See `_watch_variables` in sitecustomize.py.
void TraceWriter::variable_report(std::string_view event, const std::string& name) {
  if (event == "asks" && contains(spec_.withheld, name)) {
    refuse({Refusal::Kind::Variable, name});
  }
  write_once({.kind = Access::Kind::Variable,
              .path = std::string(event),
              .detail = name,
              .in_workspace = workspace_ && event != "variable"});
}

}  // namespace mlbuild
