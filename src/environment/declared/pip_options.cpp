#include "environment/declared/pip_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/path.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

/// In the order in which pip reads them. The last has the last word.
Strings configuration_files(const Variables& variables) {
  const std::string chosen = variables.find("PIP_CONFIG_FILE").value_or("");
  if (chosen == "/dev/null") {
    return {};
  }
  Strings files;
  const std::string folders = variables.find("XDG_CONFIG_DIRS").value_or("/etc/xdg");
  for (const std::string_view folder : split(folders, ':')) {
    files.push_back(join_path(folder, "pip/pip.conf"));
  }
  files.emplace_back("/etc/pip.conf");
  if (!chosen.empty() && status_of(chosen).exists()) {
    files.push_back(chosen);
    return files;
  }
  const std::string home = variables.find("HOME").value_or("");
  files.push_back(home + "/.pip/pip.conf");
  files.push_back(variables.find("XDG_CONFIG_HOME").value_or(home + "/.config") + "/pip/pip.conf");
  return files;
}

/// From a file in the format of Python's configparser, where an indented line continues a value.
std::string value_in(const std::string& text, const std::string& section, const std::string& name) {
  std::string value;
  bool in_section = false;
  bool in_value = false;
  size_t key_indent = std::string_view::npos;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) {
      continue;
    }
    const size_t indent = whole.find_first_not_of(" \t");
    if (indent > key_indent) {
      value += in_value ? " " + std::string(line) : "";
    } else if (line.starts_with('[')) {
      in_section = line == "[" + section + "]";
      key_indent = std::string_view::npos;
    } else if (const size_t sign = line.find_first_of("=:"); sign != std::string_view::npos) {
      in_value = in_section && replace_all(lowercase(trim(line.substr(0, sign))), "_", "-") == name;
      value = in_value ? std::string(line.substr(sign + 1)) : value;
      key_indent = indent;
    }
  }
  return std::string(trim(value));
}

Strings words_of(std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  const std::vector<std::string_view> words = split(text, ' ');
  return {words.begin(), words.end()};
}

void append(Strings& list, const Strings& more) {
  list.insert(list.end(), more.begin(), more.end());
}

/// uv's indexes may have names, as in `name=URL`.
Strings uv_setting(const Strings& names, const Variables& variables) {
  Strings values;
  for (const std::string& name : names) {
    const std::string text = variables.find(name).value_or("");
    for (const std::string& word : words_of(name == "UV_FIND_LINKS" ? replace_all(text, ",", " ") : text)) {
      const size_t sign = word.find('=');
      values.push_back(sign < word.find_first_of(":/") ? word.substr(sign + 1) : word);
    }
  }
  return values;
}

/// uv fails at a folder that is missing, where pip goes on.
Strings usable_links(const Strings& places, const Variables& variables) {
  Strings usable;
  for (const std::string& place : places) {
    const std::string path = place.starts_with("~/") ? variables.find("HOME").value_or("") + place.substr(1)
                             : place.starts_with("file://") ? place.substr(place.find("//") + 2)
                                                            : place;
    if (contains(path, "://")) {
      usable.push_back(place);
    } else if (status_of(path).exists()) {
      usable.push_back(absolute_path(path));
    }
  }
  return usable;
}

}  // namespace

std::string pip_setting(const std::string& name, const Variables& variables) {
  std::string variable = "PIP_" + replace_all(name, "-", "_");
  std::ranges::transform(variable, variable.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  std::string value = variables.find(variable).value_or("");
  Strings files = configuration_files(variables);
  std::ranges::reverse(files);
  for (const char* section : {"install", "global"}) {
    for (const std::string& file : files) {
      value = value.empty() ? value_in(try_read_file(file).value_or(""), section, name) : value;
    }
  }
  return value;
}

Strings option_values(const Strings& options, std::string_view option) {
  Strings values;
  for (const std::string& line : options) {
    const size_t end = line.find_first_of(" =");
    if (end != std::string::npos && line.substr(0, end) == option) {
      values.emplace_back(trim(line.substr(end + 1)));
    }
  }
  return values;
}

Strings file_options(Strings options) {
  std::erase_if(options, [](const std::string& option) {
    return option == kNoDependencies || option.starts_with(kRequiresPython);
  });
  return options;
}

Strings with_index_settings(const Strings& options, const Variables& variables) {
  Strings main;
  Strings extra;
  Strings lines;
  for (const std::string& option : file_options(options)) {
    const size_t before = main.size() + extra.size();
    append(main, option_values({option}, option.starts_with("-i") ? "-i" : "--index-url"));
    append(extra, option_values({option}, "--extra-index-url"));
    if (main.size() + extra.size() == before && option != "--no-index") {
      lines.push_back(option);
    }
  }
  // As in pip, a file's own index replaces all those of the settings.
  if (main.empty()) {
    main = uv_setting({"UV_INDEX_URL", "UV_DEFAULT_INDEX"}, variables);
    append(main, words_of(pip_setting("index-url", variables)));
    append(extra, words_of(pip_setting("extra-index-url", variables)));
    append(extra, uv_setting({"UV_INDEX", "UV_EXTRA_INDEX_URL"}, variables));
  }
  Strings links = words_of(pip_setting("find-links", variables));
  append(links, uv_setting({"UV_FIND_LINKS"}, variables));
  const auto add = [&](std::string_view option, const Strings& values) {
    for (const std::string& value : values) {
      lines.push_back(fmt::format("{} {}", option, value));
    }
  };
  add("--find-links", usable_links(links, variables));
  add("--trusted-host", words_of(pip_setting("trusted-host", variables)));
  if (contains(options, "--no-index") ||
      contains(Strings{"1", "true", "yes", "on"}, lowercase(pip_setting("no-index", variables)))) {
    lines.insert(lines.begin(), "--no-index");
    return lines;
  }
  add("--index-url", main.empty() ? Strings() : Strings{main.back()});
  add("--extra-index-url", extra);
  return lines;
}

}  // namespace mlbuild
