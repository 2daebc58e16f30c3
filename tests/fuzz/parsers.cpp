#include "fuzz/parsers.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "action/run_record.h"
#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "graph/gate.h"
#include "graph/label.h"
#include "graph/shell_script.h"
#include "metrics/logger_formats.h"
#include "metrics/metrics_reader.h"
#include "support/logger_records.h"
#include "torch/graph/passes.h"
#include "workspace/glob.h"

// CMakeLists.txt makes a libFuzzer test of each function here whose name starts with fuzz_.
namespace mlbuild::test {
namespace {

void promise(bool kept, const char* what) {
  if (!kept) {
    throw std::logic_error(what);
  }
}

void fuzz_label(std::string_view bytes) {
  if (const std::optional<OutputLabel> parsed = parse_label(bytes, "here")) {
    const std::optional<OutputLabel> again = parse_label(parsed->label.text(), "");
    promise(again && again->label == parsed->label, "a label's text reads back as the label");
  }
  if (const std::optional<Pattern> pattern = parse_pattern(bytes, "here")) {
    promise(!leaves_folder(normal_path(pattern->label.package)), "a package is inside the root");
  }
}

void fuzz_gate(std::string_view bytes) {
  if (const std::optional<Gate> gate = Gate::parse(bytes)) {
    promise(!gate->passes(std::nan("")), "NaN passes no gate");
    promise(Gate::parse(gate->text()).has_value(), "a gate's text reads back");
  }
}

void fuzz_script(std::string_view bytes) {
  for (const auto find : {find_placeholders, find_script_placeholders}) {
    size_t done = 0;
    for (const Placeholder& found : find(bytes)) {
      promise(done <= found.start && found.start < found.end && found.end <= bytes.size(),
              "placeholders are in order and inside the text");
      promise(contains(bytes.substr(found.start, 4), "${{"),
              "a placeholder starts with its mark, or a dollar");
      done = found.end;
    }
  }
}

void fuzz_manifest(std::string_view bytes) {
  for (const Manifest::Field& field : Manifest(std::string(bytes)).parse()) {
    Manifest::content_in(field.value);
  }
  Manifest manifest;
  manifest.add("kind", bytes, bytes);
  const std::vector<Manifest::Field> fields = manifest.parse();
  promise(fields.size() == 1 && fields[0].name == bytes && fields[0].value == bytes, "a field reads back");
}

void fuzz_record(std::string_view bytes) {
  if (const std::optional<RunRecord> record = decode<RunRecord>(bytes)) {
    const std::string canonical = encode(*record);
    const std::optional<RunRecord> again = decode<RunRecord>(canonical);
    promise(again && encode(*again) == canonical, "a record reads back");
  }
}

void fuzz_tree(std::string_view bytes) {
  for (const TreeEntry& entry : decode_tree(bytes).value_or(Tree())) {
    promise(!entry.path.empty() && !leaves_folder(normal_path(entry.path)), "an entry is inside its tree");
  }
}

void fuzz_units(std::string_view bytes) {
  if (const std::optional<uint64_t> size = parse_size(bytes)) {
    promise(!size_text(*size).empty(), "every size has a text");
  }
  if (const std::optional<double> seconds = parse_duration(bytes)) {
    promise(*seconds >= 0, "a duration is not negative");
  }
  if (const std::optional<double> number = parse_number(bytes); number && !std::isnan(*number)) {
    promise(parse_number(float_text(*number)) == number, "a float's text reads back");
  }
}

/// A pattern, a line break and a path.
void fuzz_glob(std::string_view bytes) {
  const size_t end = std::min(bytes.find('\n'), bytes.size());
  const std::string pattern = normal_path(bytes.substr(0, end));
  const std::string path = normal_path(bytes.substr(std::min(end + 1, bytes.size())));
  if (pattern.empty() || path.empty() || leaves_folder(pattern) || leaves_folder(path)) {
    return;
  }
  if (glob_reach(pattern, path) == GlobReach::Whole) {
    promise(glob_reach(pattern, path + "/below") == GlobReach::Whole, "a match covers what is below it");
  }
  promise(glob_reach(pattern, pattern) == GlobReach::Whole, "a pattern matches itself");
}

Metrics read_metrics(std::string_view bytes, size_t cut) {
  MetricsReader reader;
  reader.feed(bytes.substr(0, cut));
  reader.feed(bytes.substr(cut));
  reader.finish();
  return reader.history().list();
}

void fuzz_metrics(std::string_view bytes) {
  const std::string lines = metric_lines(read_metrics(bytes, 0));
  promise(metric_lines(read_metrics(bytes, bytes.size() / 2)) == lines,
          "where the bytes are cut does not matter");
  promise(metric_lines(read_metrics(lines, 0)) == lines, "metrics read back");
}

void promise_a_cut_gives_a_start(LoggerFile (*parse)(std::string_view), std::string_view bytes) {
  promise(metric_lines(parse(bytes).points)
              .starts_with(metric_lines(parse(bytes.substr(0, bytes.size() / 2)).points)),
          "a file cut short gives the start of its values");
}

/// As a file, and as one event in a sound frame, since no mutation gets past a checksum.
void fuzz_tensorboard(std::string_view bytes) {
  promise_a_cut_gives_a_start(parse_tensorboard_events, bytes);
  promise_a_cut_gives_a_start(parse_tensorboard_events, event_record(bytes) + event_record(bytes));
}

void fuzz_wandb(std::string_view bytes) {
  promise_a_cut_gives_a_start(parse_wandb_run, bytes);
  promise_a_cut_gives_a_start(parse_wandb_run, wandb_mark() + wandb_record(bytes) + wandb_record(bytes));
}

void fuzz_logger_text(std::string_view bytes) {
  for (const auto parse :
       {parse_metrics_csv, parse_dvclive_series, parse_metrics_json, parse_trainer_state}) {
    for (const Metric& point : parse(bytes).points) {
      promise(point.step >= Metric::kNoStep, "a step is not negative");
    }
  }
}

constexpr std::string_view kExportedProgram =
    R"({"schema_version":{"major":8},"range_constraints":{},"graph_module":{"graph":{)"
    R"("inputs":[{"as_tensor":{"name":"w"}}],"tensor_values":{"y":{"dtype":7,"sizes":[{"as_int":2}]}},)"
    R"("nodes":[{"target":"torch.ops.aten.conv2d.default","outputs":[{"as_tensor":{"name":"x"}}],"inputs":[]},)"
    R"({"target":"torch.ops.aten.relu.default","outputs":[{"as_tensor":{"name":"y"}}],)"
    R"("inputs":[{"name":"self","arg":{"as_tensor":{"name":"x"}}},{"name":"a","arg":{"as_sym_ints":[{"as_int":1}]}}]}],)"
    R"("outputs":[{"as_tensor":{"name":"y"}}]},"signature":{"input_specs":[{"parameter":{"parameter_name":"w"}}],)"
    R"("output_specs":[{"user_output":{"arg":{"as_tensor":{"name":"y"}}}}]}},)"
    R"("config":{"w":{"path_name":"w","use_pickle":false,"tensor_meta":{"dtype":7,"sizes":[{"as_int":2}],)"
    R"("strides":[{"as_int":1}],"storage_offset":{"as_int":0}}}}})";

/// A .pt2 file in which that text is both the graph and the list of weights.
std::string archive_with(std::string_view text) {
  std::string bytes(2 * text.size() + 20'000, '\0');
  size_t size = 0;
  archive* writer = archive_write_new();
  archive_write_set_format_zip(writer);
  archive_write_zip_set_compression_store(writer);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &size);
  for (const auto& [name, content] : {std::pair("a/models/model.json", text),
                                      {"a/data/weights/model_weights_config.json", text},
                                      {"a/data/weights/w", "12345678"},
                                      {"a/data/constants/model_constants_config.json", R"({"config":{}})"}}) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name);
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_write_header(writer, entry.get());
    archive_write_data(writer, content.data(), content.size());
  }
  archive_write_free(writer);
  return bytes.substr(0, size);
}

