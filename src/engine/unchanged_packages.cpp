#include "engine/unchanged_packages.h"

#include <algorithm>
#include <future>
#include <limits>
#include <list>
#include <map>
#include <set>
#include <thread>
#include <unordered_set>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/path.h"
#include "engine/materializer.h"
#include "graph/sweep_plan.h"

namespace mlbuild {
namespace {

bool is_repeatable(const TargetReport& report) {
  return report.status == Status::Cached && report.usable && (report.is_repeatable || report.target->sweep);
}

/// Adds the hits of one build to a record.
class HitWriter {
 public:
  HitWriter(HitRecord& record, const Graph& graph, const std::vector<const TargetReport*>& reports,
            PackageSet& packages, const BuildContext& context)
      : record_(record), reports_(reports), packages_(packages), context_(context), hits_(reports.size()) {
    drop_contradicted();
    for (const TargetId id : graph.requested) {
      requested_.emplace(graph.targets[id], id);
    }
    std::multimap<Label, size_t> trials;
    for (size_t id = graph.targets.size(); id < reports.size(); ++id) {
      const Label& label = reports[id]->target->label;
      trials.emplace(Label{label.package, std::string(label.declared_name())}, id);
    }
    for (size_t id = 0; id < graph.targets.size(); ++id) {
      const Target& target = *graph.targets[id];
      std::vector<size_t> children;
      for (auto [trial, end] = trials.equal_range(target.label); trial != end; ++trial) {
        add_hit(children.emplace_back(trial->second), {});
      }
      if (!target.sweep || !children.empty()) {
        add_hit(id, children);
      }
    }
  }

  /// Says whether all that it asks for was a hit.
  bool add_pattern(const Pattern& pattern) {
    RememberedPattern added{pattern};
    const std::vector<DeclaredTarget*> matched = packages_.match(pattern);
    RecordedReads reads = packages_.at(pattern.label.package).reads;
    for (const DeclaredTarget* entry : matched) {
      if (entry->target.sweep) {
        added.template_packages.push_back(entry->target.sweep->trial.package());
      }
      const auto root = requested_.find(&entry->target);
      if (root == requested_.end()) {
        add_reason_to_pass_over(*entry, reads);
      } else if (const std::optional<uint32_t>& hit = hits_[root->second]) {
        added.needs.push_back(*hit);
      } else {
        return false;
      }
    }
    added.reads = record_.add(reads);
    record_.add(std::move(added));
    return true;
  }

 private:
  /// A file may have changed between the check of a remembered hit and this build's own lookup.
  void drop_contradicted() {
    const std::unordered_map<std::string, uint32_t> before = record_.index();
    std::vector<uint32_t> contradicted;
    for (const TargetReport* report : reports_) {
      if (const auto known = before.find(report->label);
          known != before.end() &&
          (!is_repeatable(*report) || report->result->run != record_.hit(known->second).run)) {
        contradicted.push_back(known->second);
      }
    }
    record_.drop(contradicted);
    known_ = record_.index();
  }

