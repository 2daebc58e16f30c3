#pragma once

#include <string>
#include <tuple>

#include "os/libraries/sqlite.h"

// Tags and notes.
namespace mlbuild {

/// One change to a run's tags or note.
struct Annotation {
  enum class Kind : uint8_t { Tag, Untag, Note };

  Kind kind = Kind::Tag;
  std::string run;               ///< Its id.
  std::string text;              ///< The tag's name, or the note. An empty note removes it.
  std::vector<Digest> replaced;  ///< The lines of the note that its author saw before.
  std::string user;

  static auto fields(auto& self) {
    return std::tie(self.kind, self.run, self.text, self.replaced, self.user);
  }
};

std::vector<Digest> digests_of_lines(const std::string& note);

/// Throws a usage error for a name that a tag cannot have.
void check_tag_name(const std::string& name);

void write_own_annotation(sqlite::Database& database, const Annotation& annotation);

/// A teammate cannot move or remove a tag that was set here, and a note that its author had not seen stays
/// above the new one. Says no for a tag whose name is taken here.
bool write_teammates_annotation(sqlite::Database& database, const Annotation& annotation);

}  // namespace mlbuild
