#pragma once

#include <cstdint>
#include <string_view>

// Tells from its text, in any language, whether code asks for files' times. A system call cannot show that,
// as `stat` gives the time along with the size and the kind.
namespace mlbuild {

/// A later value needs all that an earlier one does.
enum class TimeQuery : uint8_t { None, Mtime, Ctime };

TimeQuery time_query_in(std::string_view code);

/// Whether the ending is that of a script or of a program's source.
bool is_named_as_code(std::string_view path);

}  // namespace mlbuild
