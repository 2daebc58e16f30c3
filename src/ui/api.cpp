#include "ui/api.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "os/process/program.h"
#include "report/curves.h"
#include "report/json_text.h"
#include "report/page_data.h"
#include "report/run_table.h"
#include "ui/models.h"

namespace mlbuild::ui {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostRunsAtOnce = 1000;

/// What a command prints with --json, whether or not it succeeds.
std::string json_of_command(const std::string& command, const Strings& options, const Strings& operands) {
  Strings words{"/proc/self/exe", command, "--json"};
  words.insert(words.end(), options.begin(), options.end());
  words.emplace_back("--");
  words.insert(words.end(), operands.begin(), operands.end());
  const Completion completion = run_program({words});
  return completion.out.empty() ? throw failure(completion.error_output()) : completion.out;
}

}  // namespace

class Api::Fields {
 public:
  explicit Fields(const HttpRequest& request) : fields_(request.fields) {}

  bool has(const std::string& name) const { return fields_.contains(name); }
  std::string text(const std::string& name) const { return has(name) ? fields_.find(name)->second : ""; }
  double number(const std::string& name) const { return checked(name, text(name)); }
  int64_t integer(const std::string& name) const { return static_cast<int64_t>(number(name)); }

  RunNumbers runs() const {
    const std::string list = text("runs");
    const RunNumbers runs = transformed(split(list, ','), [](std::string_view item) {
      return static_cast<RunNumber>(checked("runs", item));
    });
    return runs.size() <= kMostRunsAtOnce
               ? runs
               : throw usage_error(fmt::format("choose at most {} runs", kMostRunsAtOnce));
  }

 private:
  static double checked(const std::string& name, std::string_view text) {
    const std::optional<double> value = parse_number(text);
    return value && std::abs(*value) < 1e18 ? *value : throw usage_error(name + " must be a number");
  }

  const std::multimap<std::string, std::string>& fields_;
};

HttpResponse Api::answer(const std::string& name, const HttpRequest& request) {
  const Fields fields(request);
  if (request.method == "POST") {
    return {.body = change(name, fields)};
  }
  if (name == "state" || name == "pipeline" || name == "builds") {
    return {.body = name == "state"      ? state()
                    : name == "pipeline" ? pipeline()
                                         : json_of_command("builds", {}, {})};
  }
  std::optional<Lineage> lineage = Lineage::open(workspace_.lineage_file());
  if (name == "models") {
    return {.body = models_json(workspace_, lineage ? &*lineage : nullptr)};
  }
  if (!lineage) {
    throw failure("nothing has been built in this workspace yet");
  }
  return fields.has("run") ? about_run(name, fields, *lineage)
                           : HttpResponse{.body = about_runs(name, fields, *lineage)};
}

/// The stamp changes whenever the lineage or the registry does.
std::string Api::state() {
  const std::string file = workspace_.lineage_file();
  std::string stamp;
  for (const std::string& path : {file, file + "-wal", workspace_.registry_file()}) {
    const FileStatus status = status_of(path);
    stamp += fmt::format("{} {} ", status.size, status.size == 0 ? 0 : status.modified_ns);
  }
  Json json{{"title", file_name(workspace_.top)}, {"now", unix_milliseconds()}, {"last", 0}, {"lineage", ""}};
  if (std::optional<Lineage> lineage = Lineage::open(file)) {
    json["last"] = lineage->database().value<int64_t>("SELECT max(number) FROM run").value();
    json["lineage"] =
        lineage->database().value<std::string>("SELECT id FROM run ORDER BY number").value_or("");
    stamp += encode(lineage->dead_builds());
  }
  json["stamp"] = Digest::of(stamp).hex();
  return compact_text(json);
}

/// The dry run takes at most a tenth of the time, however many pages ask.
std::string Api::pipeline() {
  const std::lock_guard lock(pipeline_mutex_);
  if (const double started = steady_seconds(); started >= pipeline_expires_) {
    pipeline_ = fmt::format(R"({{"graph":{},"plan":{}}})", json_of_command("graph", {}, {"//..."}),
                            json_of_command("build", {"-n", "-k", "-q"}, {"//..."}));
    pipeline_expires_ = started + 10 * (steady_seconds() - started);
  }
  return pipeline_;
}

std::string Api::change(const std::string& name, const Fields& fields) {
  const auto number = [&](const std::string& field) { return std::to_string(fields.integer(field)); };
  const std::string text = fields.text("text");
  if (text.find('\0') != std::string::npos) {
    throw usage_error("the text holds a NUL character");
  }
  if (name == "cancel") {
    return json_of_command("cancel", {}, {number("build")});
  }
  if (name == "untag") {
    return json_of_command("tag", {"--remove"}, {text});
  }
  if (name == "note" && trim(text).empty()) {
    return json_of_command("note", {"--remove"}, {number("run")});
  }
  if (name == "note" || name == "tag") {
    Strings operands{number("run")};
    for (const std::string_view word :
         name == "tag" ? split(text, ' ') : std::vector<std::string_view>{text}) {
      operands.emplace_back(word);
    }
    return json_of_command(name, {}, operands);
  }
  throw usage_error("the page cannot " + quote(name));
}

