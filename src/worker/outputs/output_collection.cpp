#include "worker/outputs/output_collection.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/first_few.h"
#include "base/path.h"
#include "worker/outputs/leftovers.h"
#include "worker/step_view.h"
#include "workspace/glob.h"

namespace mlbuild {
namespace {

using Type = FolderEntry::Type;

constexpr size_t kMostWarnings = 5;
constexpr size_t kMostNamed = 12;

bool holds_written(const std::string& path, const StagedFiles& staged) {
  return !visit_written(path, staged.test(),
                        [](const std::string& /*file*/, const FileStatus& /*status*/) { return false; });
}

class Collector {
 public:
  Collector(const Action& action, const StepFolder& step)
      : action_(action), folder_(step.path()), spec_(step.spec), staged_(step.staged.files) {}

  void run(Outcome& outcome) {
    open_up(join_path(folder_, kOutputTree));
    places_ = transformed(action_.outputs, [&](const Output& output) { return find(output); });
    Strings passed_over;
    for (const Place& place : places_) {
      if (contains(place.output->from, "*") && is_within(place.path, spec_.work_tree)) {
        outcome.facts.push_back({std::string(kWroteFact) + place.output->name,
                                 std::string(path_below(place.path, spec_.work_tree))});
      }
      if (is_passed_over(place)) {
        passed_over.push_back(fmt::format(
            "output {} is taken from its placeholder, though {} in the working folder holds something else",
            place.output->name, printable(place.output->path)));
      }
    }
    // Links are checked while everything is still where the step left it.
    for (Place& place : places_) {
      mend(place);
    }
    for (const Place& place : places_) {
      move_in(place);
    }
    if (warnings_.size() > kMostWarnings) {
      warnings_ = shortened(warnings_, kMostWarnings);
      warnings_.back() += " links and special files";
    }
    warnings_.insert(warnings_.end(), passed_over.begin(), passed_over.end());
    std::ranges::move(warnings_, std::back_inserter(outcome.warnings));
  }

 private:
  /// Where an output was written, as the step saw it.
  struct Place {
    const Output* output;
    std::string path;
    std::string draft;  ///< On the host, if the output is a copy of what a link there leads to.
  };

  std::string placeholder(const Output& output) const { return join_path(spec_.output_tree, output.path); }

  /// On the host, without the mounts that covered a part of the step's folder.
  std::string own(const std::string& path) const { return join_path(folder_, path_below(path, spec_.top())); }

  /// Opens the folders on the way too.
  bool is_behind_link(const std::string& path) const {
    return path != spec_.top() &&
           (is_behind_link(std::string(parent_path(path))) || open_up(own(path)).is_link());
  }

  Place find(const Output& output) const {
    const std::string given = placeholder(output);
    const std::string beside = join_path(spec_.working_folder, output.path);
    const bool is_linked = is_behind_link(given);
    const FileStatus status = link_status_of(own(given));
    if (is_linked || (status.is_folder() ? holds_written(own(given), staged_) : status.size > 0)) {
      return {&output, given};
    }
    if (!output.from.empty()) {
      return {&output, only_match(output)};
    }
    const bool is_there = is_behind_link(beside)
                              ? !staged_.contains(own(beside)) && is_worth_copying(view_.resolve(beside)) &&
                                    !is_within(view_.resolve(beside), spec_.output_tree)
                              : holds_written(own(beside), staged_);
    return {&output, is_there ? beside : given};
  }

  std::string only_match(const Output& output) const {
    const std::string root = join_path(spec_.top(), kWorkTree);
    Strings matches = expand_glob(own(root), normal_path(join_path(action_.package, output.from)));
    // A link such as `latest` leads to a folder that is matched under its own name too.
    std::erase_if(matches, [&](const std::string& path) {
      return is_behind_link(join_path(root, parent_path(path))) ||
             !holds_written(own(join_path(root, path)), staged_);
    });
    if (matches.size() == 1) {
      return join_path(root, matches[0]);
    }
    Strings named = matches.empty() ? written_files(own(root), staged_) : matches;
    for (std::string& path : named) {
      path = printable(relative_path(path, action_.package));
    }
    const std::string subject =
        fmt::format("output {} is from {}, which matches", output.name, quote(output.from));
    if (matches.empty()) {
      throw failure(subject + " nothing that the step wrote",
                    named.empty() ? "it wrote nothing in its working folder"
                                  : "it wrote " + first_few(named, kMostNamed));
    }
    throw failure(
        fmt::format("{} {}: {}", subject, counted(matches.size(), "path"), first_few(named, kMostNamed)),
        "make the glob match just one");
  }

  /// A copy in the working folder is usual, so only a file that is missing or has another size counts.
  bool is_passed_over(const Place& place) const {
    const std::string beside = join_path(spec_.working_folder, place.output->path);
    if (place.path == beside || !place.output->from.empty() || is_behind_link(beside) ||
        is_behind_link(place.path)) {
      return false;
    }
    return !visit_written(
        own(beside), staged_.test(), [&](const std::string& file, const FileStatus& status) {
          return status.is_link() ||
                 status.size ==
                     link_status_of(join_path(own(place.path), path_below(file, own(beside)))).size;
        });
  }

  /// Whether it is something that the step was given or wrote, and that ends with the step.
  bool is_worth_copying(const std::string& path) const {
    const auto holds_it = [&](const Mount& mount) {
      const std::string& seen = spec_.isolation == Isolation::Namespaces ? mount.target : mount.source;
      return mount.writable && is_within(path, seen) && path != "/tmp";
    };
    // W&B links to a log in ~/.cache, which would bring this machine's paths into the output.
    const bool is_scratch_log = path.ends_with(".log") && !spec_.holds_work(path);
    return !path.empty() && path != spec_.top() && !is_scratch_log && view_.is_private(path) &&
           std::ranges::any_of(spec_.mounts, holds_it);
  }

