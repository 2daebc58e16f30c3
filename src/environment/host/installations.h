#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "action/observed_input.h"
#include "base/text.h"

namespace mlbuild {

constexpr std::string_view kVenvRole = "<venv>";
constexpr std::string_view kWorkspaceRole = "<workspace>";

/// A folder that is named by what it is for, so that the name means the same on a teammate's machine.
struct Installation {
  std::string role;
  std::string top;

  bool operator==(const Installation&) const = default;
};

/// The Python installations that steps reach: `<venv>`, the first virtual environment on PATH or else uv's;
/// `<uv venv>`, if uv's is another; and `<python>`, which is the base of `<venv>`, or else the first Python
/// on PATH, unless it is the system's. `<workspace>` is here too, as editable installs hold its path.
class Installations {
 public:
  Installations() = default;
  explicit Installations(std::vector<Installation> all);

  /// `uv_venv` may be empty.
  static Installations find(const Strings& search_path, const std::string& uv_venv,
                            const std::string& workspace_top);

  /// Where they were when a step used these inputs. A role comes more than once after a resume elsewhere.
  static std::vector<Installation> recorded_in(const ObservedInputs& inputs);

  /// The input that records where one is, which always holds; and the one that holds only while it is there.
  static ObservedInput record(const Installation& installation);
  static ObservedInput pin(const Installation& installation);

  /// The longest path first. A role comes once for each way to spell its path.
  const std::vector<Installation>& spellings() const { return spellings_; }

  /// Empty if there is none with that role.
  std::string top_of(std::string_view role) const;

  /// `<venv>/rest` for a path in a Python installation; any other path as it is.
  std::string name(const std::string& path) const;

  /// The path for a name that starts with a role; empty if there is none with that role.
  std::string path(std::string_view name) const;

 private:
  std::vector<Installation> all_;
  std::vector<Installation> spellings_;
};

/// The role that a name starts with; empty if it has none.
std::string_view role_of(std::string_view name);

}  // namespace mlbuild