  void add_hit(size_t id, std::vector<size_t> needed) {
    const TargetReport& report = *reports_[id];
    if (const auto known = known_.find(report.label); known != known_.end()) {
      hits_[id] = known->second;
      return;
    }
    std::ranges::copy(report.target->dependencies(), std::back_inserter(needed));
    if (!is_repeatable(report) ||
        !std::ranges::all_of(needed, [&](size_t i) { return hits_[i].has_value(); })) {
      return;
    }
    const Label& label = report.target->label;
    const Result& result = report.result.value();
    const CacheSettings& cache = context_.workspace.cache;
    const bool uploads = !cache.remote.empty() && !cache.read_only;
    const int64_t expires_ns =
        uploads ? context_.shared.believed_until(result) : std::numeric_limits<int64_t>::max();
    RememberedHit hit{.label = label,
                      .details = encode(HitDetails{result, report.reasons, report.chosen, report.is_placed}),
                      .run = result.run,
                      .storage_key = result.storage_key(),
                      .saved_seconds = report.saved_seconds(),
                      .saved_money = report.saved_money(),
                      .has_reasons = !report.reasons.empty(),
                      .expires_ns = expires_ns};
    for (const RecordedReads& reads :
         {report.target->reads, report.reads, reads_of_outputs(label, result, report.is_placed)}) {
      std::ranges::copy(record_.add(reads), std::back_inserter(hit.reads));
    }
    // A full read would remove what else has come into the folder of its matrix or sweep.
    if (!label.member().empty()) {
      const std::string folder(parent_path(label.output_folder()));
      if (!members_.contains(folder)) {
        members_[folder] = record_.add({read_members(context_.workspace, folder)}).at(0);
      }
      hit.reads.push_back(members_.at(folder));
    }
    hit.needs = transformed(needed, [&](size_t other) { return hits_[other].value(); });
    hits_[id] = record_.add(std::move(hit));
  }

  /// It is manual or an environment, a sweep varies it, or it needs a manual target.
  void add_reason_to_pass_over(const DeclaredTarget& passed, RecordedReads& reads) const {
    if (passed.varied_by != nullptr) {
      std::ranges::copy(passed.varied_by->reads, std::back_inserter(reads));
    }
    for (const DeclaredTarget* entry = &passed; entry != nullptr; entry = way_to_manual(*entry)) {
      std::ranges::copy(entry->target.reads, std::back_inserter(reads));
    }
  }

  const DeclaredTarget* way_to_manual(const DeclaredTarget& entry) const {
    for (const Input& input : entry.target.inputs) {
      if (!entry.needs_manual || entry.target.manual || !input.label) {
        continue;
      }
      for (const DeclaredTarget& producer : packages_.find(input.label->label, {})) {
        if (producer.needs_manual) {
          return &producer;
        }
      }
    }
    return nullptr;
  }

