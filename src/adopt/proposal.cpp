#include "adopt/proposal.h"

#include <fmt/format.h>

#include "adopt/flag_params.h"
#include "adopt/network.h"
#include "base/first_few.h"
#include "base/path.h"
#include "base/unless_failed.h"
#include "import/script.h"
#include "metrics/scrape.h"
#include "workspace/glob.h"

namespace mlbuild::adopt {
namespace {

using import::path_value;
using import::table_of;

std::string in_words(Strings items) {
  constexpr size_t kMostNamed = 6;
  items = items.empty() ? Strings{"nothing"} : shortened(items, kMostNamed, "");
  const std::string last = items.back();
  items.pop_back();
  return items.empty() ? last : join(items, ", ") + " and " + last;
}

/// A name for the input or output at a path.
std::string stem_of(std::string_view path) {
  const std::string_view name = file_name(path);
  return std::string(name.substr(0, name.find('.', 1)));
}

/// A glob's last part as an ordinary name: `run-*.log` gives `run.log`.
std::string without_wildcard(std::string_view glob) {
  const std::string_view name = file_name(glob);
  const size_t star = name.find('*');
  const std::string_view start = name.substr(0, star);
  const std::string_view kept = start.substr(0, start.find_last_not_of("-_. ") + 1);
  return fmt::format("{}{}", kept.empty() ? "run" : kept, name.substr(star + 1));
}

class Proposer {
 public:
  Proposer(const Request& request, const DiscoveryRun& discovery, Store& store)
      : request_(request), discovery_(discovery), store_(store), package_(request.label.package) {}

  Proposal run(const std::vector<BuiltPlace>& places) {
    const ShownFiles shown(discovery_.job, store_);
    const Reads reads = find_reads(discovery_, shown, places);
    const Writes writes = find_writes(discovery_, shown, reads);
    target_.name = request_.label.name;
    declare_reads(reads, shown);
    declare_writes(writes);
    keep_named_files(reads, writes);
    declare_flags(target_);
    declare_surroundings();
    for (const std::string& path : reads.changed) {
      wrote_.push_back(printable(from_package(path)));
      notes_.push_back(fmt::format(
          "it changes {} in place; each run starts from your file, and mlbuild-out gets the changed one",
          printable(from_package(path))));
    }
    return {fetches_ + toml_target(target_),
            fmt::format("it read {}, and wrote {}", in_words(read_), in_words(wrote_)), notes_};
  }

 private:
  std::string from_package(const std::string& path) const { return relative_path(path, package_); }

  void declare_reads(const Reads& reads, const ShownFiles& shown) {
    target_.may_read = {reads.leaves_package ? "//" : "."};
    if (!reads.files.empty()) {
      read_.push_back(counted(reads.files.size(), "file"));
    }
    for (const Named<std::string>& path : request_.outside) {
      target_.inputs.add(path.name, Value::of_string(path.value));
      read_.push_back(printable(path.value));
    }
    for (const std::string& path : reads.inputs) {
      const std::string spelled = from_package(path) + (shown.find(path).content.is_folder() ? "/" : "");
      target_.inputs.add(stem_of(path),
                         table_of({{"from", path_value(spelled)}, {"at", path_value(from_package(path))}}));
      read_.push_back(printable(spelled));
    }
    for (const BuiltPlace& made : reads.made) {
      const std::string label = made.label_for(package_);
      target_.inputs.add(made.output, table_of({{"from", Value::of_string(label)},
                                                {"at", path_value(from_package(made.path))}}));
      loosen_passing_names(made, shown);
      if (!contains(read_, made.label.text())) {
        read_.push_back(made.label.text());
      }
    }
  }

  /// The next run of the other target will choose another date or number, so the command gets a glob for it.
  void loosen_passing_names(const BuiltPlace& made, const ShownFiles& shown) {
    for (const Access& access : discovery_.step->trace) {
      const std::string spelled =
          access.in_workspace && is_within(access.path, made.path) ? from_package(access.path) : "";
      const size_t at = spelled.empty() ? std::string::npos : script_.find(spelled);
      if (at == std::string::npos || shown.find(access.path).content.is_folder()) {
        continue;
      }
      std::string glob = made.path;
      std::string folder = made.path;
      bool is_only_match = shell_word(spelled) == spelled && script_.find_first_of("'\"") > at;
      for (const std::string_view name : split(path_below(access.path, made.path), '/')) {
        const bool passes =
            is_passing_name(name) || name.find_first_not_of("0123456789-") == std::string_view::npos;
        is_only_match = is_only_match && (!passes || shown.names_in(folder).size() == 1);
        glob = join_path(glob, passes ? "*" : name);
        folder = join_path(folder, name);
      }
      if (glob != folder && is_only_match) {
        script_.replace(at, spelled.size(), fmt::format("$(ls -d {})", from_package(glob)));
      } else if (glob != folder) {
        notes_.push_back(fmt::format(
            "the command names {}, which the next run of {} may call otherwise; give that target an output "
            "with a fixed name, such as {{ path = \"last.ckpt\", from = \"logs/**/last.ckpt\" }}",
            printable(spelled), made.label.text()));
        return;
      }
    }
  }

