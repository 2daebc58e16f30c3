#include "workspace/declarations/fetch_declaration.h"

#include <fmt/format.h>

#include "base/path.h"
#include "os/libraries/sha256.h"

namespace mlbuild {

void interpret_fetch(Target& target) {
  const auto refuse = [&](const Location& location, std::string_view problem, std::string hint = {}) {
    return declaration_error(location, fmt::format("{}: {}", target.label.text(), problem), std::move(hint));
  };
  Named<Value>* packed = find_named(target.params, "sha256");
  Named<Value>* unpacked = find_named(target.params, "unpacked_sha256");
  if (packed == nullptr && unpacked == nullptr) {
    throw refuse(target.location, "fetch needs the param sha256, or unpacked_sha256",
                 "if you do not know it, give 64 zeros: the error will show the right one");
  }
  for (Named<Value>* checksum : {packed, unpacked}) {
    if (checksum == nullptr) {
      continue;
    }
    std::string& hex = checksum->value.text;
    hex = lowercase(trim(hex));
    if (!is_sha256(hex)) {
      throw refuse(checksum->location, checksum->name + " must be 64 hexadecimal digits");
    }
  }

  if (const Named<Value>* urls = find_named(target.params, "urls")) {
    if (urls->value.items.empty()) {
      throw refuse(urls->location, "urls is empty");
    }
    for (const Value& url : urls->value.items) {
      if (!contains(Strings{"https://", "http://", "file://", "s3://", "gs://"},
                    url.text.substr(0, url.text.find(':') + 3))) {
        throw refuse(urls->location, quote(url.text) + " is not an https, http, file, s3 or gs URL");
      }
    }
  }

  const Named<Value>& name = *find_named(target.params, "name");
  const std::string& path = name.value.text;
  if (path.empty() || path != file_name(normal_path(path)) || path == ".." ||
      path.find('\0') != std::string::npos) {
    throw refuse(name.location, "name must be a file's name, without a folder");
  }
  Value& unpack = find_named(target.params, "unpack")->value;
  if (unpacked != nullptr) {
    unpack = Value::of_boolean(true);
  }
  target.outputs.at(0).path = path;
  target.outputs.at(0).shape = unpack.text == "true" ? Output::Shape::Either : Output::Shape::File;
}

}  // namespace mlbuild
