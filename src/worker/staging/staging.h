#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/units.h"
#include "execution/job.h"
#include "sandbox/sandbox_spec.h"
#include "store/store.h"
#include "worker/staging/snapshot.h"
#include "worker/staging/staged_files.h"

namespace mlbuild {

// Past these, the user's files are large: they are mounted where that can be done, and are not stored.
constexpr uint64_t kLargestCopiedFile = kMiB;
constexpr uint64_t kCopiedBytesForStep = 64 * kMiB;
constexpr size_t kLargestCopiedSourceFolder = 4096;
constexpr size_t kLargestCopiedInputFolder = 256;

// The parts of a step's folder. The tree of sources is one level down, for an input `at = "../data"`.
constexpr std::string_view kWorkTree = "work/ws";
constexpr std::string_view kInputTree = "in";
constexpr std::string_view kOutputTree = "out";
constexpr std::string_view kHomeTree = "home";
constexpr std::string_view kScratchTree = "tmp";     ///< $TMPDIR.
constexpr std::string_view kTmpTree = "system-tmp";  ///< /tmp and, for a declared step, /var/tmp.
constexpr std::string_view kOutsideTree =
    "outside";  ///< What an observed step writes elsewhere on the machine.

/// The parts that every step has.
constexpr auto kUsualParts = std::to_array<std::string_view>(
    {"work", kWorkTree, kInputTree, kOutputTree, kHomeTree, kScratchTree, kTmpTree});

/// Where an input is, below the step's folder.
std::string input_place(const ActionInput& input);

/// Where one of the action's files is, below the step's folder.
std::string file_place(const Action& action, const UsedInput& file);

/// How `stage` shows large files and folders.
enum class Staging : uint8_t {
  Copies,
  Mounts,             ///< In place, read-only.
  Overlays,           ///< As mounts, but what the step writes inside a folder goes to its own.
  OverlaysAndCopies,  ///< As overlays, but another step's folder is copied.
};

/// Stored content that a step reads in place.
struct MountedContent {
  Descriptor file;  ///< An open file stays the same while the store is repaired.
  Content content;
  std::string origin;
};

struct Staged {
  std::vector<Mount> mounts;  ///< Targets are relative to the step's folder.

  /// The user's files that the step reads in place.
  std::vector<const LocalFile*> mounted;

  bool has_stored_folder = false;       ///< That is mounted.
  std::vector<MountedContent> exposed;  ///< What could be written to from mlbuild-out.

  StagedFiles files;
  std::unique_ptr<Snapshot> snapshot;  ///< With `may_read`.
};

/// Fills an empty folder with what the step reads. Small files are copied and checked, so no later edit can
/// reach them. Throws SourceChanged.
Staged stage(const Job& job, const std::string& folder, Store& store, Staging staging);

/// For a step that is not staged here: stores its small sources, for the lineage. Throws SourceChanged.
void keep_sources(const Job& job, Store& store);

/// Stores the small ones among the user's own inputs, as `stage` does.
void keep_small_inputs(const Job& job, Store& store);

}  // namespace mlbuild