std::string Api::about_runs(const std::string& name, const Fields& fields, Lineage& lineage) {
  if (name == "table") {
    return run_table_json(lineage, fields.integer("first"), fields.integer("last"));
  }
  if (name == "marks" || name == "cost") {
    return compact_text(name == "marks" ? marks_json(lineage) : cost_json(lineage, nullptr));
  }
  const RunNumbers runs = fields.runs();
  if (name == "contrasts") {
    return compact_text(contrasts_json(lineage, remove_params_, runs));
  }
  if (name == "compare" && runs.size() == 2) {
    return masked_file("", json_of_command("compare", {}, {std::to_string(runs[0]), std::to_string(runs[1])}),
                       secrets_to_mask(lineage.run(runs[1]).record, workspace_.variables));
  }
  if (name == "curve-names") {
    Strings names;
    for (const RunNumber run : runs) {
      std::ranges::move(curve_names(lineage.database(), run), std::back_inserter(names));
    }
    sort_unique(names);
    return compact_text(names);
  }
  if (name != "curves") {
    throw usage_error("the page has no " + quote(name));
  }
  constexpr int64_t kWidest = 4000;
  constexpr size_t kMostReaders = 4;
  CurveWindow window{static_cast<size_t>(std::clamp<int64_t>(fields.integer("width"), 2, kWidest))};
  if (fields.has("from")) {
    window = {window.width, fields.number("from"), fields.number("to")};
  }
  Strings curves(runs.size());
  const size_t readers = std::min({kMostReaders, processor_count(), runs.size()});
  parallel_for(readers, 1, [&](size_t reader) {
    Lineage own = Lineage::open(workspace_.lineage_file()).value();
    for (size_t i = reader; i < runs.size(); i += readers) {
      const sqlite::Transaction snapshot = own.snapshot();
      curves[i] = curve_json(own.database(), runs[i], fields.text("metric"), window);
    }
  });
  return "[" + join(curves, ",") + "]";
}

HttpResponse Api::about_run(const std::string& name, const Fields& fields, Lineage& lineage) {
  constexpr size_t kMostSources = 20;
  const RunNumber run = fields.integer("run");
  const StoreLayout store(workspace_.store_folder());
  if (!lineage.find_run(std::to_string(run))) {
    throw failure(fmt::format("there is no run {}", run));
  }
  if (name == "details") {
    const auto read = [&](const Digest& file) {
      fetch_(run, file);
      return read_small_blob(store, file);
    };
    return {.body = compact_text(details_json(lineage, trace_run(lineage, run), read, kMostSources))};
  }
  if (name == "packages") {
    return {.body = compact_text(packages_json(lineage, lineage.run(run).record))};
  }
  if (name == "gates") {
    return {.body = gates_json(workspace_, lineage, run, fields.text("label"))};
  }
  if (name == "log") {
    const RunRecord record = lineage.run(run).record;
    const std::string own = join_path(workspace_.log_folder(), file_name(record.result.run));
    const bool is_in_store = !status_of(own).exists() && record.result.log;
    if (is_in_store) {
      fetch_(run, record.result.log);
    }
    return {.body = log(is_in_store ? store.blob(record.result.log) : own, fields,
                        secrets_to_mask(record, workspace_.variables))};
  }
  const std::shared_ptr<const RunFiles> files = files_of(lineage, run);
  if (name == "files") {
    return {.body = files->list_json(fields.has("sources"), fields.text("find"))};
  }
  if (name == "image") {
    return files->image(fields.integer("file"), fields.has("logged")
                                                    ? std::optional<size_t>(fields.integer("logged"))
                                                    : std::nullopt);
  }
  if (name == "images" || name == "preview") {
    return {.body = name == "images" ? files->images_json() : files->preview_json(fields.integer("file"))};
  }
  throw usage_error("a run has no " + quote(name));
}

std::string Api::log(const std::string& path, const Fields& fields, const Secrets& secrets) {
  constexpr size_t kMostMatches = 10'000;
  constexpr int64_t kMostLines = 1000;
  if (fields.has("find")) {
    return compact_text(LogReader::find(path, fields.text("find"), kMostMatches));
  }
  const LogReader::Window window =
      logs_.read(path, fields.integer("first"), std::clamp<int64_t>(fields.integer("count"), 1, kMostLines));
  Masker masker(secrets);
  return compact_text(
      {{"total", window.total},
       {"first", window.first},
       {"lines", transformed(window.lines, [&](const std::string& line) { return masker.text(line); })}});
}

std::shared_ptr<const RunFiles> Api::files_of(Lineage& lineage, RunNumber run) {
  constexpr size_t kMostRemembered = 16;
  const RunRecord record = lineage.summary(run).record;
  const std::string name = record.result.run + std::string(name_of(record.status));
  const std::lock_guard lock(files_mutex_);
  if (const auto known = std::ranges::find(files_, name, &decltype(files_)::value_type::first);
      known != files_.end()) {
    return known->second;
  }
  files_.emplace_front(name, std::make_shared<RunFiles>(lineage, run, workspace_, fetch_));
  files_.resize(std::min(files_.size(), kMostRemembered));
  return files_.front().second;
}

}  // namespace mlbuild::ui
