#include "lineage/recorded_runs.h"

#include "base/units.h"

namespace mlbuild::test {

Content file_content(std::string_view bytes) {
  return {Content::Kind::File, Digest::of(bytes), bytes.size()};
}

RunDetails made_run(const std::string& id, const std::string& label) {
  RunDetails run;
  run.record.result.run = id;
  run.record.result.outputs = {{"out", "out.txt", file_content(id)}};
  run.record.result.seconds = 1.5;
  run.record.label = label;
  run.record.status = "done";
  run.record.started_ms = unix_milliseconds();
  return run;
}

void add_param(RunDetails& run, const std::string& name, const std::string& json) {
  Manifest manifest(run.record.manifest);
  manifest.add("param", name, json);
  run.record.manifest = manifest.text();
}

void add_input(RunDetails& reader, const RunDetails& producer) {
  const Result& result = producer.record.result;
  reader.record.inputs.push_back(
      {"input", "from_" + result.run, producer.record.label + "#out", result.outputs[0].content, result.run});
}

int64_t record_build(const std::string& database, const std::vector<RunDetails>& runs,
                     const std::string& experiment) {
  Recorder recorder(database, {"mlbuild //...", experiment, unix_milliseconds()});
  for (const RunDetails& run : runs) {
    recorder.run_started(run.record);
    recorder.run_ended(run);
    if (run.record.status == "done") {
      recorder.outputs_placed(run.record.label, run.record.result.run);
    }
  }
  return recorder.finish({.status = "done", .ran = runs.size()});
}

}  // namespace mlbuild::test
