#pragma once

#include <optional>
#include <string>

#include "action/run_record.h"
#include "base/encoding.h"
#include "base/lazy.h"
#include "graph/label.h"
#include "os/fs/journal.h"

namespace mlbuild {

/// The result that each target last had in mlbuild-out. It spares a build with nothing to do a read from the
/// store for each target, and cannot mislead: a result names its key and outputs, and both are checked.
class LastResultIndex {
 public:
  explicit LastResultIndex(const std::string& file) : journal_([file] { return Journal(file); }) {}

  static std::string file_in(const std::string& state_folder) { return state_folder + "/targets"; }

  std::optional<Result> find(const Label& label) const {
    const std::optional<std::string_view> row = journal_->find(Digest::of(label.text()));
    return row ? decode<Result>(*row) : std::nullopt;
  }

  std::vector<MadeOutput> outputs_of(const Label& label) const {
    return find(label).value_or(Result()).outputs;
  }

  void put(const Label& label, const Result& result) {
    journal_->put(Digest::of(label.text()), encode(result));
  }
  void save() {
    if (journal_.is_made()) {
      journal_->save();
    }
  }

 private:
  Lazy<Journal> journal_;
};

}  // namespace mlbuild
