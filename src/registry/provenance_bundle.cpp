#include "registry/provenance_bundle.h"

#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "data/data_versions.h"
#include "lineage/rows/run_rows.h"
#include "lineage/schema.h"
#include "lineage/trace.h"
#include "os/libraries/sha256.h"
#include "registry/materials.h"
#include "registry/model_tests.h"
#include "store/privacy.h"
#include "workspace/usual_place.h"

namespace mlbuild {
namespace {

/// Empty unless one of the places has these bytes.
std::string hash_from(const Strings& places, const Digest& digest, FileDigests& digests) {
  for (const std::string& path : places) {
    FileStatus status = status_of(path);
    if (status.is_file() && digests.of(path, status).digest == digest) {
      std::string sha256 = sha256_of_file(path);
      if (status_of(path) == status) {
        return sha256;
      }
    }
  }
  return {};
}

}  // namespace

const Tree* ProvenanceBundle::tree_of(const Content& folder) const {
  const auto found = std::ranges::find(listings, folder.digest, &Listing::digest);
  return found == listings.end() ? nullptr : &found->tree;
}

std::string ProvenanceBundle::sha256_of(const Content& file) const {
  const auto found = std::ranges::lower_bound(hashes, file.digest, {}, &SharedBlob::digest);
  return found != hashes.end() && found->digest == file.digest ? found->sha256 : "";
}

void ProvenanceBundle::for_each_file(
    const std::string& path, const Content& content,
    const std::function<void(const std::string&, const Content&)>& visit) const {
  static const Tree unlisted;
  const Tree* tree = content.is_file() ? nullptr : tree_of(content);
  mlbuild::for_each_file(path, content, tree != nullptr ? *tree : unlisted, visit);
}

ProvenanceBundle make_provenance_bundle(Lineage& lineage, RunNumber run, const Workspace& workspace,
                                        Store& store) {
  ProvenanceBundle bundle;
  std::map<Digest, std::pair<uint64_t, Strings>> files;
  const auto add = [&](const std::string& place, const Content& content) {
    if (content.is_folder() && bundle.tree_of(content) == nullptr) {
      const std::shared_ptr<const Tree> stored = store.get_tree(content.digest);
      if (std::optional<Tree> tree = stored ? std::optional(*stored) : lineage.tree(content.digest)) {
        bundle.listings.push_back({content.digest, std::move(*tree)});
      }
    }
    bundle.for_each_file(place, content, [&](const std::string& path, const Content& file) {
      files[file.digest].first = file.size;
      if (!place.empty()) {
        files[file.digest].second.push_back(path);
      }
    });
  };
  for (const TracedRun& traced : trace(lineage, {run}, Direction::Upstream)) {
    const RunRecord& record = traced.run.record;
    bundle.runs.push_back({record, MetricHistory(lineage.history(traced.run.number)),
                           lineage.host_inputs(record.result.host_inputs)});
    for (const MadeOutput& output : record.result.outputs) {
      add(usual_place(record, output, workspace), output.content);
    }
    for (const UsedInput& input : record.inputs) {
      add(usual_place(input, workspace), input.content);
    }
  }

  for (const auto& [digest, file] : files) {
    bundle.hashes.push_back({digest, "", file.first});
  }
  parallel_for(bundle.hashes.size(), 1, [&](size_t i) {
    SharedBlob& blob = bundle.hashes[i];
    Strings places = files.at(blob.digest).second;
    places.insert(places.begin(), {store.layout().blob(blob.digest), store.layout().source(blob.digest)});
    blob.sha256 = hash_from(places, blob.digest, store.digests());
  });
  std::erase_if(bundle.hashes, [](const SharedBlob& blob) { return blob.sha256.empty(); });
  bundle.attributions = attributions_used(bundle, workspace.attributions);
  bundle.tests = find_tests(lineage, bundle, workspace, store);
  return bundle;
}

void make_public(ProvenanceBundle& bundle, const Workspace& workspace, Store& store) {
  Privacy privacy(workspace, store);
  for (ProvenanceBundle::Run& run : bundle.runs) {
    run.record = privacy.public_record(std::move(run.record));
  }
  bundle.is_public = true;
}

void import_provenance_bundle(const ProvenanceBundle& bundle, const Workspace& workspace) {
  workspace.prepare_state_folder();
  sqlite::Database database = open_lineage_to_write(workspace.lineage_file());
  sqlite::Transaction transaction(database, sqlite::Transaction::Mode::Write);
  for (auto run = bundle.runs.rbegin(); run != bundle.runs.rend(); ++run) {
    RunDetails details{
        run->record, run->history, std::make_shared<const ObservedInputs>(run->host_inputs), {}};
    const auto add_tree = [&](const Content& content) {
      if (const Tree* tree = bundle.tree_of(content)) {
        details.trees.emplace_back(content.digest, std::make_shared<const Tree>(*tree));
      }
    };
    std::ranges::for_each(run->record.result.outputs, add_tree, &MadeOutput::content);
    std::ranges::for_each(run->record.inputs, add_tree, &UsedInput::content);
    write_found_run(database, details);
  }
  transaction.commit();
}

}  // namespace mlbuild