std::string sample_archive() {
  std::string bytes = archive_with(kExportedProgram);
  promise(trainer::read_archive(bytes).weights.size() == 1, "the seed can be read");
  return bytes;
}

/// The bytes are tried as an archive, and as the graph inside one.
void fuzz_exported_network(std::string_view bytes) {
  for (const std::string& zipped : {std::string(bytes), archive_with(bytes)}) {
    try {
      trainer::ExportedNetwork network = trainer::read_archive(zipped);
      trainer::optimize(network);
      const trainer::Graph& graph = network.program.graph;
      for (const trainer::Argument& output : graph.outputs) {
        trainer::for_each_value(output,
                                [&](int64_t value) { promise(value < graph.values, "an output is made"); });
      }
    } catch (const std::runtime_error&) {
      continue;
    }
  }
}

std::string sample_tensor_event() {
  const std::string metadata = sized_field(9, sized_field(1, sized_field(1, "scalars")));
  const std::string tensor = sized_field(8, "\x08\x09" + sized_field(10, varint(300)));
  return sized_field(5, sized_field(1, sized_field(1, "count") + metadata + tensor));
}

std::string sample_record() {
  RunRecord record;
  record.label = "//p:a";
  record.result.outputs = {{"model", "model/", {Content::Kind::Folder, Digest::of("x"), 1}}};
  record.result.metrics = {{"loss", 0.5, 3}};
  record.inputs = {{"source", "a.py", "p/a.py", {}, "run"}};
  record.facts = {{"cpu", "any"}};
  return encode(record);
}