  void declare_writes(const Writes& writes) {
    Strings taken;
    for (const Writes::Place& place : writes.places) {
      const std::string from = from_package(place.path);
      const std::string slash = place.is_folder ? "/" : "";
      wrote_.push_back(printable(from + slash));
      if (!leaves_folder(from) && !contains(from, "*")) {
        target_.outputs.add(stem_of(from), Value::of_string(from + slash));
        taken.push_back(from);
      }
    }
    for (const Writes::Place& place : writes.places) {
      const std::string from = from_package(place.path);
      if (!leaves_folder(from) && !contains(from, "*")) {
        continue;
      }
      std::string path =
          contains(file_name(from), "*") ? without_wildcard(from) : std::string(file_name(from));
      while (std::ranges::any_of(taken, [&](const std::string& other) { return is_within(other, path); })) {
        path.insert(0, "_");
      }
      taken.push_back(path);
      target_.outputs.add(stem_of(path),
                          table_of({{"path", Value::of_string(path + (place.is_folder ? "/" : ""))},
                                    {"from", Value::of_string(from)}}));
    }
    if (discovery_.written.empty()) {
      notes_.emplace_back(
          "it wrote nothing in the workspace, so only its log and metrics are kept. If it skipped its "
          "work as its results were there already, remove those and the new table, and add it again");
    } else if (discovery_.outcome.metrics.empty()) {
      const std::string log = try_read_file(discovery_.job.log_path).value_or("");
      if (const std::string line = unless_failed([&] { return suggest_scrape(log); }).value_or("");
          !line.empty()) {
        notes_.push_back("it logged no metrics; to take them from what it prints, add a line such as " +
                         line);
      }
    }
    for (const std::string& folder : writes.folders_to_make) {
      target_.command += fmt::format("mkdir -p {}; ", import::path_word(from_package(folder)));
    }
    target_.command += script_;
  }

  /// An output's glob hides the folders of earlier runs, but the command may name a checkpoint in one.
  void keep_named_files(const Reads& reads, const Writes& writes) {
    for (const Writes::Place& place : writes.places) {
      Strings hidden;
      for (const std::string& path : reads.files) {
        if (glob_reach(place.path, path) == GlobReach::Whole) {
          hidden.push_back(from_package(path));
        }
      }
      if (std::ranges::any_of(hidden, [&](const std::string& path) { return contains(script_, path); })) {
        std::ranges::move(hidden, std::back_inserter(target_.srcs));
      }
    }
  }

  bool did(const std::function<bool(const Access&)>& test) const {
    return std::ranges::any_of(discovery_.step->trace, test);
  }

  void declare_surroundings() {
    for (const Named<std::string>& variable : request_.env) {
      target_.env.emplace_back(variable.name, Value::of_string(variable.value));
    }
    const NetworkNeeds network = declare_network(request_, discovery_, store_, target_);
    fetches_ = network.fetches;
    read_.insert(read_.end(), network.pinned.begin(), network.pinned.end());
    notes_.insert(notes_.end(), network.notes.begin(), network.notes.end());
    declare_resources();
    if (request_.copy_back) {
      target_.settings.emplace_back("copy_back", Value::of_boolean(true));
    }
  }

  void declare_resources() {
    const bool used_gpu = discovery_.job.action.gpus > 0 && did([](const Access& access) {
                            return file_name(access.path).starts_with("libcuda.so");
                          });
    import::Entries resources;
    if (request_.cpus == Resources::kAutoCpus) {
      resources.emplace_back("cpus", Value::of_string("auto"));
    } else if (request_.cpus != 1) {
      resources.emplace_back("cpus", Value::of_integer(request_.cpus));
    }
    if (request_.gpus.value_or(0) > 0 || used_gpu) {
      resources.emplace_back("gpus",
                             request_.gpus ? Value::of_integer(*request_.gpus) : Value::of_string("auto"));
    }
    if (!resources.empty()) {
      target_.settings.emplace_back("resources", table_of(resources));
    }
  }

  const Request& request_;
  const DiscoveryRun& discovery_;
  Store& store_;
  const std::string& package_;
  std::string script_ = request_.script;
  import::DraftTarget target_;
  std::string fetches_;
  Strings read_;
  Strings wrote_;
  Strings notes_;
};

}  // namespace

Proposal propose(const Request& request, const DiscoveryRun& discovery, const std::vector<BuiltPlace>& places,
                 Store& store) {
  return Proposer(request, discovery, store).run(places);
}

}  // namespace mlbuild::adopt
