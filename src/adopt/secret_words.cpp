#include <fmt/format.h>

#include "action/credentials.h"
#include "adopt/request.h"

namespace mlbuild::adopt {
namespace {

/// The quote that is open at the end of the start of a script; 0 for none.
char open_quote(std::string_view start) {
  char open = 0;
  for (size_t at = 0; at < start.size(); ++at) {
    if (start[at] == '\\' && open != '\'') {
      ++at;
    } else if (open == 0 ? start[at] == '\'' || start[at] == '"' : start[at] == open) {
      open = open == 0 ? start[at] : '\0';
    }
  }
  return open;
}

/// Replaces each `value` by an expansion of the variable that gives the same word.
void name_variable(std::string& script, const std::string& value, const std::string& name) {
  for (size_t at = 0; (at = script.find(value, at)) != std::string::npos;) {
    const char open = open_quote(std::string_view(script).substr(0, at));
    const std::string expansion = open == '"'    ? fmt::format("${{{}}}", name)
                                  : open == '\'' ? fmt::format("'\"${}\"'", name)
                                                 : fmt::format("\"${}\"", name);
    script.replace(at, value.size(), expansion);
    at += expansion.size();
  }
}

}  // namespace

void declare_secrets(Request& request, const Variables& variables) {
  std::erase_if(request.pass_env, [&](const std::string& name) {
    if (is_credential(name, variables.find(name).value_or(""))) {
      request.secrets.push_back(name);
    }
    return contains(request.secrets, name);
  });
  Secrets known;
  for (const std::string& name : request.secrets) {
    known.push_back({name, variables.find(name).value_or(""), {}});
  }
  std::ranges::move(credential_variables(variables.all()), std::back_inserter(known));
  Masker masker(known);
  masker.text(request.script);
  for (const auto& [name, value] : variables.all()) {
    known.push_back({name, value, {}});
  }
  for (const Named<std::string>& found : masker.found) {
    // For a password in a URL, that may be the whole URL.
    auto variable = std::ranges::find(known, found.value, &Named<std::string>::value);
    if (variable == known.end()) {
      variable = std::ranges::find_if(known, [&](const Named<std::string>& other) {
        return contains(other.value, found.value) && contains(request.script, other.value) &&
               other.name != "_";
      });
    }
    if (variable == known.end()) {
      throw usage_error(
          fmt::format("the command gives {} a credential, which must not be written to BUILD.toml",
                      printable(found.name)),
          "export it in a variable such as MY_TOKEN, and give \"$MY_TOKEN\" in its place");
    }
    name_variable(request.script, variable->value, variable->name);
    // The rest of a URL says which data the step gets, so a change to it has to count.
    const bool is_secret = variable->value == found.value || contains(request.secrets, variable->name);
    std::erase(request.pass_env, variable->name);
    (is_secret ? request.secrets : request.pass_env).push_back(variable->name);
  }
  sort_unique(request.secrets);
  sort_unique(request.pass_env);
}

void declare_secrets_used(Request& request, const ObservedInputs& used, const Variables& variables) {
  for (const ObservedInput& input : used) {
    if (input.kind == ObservedInput::Kind::Variable &&
        is_credential(input.name, variables.find(input.name).value_or(""))) {
      request.secrets.push_back(input.name);
    }
  }
  sort_unique(request.secrets);
}

}  // namespace mlbuild::adopt
