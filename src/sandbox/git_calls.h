#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

namespace mlbuild {

/// Tells what a step's processes want of git.
class GitCalls {
 public:
  enum class Use : uint8_t {
    None,   ///< The process is not git.
    State,  ///< It asks for the commit, the branch or the changes. Those are in the lineage, and never count.
    Files,  ///< Anything else, which may decide what the step makes.
  };

  void note_start(const std::string& program, uint32_t process);
  Use use_of(uint32_t thread);

 private:
  bool has_started_ = false;
  std::unordered_map<uint32_t, Use> uses_;
};

}  // namespace mlbuild