  HitRecord& record_;
  const std::vector<const TargetReport*>& reports_;
  PackageSet& packages_;
  const BuildContext& context_;
  std::unordered_map<std::string, uint32_t> members_;  ///< The reads of the folders of matrices and sweeps.
  std::unordered_map<std::string, uint32_t> known_;
  std::unordered_map<const Target*, TargetId> requested_;
  std::vector<std::optional<uint32_t>> hits_;  ///< For each report.
};

/// Never freed: taking a large one apart would add a twentieth to a build with nothing to do.
HitRecord& lasting_record() {
  static auto* const records = new std::list<HitRecord>();
  return records->emplace_back();
}

}  // namespace

UnchangedPackages::UnchangedPackages(const BuildContext& context, PackageSet& packages)
    : context_(context), packages_(packages), record_(lasting_record()) {}

TargetReport report_of(const RememberedHit& hit) {
  HitDetails details = decode<HitDetails>(hit.details).value();
  return {.label = hit.label.text(),
          .status = Status::Cached,
          .reasons = std::move(details.reasons),
          .result = std::move(details.result),
          .usable = true,
          .chosen = std::move(details.chosen),
          .is_placed = details.is_placed};
}

/// What every hit rests on.
Digest UnchangedPackages::circumstances() const {
  const Strings parts{context_.workspace.root,
                      context_.store.layout().folder(),
                      encode(status_of("/proc/self/exe")),
                      packages_.settings().answer.hex(),
                      context_.workspace.cache.read_only ? "" : context_.workspace.cache.remote,
                      context_.options.executor,
                      context_.options.exact ? "exact" : ""};
  return Digest::of(encode(parts));
}

std::vector<Pattern> UnchangedPackages::narrow(const std::vector<Pattern>& request,
                                               const ReadChecker& checker) {
  file_ = join_path(context_.workspace.state_folder() + "/hits", Digest::of(encode(request)).hex());
  std::jthread preparing;
  std::future<void> reading = std::async(std::launch::async, [&, now = circumstances()] {
    record_ = HitRecord::read(file_, now);
    preparing = std::jthread([&] { checker.prepare_for(record_.reads()); });
  });
  std::vector<Pattern> parts;
  std::unordered_set<std::string> listed;
  for (const Pattern& pattern : request) {
    const Strings below =
        pattern.scope == Pattern::Scope::Tree ? packages_.list_below(pattern.label.package) : Strings();
    for (const std::string& package : below) {
      if (listed.insert(package).second) {
        parts.push_back({Pattern::Scope::Package, {package, "all"}});
      }
    }
    if (below.empty()) {
      parts.push_back(pattern);
    }
  }
  reading.get();
  const auto is_current = [this, now_ns = unix_nanoseconds()](const RememberedHit& hit) {
    return now_ns < hit.expires_ns && !context_.store.was_replaced(hit.run) &&
           context_.past.placed_run(hit.label.text()) == hit.run;
  };
  record_.verify([&](const RecordedRead& read) { return checker.hold({&read, 1}); }, is_current);

  // Only its sweep's declaration keeps a template from being built, so the two are read together.
  std::set<std::string> to_read;
  const auto is_changed = [&](const Pattern& part) {
    const RememberedPattern* known = record_.find(part);
    const auto is_read = [&](const std::string& package) { return to_read.contains(package); };
    return known == nullptr || std::ranges::any_of(known->template_packages, is_read);
  };
  for (size_t before = std::numeric_limits<size_t>::max();
       std::exchange(before, to_read.size()) != to_read.size();) {
    for (const Pattern& part : parts) {
      if (is_changed(part)) {
        to_read.insert(part.label.package);
      }
    }
  }

  for (const Pattern& part : parts) {
    if (is_changed(part)) {
      changed_.push_back(part);
    } else {
      std::ranges::copy(record_.find(part)->needs, std::back_inserter(unchanged_));
    }
  }
  std::erase_if(to_read, [&](const std::string& package) { return !listed.contains(package); });
  packages_.read_listed({to_read.begin(), to_read.end()});
  return changed_;
}

std::vector<const RememberedHit*> UnchangedPackages::left_out(const Graph& graph) const {
  std::set<Label> in_graph;
  for (const Target* target : unchanged_.empty() ? std::vector<const Target*>() : graph.targets) {
    in_graph.insert(target->label);
  }
  std::vector<const RememberedHit*> hits;
  for (const uint32_t index : record_.closure(unchanged_)) {
    const Label& label = record_.hit(index).label;
    // A trial comes with its sweep. The plain name of a matrix is no target.
    if (!in_graph.contains(label) &&
        (label.member().empty() || !in_graph.contains({label.package, std::string(label.declared_name())}))) {
      hits.push_back(&record_.hit(index));
    }
  }
  return hits;
}

void UnchangedPackages::remember(const Graph& graph, const std::vector<const TargetReport*>& reports) const {
  // So that a build after an edit does not pay for a record that would gain nothing.
  std::unordered_set<std::string_view> unfinished;
  for (const TargetId id : graph.requested) {
    if (!is_repeatable(*reports[id])) {
      unfinished.insert(graph.targets[id]->label.package);
    }
  }
  const auto may_be_added = [&](const Pattern& part) {
    return part.scope != Pattern::Scope::Tree && record_.find(part) == nullptr &&
           !unfinished.contains(part.label.package);
  };
  if (record_.size() + reports.size() <= kFewestTargets || std::ranges::none_of(changed_, may_be_added)) {
    return;
  }

  try {
    HitRecord record = record_;
    HitWriter writer(record, graph, reports, packages_, context_);
    bool has_more = false;
    for (const Pattern& part : changed_) {
      has_more = (may_be_added(part) && record.find(part) == nullptr && writer.add_pattern(part)) || has_more;
    }
    if (has_more) {
      std::move(record).write(file_);
    }
  } catch (const Error&) {
    return;  // The next build is only slower.
  }
}

}  // namespace mlbuild