  std::string new_draft() { return fmt::format("{}/copy-{}", folder_, ++drafts_); }

  void mend(Place& place) {
    const auto holds_it = [&](const Place& other) {
      return &other != &place && is_within(place.path, other.path) &&
             (other.path != place.path || &other < &place);
    };
    if (!is_behind_link(place.path) && std::ranges::none_of(places_, holds_it)) {
      if (link_status_of(own(place.path)).is_folder()) {
        mend_folder(place.path, place);
      }
    } else if (const std::string reached = view_.resolve(place.path); is_worth_copying(reached)) {
      place.draft = new_draft();
      copy(reached, place.draft, place);
    }
  }

  void mend_folder(const std::string& folder, const Place& place) {
    for (const FolderEntry& entry : list_folder(own(folder))) {
      const std::string path = join_path(folder, entry.name);
      const FileStatus status = open_up(own(path));
      if (entry.type == Type::Folder) {
        mend_folder(path, place);
      } else if (entry.type == Type::Link && !staged_.contains(own(path))) {
        mend_link(path, place);
      } else if (entry.type == Type::Other) {
        if (!S_ISCHR(status.mode)) {
          warn(place, path, "is a socket or pipe, and was left out");
        }
        remove_tree(own(path));
      }
    }
  }

  /// Where a path inside one of the outputs will be below their folder; empty if it is in none.
  std::string final_path(const std::string& path) const {
    for (const Place& place : places_) {
      if (is_within(path, place.path) && !staged_.contains(own(path))) {
        return join_path(place.output->path, path_below(path, place.path));
      }
    }
    return {};
  }

  void mend_link(const std::string& path, const Place& place) {
    const std::string link = read_link(own(path));
    const bool is_absolute = link.starts_with('/');
    const std::string next = normal_path(is_absolute ? link : join_path(parent_path(path), link));
    if (is_absolute && !view_.is_private(next)) {
      return;
    }
    if (const std::string to = final_path(next); !to.empty()) {
      const std::string from(parent_path(final_path(path)));
      if (is_absolute || normal_path(join_path(from, link)) != to) {
        remove_tree(own(path));
        make_link(to == from ? "." : relative_path(to, from), own(path));
      }
      return;
    }
    const std::string reached = view_.resolve(path);
    const std::string draft = new_draft();
    if (is_worth_copying(reached)) {
      copy(reached, draft, place);
    }
    remove_tree(own(path));
    if (link_status_of(draft).exists()) {
      rename_file(draft, own(path));
      warn(place, path, fmt::format("was a link to {}, and is now a copy", printable(link)));
    } else {
      warn(place, path,
           fmt::format("was a link to {}, outside the outputs, and was dropped", printable(link)));
    }
  }

  void copy(const std::string& path, const std::string& to, const Place& place) {
    const std::string from = view_.locate(path);
    const FileStatus status = is_within(from, folder_) ? open_up(from) : link_status_of(from);
    if (status.is_file()) {
      copy_file(from, to, status.is_executable() ? 0755 : 0644);
    } else if (status.is_folder() && !contains(copying_, path)) {
      make_folders(to);
      copying_.push_back(path);
      for (const std::string& name : view_.list(path)) {
        copy(join_path(path, name), join_path(to, name), place);
      }
      copying_.pop_back();
    } else if (status.is_link()) {
      const std::string link = read_link(from);
      if (link.starts_with('/') && !view_.is_private(normal_path(link))) {
        make_link(link, to);
      } else if (const std::string reached = view_.resolve(path); is_worth_copying(reached)) {
        copy(reached, to, place);
      } else {
        warn(place, path,
             fmt::format("was a link to {}, outside the outputs, and was dropped", printable(link)));
      }
    }
  }

  void warn(const Place& place, const std::string& path, const std::string& what) {
    const std::string name = final_path(path);
    warnings_.push_back(
        fmt::format("in output {}, {} {}", place.output->name, printable(name.empty() ? path : name), what));
  }

  /// Says whether it is gone. A folder goes with the last source in it.
  bool remove_staged(const std::string& path) const {
    if (!link_status_of(path).is_folder()) {
      return staged_.contains(path) && remove_tree(path);
    }
    bool removed_any = false;
    for (const FolderEntry& entry : list_folder(path)) {
      removed_any = remove_staged(join_path(path, entry.name)) || removed_any;
    }
    return removed_any && rmdir(path.c_str()) == 0;
  }

  void move_in(const Place& place) const {
    const std::string given = placeholder(*place.output);
    if (place.path == given && place.draft.empty()) {
      return;
    }
    if (place.draft.empty()) {
      remove_staged(own(place.path));
    }
    std::string above = join_path(folder_, kOutputTree);
    for (const std::string_view name : split(place.output->path, '/')) {
      if (!link_status_of(above).is_folder()) {
        remove_tree(above);
        make_folders(above);
      }
      above = join_path(above, name);
    }
    remove_tree(own(given));
    rename_file(place.draft.empty() ? own(place.path) : place.draft, own(given));
  }

  const Action& action_;
  const std::string& folder_;
  const SandboxSpec& spec_;
  const StagedFiles& staged_;
  StepView view_{spec_};
  std::vector<Place> places_;
  Strings copying_;  ///< The folders that are being copied, which a link may lead back to.
  size_t drafts_ = 0;
  Strings warnings_;
};

}  // namespace

void collect_outputs(const Action& action, const StepFolder& step, Outcome& outcome) {
  Collector(action, step).run(outcome);
}

}  // namespace mlbuild
