#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/units.h"
#include "lineage/lineage.h"
#include "lineage/recorder.h"
#include "support/temporary_folder.h"

// Made-up runs, and a database to record them in. The tests of the report use them too.
namespace mlbuild::test {

inline Content file_content(std::string_view bytes) {
  return {Content::Kind::File, Digest::of(bytes), bytes.size()};
}

/// A successful run with one file output, "out", whose bytes are its id.
inline RunDetails made_run(const std::string& id, const std::string& label) {
  RunDetails run;
  run.record.result.run = id;
  run.record.result.outputs = {{"out", "out.txt", file_content(id)}};
  run.record.result.seconds = 1.5;
  run.record.label = label;
  run.record.status = RunStatus::Done;
  run.record.started_ms = unix_milliseconds();
  return run;
}

inline void add_param(RunDetails& run, const std::string& name, const std::string& json) {
  Manifest manifest(run.record.manifest);
  manifest.add("param", name, json);
  run.record.manifest = manifest.text();
}

/// Makes `reader` use the first output of `producer`.
inline void add_input(RunDetails& reader, const RunDetails& producer) {
  const Result& result = producer.record.result;
  reader.record.inputs.push_back(
      {"input", "from_" + result.run, producer.record.label + "#out", result.outputs[0].content, result.run});
}

/// Records one build in which these runs end and, if they are done, have their outputs placed.
inline int64_t record_build(const std::string& database, const std::vector<RunDetails>& runs,
                            const std::string& experiment = "") {
  Recorder recorder(database, {"mlbuild //...", experiment, unix_milliseconds()});
  for (const RunDetails& run : runs) {
    recorder.run_started(run.record);
    recorder.run_ended(run);
    if (run.record.status == RunStatus::Done) {
      recorder.outputs_placed(run.record.label, run.record.result.run);
    }
  }
  return recorder.finish({.status = RunStatus::Done, .ran = runs.size()});
}

struct TemporaryLineage {
  TemporaryFolder folder;
  std::string path = folder.path("lineage.db");

  Lineage open() const { return Lineage::open(path).value(); }
};

}  // namespace mlbuild::test
