#include "executors/kubernetes/kubectl.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "os/process/program.h"

namespace mlbuild {

using Json = nlohmann::json;

Strings Kubectl::words(const Strings& arguments) const {
  Strings words{"kubectl"};
  if (!settings.context.empty()) {
    words.push_back("--context=" + settings.context);
  }
  if (!settings.kubernetes_namespace.empty()) {
    words.push_back("--namespace=" + settings.kubernetes_namespace);
  }
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

std::string Kubectl::run(const Strings& arguments, const std::string& doing, const std::string& input) const {
  constexpr double kSeconds = 600;
  return output_of({.words = words(arguments), .input = input, .timeout = kSeconds, .interruptible = false},
                   doing);
}

Json Kubectl::list(Strings arguments, const std::string& doing) const {
  arguments.insert(arguments.begin(), {"get", "--output=json", "--request-timeout=60s"});
  const Json answer = Json::parse(output_of({words(arguments)}, doing), nullptr, false);
  if (!answer.contains("items")) {
    throw failure(doing + " failed: kubectl printed no list");
  }
  return answer["items"];
}

std::string text_at(const Json& object, const char* pointer) {
  const Json::json_pointer place(pointer);
  return object.contains(place) && object.at(place).is_string() ? object.at(place).get<std::string>() : "";
}

Json list_at(const Json& object, const char* pointer) {
  const Json::json_pointer place(pointer);
  return object.contains(place) && object.at(place).is_array() ? object.at(place) : Json::array();
}

std::string cause_in(const Json& object) {
  const std::string message = printable(trim(text_at(object, "/message")));
  return text_at(object, "/reason") + (message.empty() ? "" : ": " + message);
}

}  // namespace mlbuild
