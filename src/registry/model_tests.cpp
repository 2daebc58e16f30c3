#include "registry/model_tests.h"

#include "data/data_versions.h"
#include "registry/materials.h"
#include "store/privacy.h"

namespace mlbuild {
namespace {

/// The files that a run read, apart from code, weights and what `model` made. Copies count once.
std::map<Digest, std::string> data_files(const RunRecord& record, const std::string& model, Lineage& lineage,
                                         Store& store) {
  std::map<Digest, std::string> files;
  for (const UsedInput& input : record.inputs) {
    if (input.producer == model || kind_of(input) != Material::Kind::Data) {
      continue;
    }
    Tree tree;
    if (input.content.is_folder()) {
      const std::shared_ptr<const Tree> stored = store.get_tree(input.content.digest);
      tree = stored ? *stored : lineage.tree(input.content.digest).value_or(Tree());
    }
    for_each_file(input.origin, input.content, tree, [&](const std::string& path, const Content& file) {
      if (file.size > 0 && kind_of({input.role, input.name, path, file}) == Material::Kind::Data) {
        files.try_emplace(file.digest, path);
      }
    });
  }
  return files;
}

}  // namespace

std::vector<ProvenanceBundle::Test> find_tests(Lineage& lineage, const ProvenanceBundle& bundle,
                                               const Workspace& workspace, Store& store) {
  constexpr size_t kMostNamed = 10;
  const RunRecord& made = bundle.runs.at(0).record;
  std::map<std::string, RunNumber> latest;
  for (const RunNumber number :
       lineage.database().column<RunNumber>("SELECT DISTINCT number FROM input JOIN run ON number = "
                                            "input.run WHERE producer = ? AND status = 'done' "
                                            "AND EXISTS (SELECT 1 FROM metric WHERE metric.run = number) "
                                            "ORDER BY id IN (SELECT run FROM placement), number",
                                            {made.result.run})) {
    if (!lineage.is_teammates_uncommitted_run(number)) {
      latest[lineage.summary(number).record.label] = number;
    }
  }
  const RunNumbers readers = transformed(latest, [](const auto& entry) { return entry.second; });
  if (readers.empty()) {
    return {};
  }
  const std::map<Digest, std::string> trained_on = data_files(made, made.result.run, lineage, store);
  Privacy privacy(workspace, store);
  return transformed(readers, [&](RunNumber number) {
    const RunRecord record = privacy.public_record(lineage.run(number).record);
    ProvenanceBundle::Test test{record.label, record.result.run, record.result.metrics};
    test.user = record.user;
    test.git = record.git;
    for (const auto& [digest, path] : data_files(record, made.result.run, lineage, store)) {
      if (trained_on.contains(digest)) {
        test.shared_paths.push_back(path);
      }
    }
    test.shared_files = test.shared_paths.size();
    std::ranges::sort(test.shared_paths);
    test.shared_paths.resize(std::min(test.shared_paths.size(), kMostNamed));
    return test;
  });
}

}  // namespace mlbuild
