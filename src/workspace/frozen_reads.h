#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/encoding.h"
#include "base/error.h"

namespace mlbuild {

/// What a detached build found in the workspace when it was submitted. The first answer to each read stands,
/// so the process that later runs the build loads the same graph and describes the same actions. Thread-safe.
class FrozenReads {
 public:
  /// These are saved, so new ones go at the end.
  enum class Kind : uint8_t {
    Top,
    Time,
    Text,
    IsReadable,
    Status,
    Glob,
    Listing,
    Search,
    Link,
    TrackedPaths,
    IsAbsent,
    Recipe,
    Registered,
    Source,
    SourceTimes,
    Readable,
    GitCheckout,
    GitFiles,
    Revision,
  };

  struct Answer {
    Kind kind = Kind::Top;
    std::string subject;
    std::string bytes;  ///< The encoded value.
    Digest withheld;    ///< If the bytes are left out, their digest. The read must then find the same again.

    static auto fields(auto& self) { return std::tie(self.kind, self.subject, self.bytes, self.withheld); }
  };

  /// A later answer takes the place of an earlier one to the same read.
  void add(std::vector<Answer> answers);
  std::vector<Answer> answers() const;

  /// Null if that read has no answer yet.
  const std::string* find(Kind kind, const std::string& subject) const;

  /// Gives the answer that stands. Throws if one was withheld, and this one differs.
  const std::string& put(Kind kind, const std::string& subject, std::string bytes);

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<Kind, std::string>, Answer> answers_;
};

/// What `read` gave when the build was frozen. Without `frozen`, what it gives now.
template <class Read>
auto recall(const std::shared_ptr<FrozenReads>& frozen, FrozenReads::Kind kind, const std::string& subject,
            const Read& read) {
  using Result = decltype(read());
  if (!frozen) {
    return read();
  }
  const std::string* bytes = frozen->find(kind, subject);
  std::optional<Result> value =
      decode<Result>(bytes != nullptr ? *bytes : frozen->put(kind, subject, encode(read())));
  if (!value) {
    throw failure("this build was frozen by a version of mlbuild that this one cannot follow", "build again");
  }
  return Result(std::move(*value));
}

}  // namespace mlbuild
