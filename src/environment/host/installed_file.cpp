#include "environment/host/installed_file.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "base/path.h"
#include "base/units.h"
#include "os/fs/files.h"

namespace mlbuild {
namespace {

constexpr uint64_t kLargestRewritten = 128 * kMiB;

bool is_metadata_file(std::string_view name, std::string_view file) {
  return file_name(name) == file && parent_path(name).ends_with(".dist-info");
}

bool is_editable_file(std::string_view name) {
  return name.ends_with(".pth") || name.ends_with(".egg-link") ||
         (contains(file_name(name), "editable") && name.ends_with(".py"));
}

/// With `role` for each `top` that is a whole path or the start of one. conda writes its prefix into the C
/// strings of a binary, and pads each with zeros to its former length; that padding is evened out.
std::string with_role(std::string_view bytes, const Installation& installation, bool is_binary) {
  const auto continues_name = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-' ||
           letter == '.';
  };
  const std::string& top = installation.top;
  std::string out;
  size_t padding = 0;
  size_t done = 0;
  const auto copy_until = [&](size_t end) {
    const std::string_view piece = bytes.substr(done, end - done);
    const size_t zero = padding > 0 ? piece.find('\0') : piece.npos;
    out += piece.substr(0, zero);
    if (zero != piece.npos) {
      out.append(std::exchange(padding, 0), '\0');
      out += piece.substr(zero);
    }
    done = end;
  };
  while (const void* found = memmem(bytes.data() + done, bytes.size() - done, top.data(), top.size())) {
    copy_until(static_cast<size_t>(static_cast<const char*>(found) - bytes.data()));
    done += top.size();
    const bool is_whole = done == bytes.size() || !continues_name(bytes[done]);
    out += is_whole ? installation.role : top;
    padding += is_whole && is_binary ? top.size() : 0;
  }
  copy_until(bytes.size());
  return out;
}

/// Python reads `home` and `include-system-site-packages`. These say who made the venv, or repeat what the
/// interpreter's own files tell.
std::string venv_settings(std::string_view text) {
  const Strings ignored{
      "command", "executable",   "implementation", "prompt",      "relocatable",      "seed",           "uv",
      "version", "version_info", "virtualenv",     "base-prefix", "base-exec-prefix", "base-executable"};
  Strings kept;
  for (const std::string_view line : split(text, '\n')) {
    if (!contains(ignored, trim(line.substr(0, line.find('='))))) {
      kept.emplace_back(trim(line));
    }
  }
  return join(kept, "\n");
}

/// A RECORD, sorted, without the files that an installer adds, or the digests of those that it writes.
std::string recorded_files(std::string_view text) {
  Strings kept;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view file = line.substr(0, line.find(','));
    if (!contains(file, "__pycache__/") && !is_installers_note(file)) {
      const bool is_written = file.starts_with("../../../bin/") || is_editable_file(file) ||
                              is_metadata_file(file, "direct_url.json");
      kept.emplace_back(is_written ? file : trim(line));
    }
  }
  std::ranges::sort(kept);
  return join(kept, "\n");
}

/// pip and uv order and space the members of direct_url.json differently. No name comes twice in it.
std::string sorted_members(std::string_view json) {
  std::string text = replace_all(json, "\": ", "\":");
  std::ranges::replace_if(text, [](char letter) { return letter == '{' || letter == '}'; }, ',');
  Strings members =
      transformed(split(text, ','), [](std::string_view member) { return std::string(trim(member)); });
  std::ranges::sort(members);
  return join(members, ",");
}

/// A script of the venv's Python, with one spelling for its `#!` line. Of a console script's body only the
/// import and the call are left, as each installer has its own way to drop Windows' endings from argv[0].
std::string script(const std::string& text, std::string_view role, const Installations& installations) {
  const std::vector<std::string_view> lines = split(text, '\n');
  // A path that is long or has a space is run through the shell.
  const bool by_shell = lines.size() > 3 && lines[0] == "#!/bin/sh" && lines[1].starts_with("'''exec' ") &&
                        lines[1].ends_with(R"( "$0" "$@")") && lines[2] == "' '''";
  if (!text.starts_with("#!")) {
    return text;
  }
  std::string interpreter(by_shell ? lines[1].substr(9, lines[1].size() - 19) : lines[0].substr(2));
  std::erase_if(interpreter, [](char letter) { return letter == '"' || letter == '\''; });
  const std::string python = std::string(role) + "/bin/python";
  if (!interpreter.starts_with(python) ||
      real_path(installations.path(interpreter)) != real_path(installations.path(python))) {
    return text;
  }
  const std::string_view last = lines[by_shell ? 2 : 0];
  const std::string body = text.substr(static_cast<size_t>(last.data() - text.data()) + last.size());
  const Strings usual{"# -*- coding: utf-8 -*-",
                      "import re",
                      "import sys",
                      "if __name__ == '__main__':",
                      R"(sys.argv[0] = re.sub(r'(-script\.pyw|\.exe)?$', '', sys.argv[0]))",
                      "sys.argv[0] = sys.argv[0].removesuffix('.exe')",
                      "if sys.argv[0].endswith('-script.pyw'):",
                      "sys.argv[0] = sys.argv[0][:-11]",
                      "if sys.argv[0].endswith('.exe'):",
                      "elif sys.argv[0].endswith('.exe'):",
                      "sys.argv[0] = sys.argv[0][:-4]"};
  Strings own;
  for (const std::string_view line : split(body, '\n')) {
    if (!contains(usual, replace_all(trim(line), "\"", "'"))) {
      own.emplace_back(line);
    }
  }
  const bool is_console_script =
      own.size() == 2 && own[0].starts_with("from ") && own[1].starts_with("    sys.exit(");
  return "#!" + python + (is_console_script ? "\n" + join(own, "\n") : body);
}

}  // namespace

bool is_installers_note(std::string_view name) {
  return parent_path(name).ends_with(".dist-info") &&
         contains(Strings{"INSTALLER", "REQUESTED", "uv_cache.json", "uv_build.json"}, file_name(name));
}

bool may_be_rewritten(const std::string& name, const Installations& installations) {
  const std::string_view role = role_of(name);
  if (role.empty()) {
    return false;
  }
  if (is_editable_file(name) || is_metadata_file(name, "RECORD") ||
      is_metadata_file(name, "direct_url.json")) {
    return true;
  }
  const bool is_conda = status_of(join_path(installations.top_of(role), "conda-meta")).exists();
  return (is_conda || !contains(normal_path(name), "/site-packages/")) &&
         status_of(installations.path(name)).size <= kLargestRewritten;
}

std::string portable_form(const std::string& name, std::string_view bytes,
                          const Installations& installations) {
  const bool is_binary = bytes.find('\0') != bytes.npos;
  std::string text(bytes);
  for (const Installation& installation : installations.spellings()) {
    // The hook redirects only these to the step's own view.
    if (installation.role != kWorkspaceRole || is_editable_file(name) ||
        is_metadata_file(name, "direct_url.json")) {
      text = with_role(text, installation, is_binary);
    }
  }
  const std::string_view role = role_of(name);
  if (is_binary) {
    return text;
  }
  if (name == std::string(role) + "/pyvenv.cfg") {
    return venv_settings(text);
  }
  if (is_metadata_file(name, "RECORD")) {
    return recorded_files(text);
  }
  if (is_metadata_file(name, "direct_url.json")) {
    return sorted_members(text);
  }
  return parent_path(normal_path(name)) == std::string(role) + "/bin" ? script(text, role, installations)
                                                                      : text;
}

}  // namespace mlbuild
