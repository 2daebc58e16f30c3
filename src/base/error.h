#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace mlbuild {

/// A place in a file of declarations. `file` is from the workspace's top; null means nowhere.
struct Location {
  std::shared_ptr<const std::string> file;
  uint32_t line = 0;
  uint32_t column = 0;
};

/// The one way to fail. The command line prints it once and turns its kind into an exit status.
class Error : public std::runtime_error {
 public:
  enum class Kind { Failure, Usage, Interrupted };

  Error(Kind kind, const std::string& message, std::string hint = {}, Location location = {});

  Kind kind() const { return kind_; }
  const std::string& hint() const { return hint_; }
  const Location& location() const { return location_; }

  /// The errno of a call that failed in this process; 0 for any other error.
  int system_code = 0;

 private:
  Kind kind_;
  std::string hint_;
  Location location_;
};

/// The work could not be done.
Error failure(const std::string& message, std::string hint = {});

/// The call was wrong.
Error usage_error(const std::string& message, std::string hint = {});

/// A declaration was wrong.
Error declaration_error(Location location, const std::string& message, std::string hint = {});

/// "cannot OPERATION PATH: the system's reason".
Error system_failure(std::string_view operation, std::string_view path, int code = errno);

/// `doing` is such as "as it read BUILD.toml".
inline Error out_of_memory(const std::string& doing = {}) {
  return failure("mlbuild ran out of memory" + (doing.empty() ? "" : " " + doing),
                 "raise the limit of `ulimit -v` or of the container, if there is one; declarations take "
                 "about 30 times their size, and a build reads only the BUILD.toml files that it needs");
}

}  // namespace mlbuild
