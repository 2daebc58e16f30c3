#pragma once

#include <functional>
#include <map>
#include <string>

#include "action/run_record.h"
#include "environment/host/host_view.h"
#include "environment/host/python_folder.h"
#include "store/file_digests.h"

namespace mlbuild {

/// The name of an input that always holds. Its detail is the folder from which uv's project is to be found.
constexpr std::string_view kUvStart = "uv project";

/// `Access::content` for a file and for a listing; zero if it cannot be read.
Digest digest_of_file(const std::string& path, FileDigests& digests);
Digest digest_of_folder(const std::string& path);

/// Reads what a step would find on the host now. It remembers listings, so make one for each look.
class HostState {
 public:
  /// `portable_digests` remembers the digests of portable forms. `installations` stand in for the view's.
  HostState(const HostView& view, FileDigests& digests, Journal* portable_digests = nullptr,
            const Installations* installations = nullptr)
      : view_(view),
        digests_(digests),
        portable_digests_(portable_digests),
        installations_(installations != nullptr ? *installations : view.installations()) {}

  /// Makes names and states those of exact paths and bytes, as if there were no Python installations.
  void use_exact_paths() { exact_ = true; }

  /// Lets it see past the folders that every step sees. `state_of` sets that for each input.
  void look_outside(bool looks) { looks_outside_ = looks; }

  /// What a path is called in an input; and back. One inside the workspace is `//rest`, in every checkout.
  std::string name_of(const std::string& path) const;
  std::string local(const std::string& name) const;

  /// Where a search of PATH for a name ends.
  struct Resolution {
    std::string path;  ///< Empty if there is no such program.
    size_t folders_tried = 0;
    Digest state;  ///< Of the program, and of anything of its name that comes before it.
  };
  Resolution resolve(const std::string& program);

  /// Calls `work` with each index below `count` and a copy of this. A Python step has thousands of inputs, so
  /// that is on several threads.
  void for_each(size_t count, const std::function<void(HostState&, size_t)>& work) const;

  /// The present value for `input.state`.
  Digest state_of(const ObservedInput& input);

  /// How the host now differs from `input`, in words; empty if it does not.
  std::string difference(const ObservedInput& input);

  /// Whether `input` lies in a Python installation of a role that this host has none for.
  bool lacks_installation(const ObservedInput& input) const;

  /// The entries of a folder that decide Python's search for `name`.
  Strings module_entries(const std::string& folder, const std::string& name);

 private:
  /// `own` is the status of the path itself, not of what it links to, if the caller has just seen that.
  bool can_reach(const std::string& path, const FileStatus* own = nullptr) const;
  std::string reached_by(const std::string& path, const FileStatus* own = nullptr) const;
  Digest file_state(const std::string& path, bool exact);
  Digest portable_digest(const std::string& name, const Digest& of_bytes);
  std::string top_of(std::string_view role) const;
  std::string variable(const std::string& name) const;
  std::vector<FolderEntry> listing(const std::string& folder) const;

  const HostView& view_;
  FileDigests& digests_;
  Journal* portable_digests_;
  const Installations& installations_;
  bool exact_ = false;
  bool looks_outside_ = false;
  std::map<std::string, PythonFolder> python_folders_;
  mutable std::map<std::string, std::string> real_folders_;
};

}  // namespace mlbuild
