#pragma once

#include <map>

#include "lineage/lineage.h"
#include "store/privacy.h"
#include "team/team_record.h"

namespace mlbuild::team {

/// Makes runs of the lineage into what the team may see of them, and puts their blobs into the store.
class RunPacker {
 public:
  RunPacker(const Workspace& workspace, Store& store, Lineage& lineage)
      : workspace_(workspace), store_(store), lineage_(lineage), privacy_(workspace, store) {}

  /// Gives the encoded TeamRecord, and adds the blobs that it names.
  std::string pack(RunNumber number, std::vector<SharedBlob>& blobs);

 private:
  SharedBlob keep(std::string_view bytes);
  std::optional<SharedBlob> keep_detail(const Digest& digest, const Strings& secrets,
                                        const std::function<std::string()>& encoded);
  std::vector<SharedBlob> details_of(const RunRecord& record, const Strings& secrets);
  std::optional<SharedBlob> log_of(const RunRecord& record, const Strings& secrets);
  /// Adds the credentials that the code assigns to `secrets`.
  std::vector<SharedBlob> code_of(const RunRecord& record, Strings& secrets);

  const Workspace& workspace_;
  Store& store_;
  Lineage& lineage_;
  Privacy privacy_;
  std::map<std::pair<Digest, Strings>, std::optional<SharedBlob>> details_;  ///< By digest and secrets.
};

}  // namespace mlbuild::team
