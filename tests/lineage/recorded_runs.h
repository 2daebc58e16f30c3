#pragma once

#include <string>
#include <vector>

#include "lineage/lineage.h"
#include "lineage/recorder.h"
#include "support/temporary_folder.h"

// Made-up runs, and a database to record them in.
namespace mlbuild::test {

Content file_content(std::string_view bytes);

/// A successful run with one file output, "out", whose bytes are its id.
RunDetails made_run(const std::string& id, const std::string& label);

void add_param(RunDetails& run, const std::string& name, const std::string& json);

/// Makes `reader` use the first output of `producer`.
void add_input(RunDetails& reader, const RunDetails& producer);

/// Records one build in which these runs end and, if they are done, have their outputs placed.
int64_t record_build(const std::string& database, const std::vector<RunDetails>& runs,
                     const std::string& experiment = "");

struct TemporaryLineage {
  TemporaryFolder folder;
  std::string path = folder.path("lineage.db");

  Lineage open() const { return Lineage::open(path).value(); }
};

}  // namespace mlbuild::test
