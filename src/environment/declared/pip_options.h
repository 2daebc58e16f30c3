#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "os/process/variables.h"

// The options of a recipe, in a form that pip and uv both read, and read alike.
namespace mlbuild {

/// Among a recipe's options, but for mlbuild: its requests are complete; the range of Pythons that suit.
constexpr std::string_view kNoDependencies = "--no-deps";
constexpr std::string_view kRequiresPython = "--requires-python";

/// The options that go in a requirements file.
Strings file_options(Strings options);

/// The options, with the indexes and folders of wheels of pip.conf and of pip's and uv's variables.
Strings with_index_settings(const Strings& options, const Variables& variables);

/// One of pip's settings for `install`, such as "cert"; empty if it is not set.
std::string pip_setting(const std::string& name, const Variables& variables);

/// The values of each `OPTION VALUE` and `OPTION=VALUE`.
Strings option_values(const Strings& options, std::string_view option);

}  // namespace mlbuild