std::string sample_tree() {
  return encode(Tree{{"a", {Content::Kind::Folder, {}, 0}, ""},
                     {"a/b", {Content::Kind::File, Digest::of("x"), 1}, ""},
                     {"c", {Content::Kind::Link, {}, 0}, "../a"}});
}

}  // namespace

std::vector<FuzzedParser> fuzzed_parsers() {
  return {
      {"label", fuzz_label, {"//a/b:c#d", ":train[lr=0.1,seed=1]", "//a/...", "../...:all", "@m//a:b"}},
      {"gate", fuzz_gate, {">= 0.84", "> 0, != 1e-3"}},
      {"script",
       fuzz_script,
       {"a \"$(b '${{x}}')\" `${{y}}` $'\\'' # ${{z}}", "cat <<-'E' <<F\n\t${{x}}\n\tE\n${{y}}\nF\n",
        "(( ${{x}} )); [[ ${a[${{y}}]:-$[1]} -gt $${{z}} ]]; case a in a) let ${{w}};; esac"}},
      {"manifest", fuzz_manifest, {"param\tlr\t0.1\nsource\ta\\tb\tfile " + Digest::of("x").hex() + "\n"}},
      {"record", fuzz_record, {sample_record()}},
      {"tree", fuzz_tree, {sample_tree()}},
      {"metrics",
       fuzz_metrics,
       {"{\"step\": 3, \"loss\": 0.2}\n{\"step\": 3, \"loss\": NaN}\n",
        R"({"val": {"top\u00e9": -Infinity, "ok": true}, "note": "nan", "list": [1e3]})"}},
      {"tensorboard",
       fuzz_tensorboard,
       {scalar_event("loss", 0.5F, 3), sample_tensor_event(), event_record(scalar_event("a", 1, 0))}},
      {"wandb",
       fuzz_wandb,
       {wandb_row("a", R"({"b": NaN, "c": {"_type": "x", "d": 1}})"),
        sized_field(3, sized_field(2, sized_field(1, "a"))),
        wandb_mark() + wandb_record(wandb_row("_step", "2"))}},
      {"logger_text",
       fuzz_logger_text,
       {"step,\"a,\"\"b\"\r\n1,0.5\r\n2,\r\n", "step\tloss\n0\tnan\n",
        "{\n \"log_history\": [\n  {\"loss\": NaN, \"step\": 1}\n ],\n \"best_metric\": 2\n}{\"a\": 1}"}},
      {"exported_network", fuzz_exported_network, {std::string(kExportedProgram), sample_archive()}},
      {"units", fuzz_units, {"1.5 GiB", "1h30m", "-2.5e-3"}},
      {"glob", fuzz_glob, {"lib/**/*_test.py\nlib/a/b/c_test.py", "**/a*a*a/**/b\na/aaaa/a/c"}},
  };
}

}  // namespace mlbuild::test
