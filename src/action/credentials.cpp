#include "action/credentials.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "base/path.h"
#include "base/units.h"

namespace mlbuild {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::string_view kMaskStart = "***";
constexpr size_t kMaskDigits = 8;

/// A token or a key is never shorter. A shorter value is not looked for in other text either.
constexpr size_t kShortestToken = 8;

bool is_one_of(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

bool ends_with_one_of(std::string_view text, Words endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return text.ends_with(ending); });
}

bool is_upper(char letter) {
  return letter >= 'A' && letter <= 'Z';
}

bool is_lower(char letter) {
  return letter >= 'a' && letter <= 'z';
}

/// `db.apiKey_2` has the words db, api and key.
Strings words_of(std::string_view name) {
  Strings words{""};
  for (size_t at = 0; at < name.size(); ++at) {
    const bool is_letter = std::isalpha(static_cast<unsigned char>(name[at])) != 0;
    if (!words.back().empty() && (!is_letter || (is_upper(name[at]) && !is_upper(name[at - 1])))) {
      words.emplace_back();
    }
    words.back() += is_letter ? lowercase(name.substr(at, 1)) : "";
  }
  std::erase(words, "");
  return words;
}

/// A token or a key is no short word, such as `wordpiece`.
bool may_be_token(std::string_view value) {
  return value.size() >= (std::ranges::all_of(value, is_lower) ? 2 * kShortestToken : kShortestToken);
}

bool names_credential(std::string_view name, bool may_be_token) {
  const Strings words = words_of(name);
  const std::string_view last = words.empty() ? std::string_view() : words.back();
  const std::string_view before = words.size() < 2 ? std::string_view() : words[words.size() - 2];
  if (ends_with_one_of(last, {"password", "passwd", "passphrase", "secret"}) ||
      (is_one_of(last, {"pwd", "pass"}) && is_one_of(before, {"db", "database", "mysql", "smtp", "user"}))) {
    return true;
  }
  if (!may_be_token) {
    return false;
  }
  if (last == "token") {
    return !is_one_of(before,
                      {"pad",    "padding",   "eos",   "bos",         "unk",         "unknown",  "oov",
                       "mask",   "sep",       "cls",   "start",       "end",         "stop",     "special",
                       "blank",  "delimiter", "image", "placeholder", "initializer", "instance", "class",
                       "prefix", "per",       "first", "last",        "next"});
  }
  if (last == "key") {
    // Among params, most keys are those of a table.
    return (!before.empty() && lowercase(name) != name && !std::ranges::any_of(name, is_lower)) ||
           is_one_of(before, {"api", "access", "secret", "private", "auth", "license", "account", "client",
                              "subscription", "signing", "encryption", "wandb", "openai"});
  }
  const auto holds_them = [](std::string_view table) {
    return is_one_of(lowercase(table), {"secrets", "credentials", "passwords", "api_keys"});
  };
  return is_one_of(last, {"apikey", "apitoken", "authtoken", "accesstoken", "credential", "credentials",
                          "auth", "authorization", "pat", "sig", "dsn", "webhook"}) ||
         (last == "url" && before == "webhook") || std::ranges::any_of(split(name, '.'), holds_them);
}

bool may_be_credential(std::string_view value) {
  const bool is_bracketed = value.size() > 1 && contains("<[", value.substr(0, 1)) &&
                            contains(">]", value.substr(value.size() - 1));
  return !value.empty() && !is_bracketed && !parse_number(value) && !contains(value, "${") &&
         !holds_mask(value) && !value.starts_with("./") && !value.starts_with("~/") &&
         !is_one_of(lowercase(value), {"true", "false", "yes", "no", "on", "off", "null", "none", "???"}) &&
         !ends_with_one_of(value, {".json", ".pem", ".txt", ".yaml", ".yml", ".toml", ".env", ".key"});
}

/// A credential in a text, which both views point into.
struct Assignment {
  std::string_view name;
  std::string_view value;
};

enum class Syntax : uint8_t { Command, Configuration, Python };

std::string_view without_leading(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

/// The quoted or bare value at the start of a text.
std::string_view value_at(std::string_view text, Syntax syntax) {
  if (text.starts_with("\\\"")) {
    text = text.substr(2, text.find_first_of("\\\n", 2) - 2);
  } else if (text.starts_with('"') || text.starts_with('\'')) {
    text = text.substr(1, text.find_first_of(std::string{text[0], '\n'}, 1) - 1);
  } else if (text.starts_with('-')) {
    return {};
  } else {
    text = text.substr(0, text.find_first_of(syntax == Syntax::Command ? " \t\r\n;&|)<>'\"" : " \t\r\n"));
  }
  const bool is_computed = text.starts_with('$') || text.starts_with('`') || contains(text, "(");
  return is_computed && syntax == Syntax::Command ? std::string_view() : text;
}

/// The string that Python code assigns, or falls back on as `os.getenv("KEY", "string")` does.
std::string_view python_value_after(std::string_view name, std::string_view rest) {
  // As in add_argument("--key", default="string"), up to the end of the call or the next flag.
  if (name.starts_with("--")) {
    constexpr std::string_view kDefault = "default";
    const std::string_view call = rest.substr(0, rest.find_first_of(')'));
    if (const size_t at = call.find(kDefault); at < call.find("--")) {
      rest.remove_prefix(at + kDefault.size());
    }
  }
  // As in os.environ.setdefault("KEY", "string"). A list of names looks the same, but seldom has digits.
  if (rest.starts_with("\",") || rest.starts_with("',")) {
    const std::string_view next = without_leading(rest.substr(2), " ");
    const std::string_view value = next.starts_with(rest[0]) ? value_at(next, Syntax::Python) : "";
    return value.find_first_of("0123456789") != std::string_view::npos && std::ranges::any_of(value, is_lower)
               ? value
               : "";
  }
  rest = without_leading(rest, "\\\"'] \t");
  if ((!rest.starts_with('=') && !rest.starts_with(':')) || !names_credential(name, true)) {
    return {};
  }
  // A type may stand between the colon and the equals sign.
  if (const size_t end = rest.find_first_of("=\"'(),#\n"); end < rest.size() && rest[end] == '=') {
    rest.remove_prefix(end);
  }
  rest = without_leading(rest.substr(1), " \t");
  rest = !rest.empty() && contains("([\\", rest.substr(0, 1)) ? without_leading(rest, "([\\ \t\r\n") : rest;
  if (ends_with_one_of(rest.substr(0, rest.find_first_of("(\"'\n")), {"getenv", "environ.get"})) {
    rest.remove_prefix(std::min(rest.find_first_of(",)"), rest.size()));
    for (const std::string_view lead : {",", ") or", "default="}) {
      rest = rest.starts_with(lead) ? without_leading(rest.substr(lead.size()), " \t\r\n") : rest;
    }
  }
  rest = without_leading(rest, "rbuRBU");
  if (rest.starts_with(R"(""")") || rest.starts_with("'''")) {
    return trim(rest.substr(3, rest.find(rest.substr(0, 3), 3) - 3));
  }
  return rest.starts_with('"') || rest.starts_with('\'') ? value_at(rest, Syntax::Python)
                                                         : std::string_view();
}

/// What the text that follows a name gives it; empty if that is no assignment.
std::string_view value_after(std::string_view name, std::string_view rest, Syntax syntax) {
  if (name == "Bearer" || (name.starts_with("--") && rest.starts_with(' '))) {
    return value_at(without_leading(rest, " "), syntax == Syntax::Python ? Syntax::Command : syntax);
  }
  if (syntax == Syntax::Python) {
    return python_value_after(name, rest);
  }
  // A command may hold JSON, or a header such as X-Api-Key.
  const bool is_field =
      without_leading(rest, "\\\"'").starts_with(':') && (!rest.starts_with(':') || contains(name, "-"));
  if (syntax == Syntax::Command && !is_field) {
    return rest.starts_with('=') ? value_at(rest.substr(1), syntax) : std::string_view();
  }
  rest = without_leading(rest, "\\\"'] \t");
  return rest.starts_with('=') || rest.starts_with(':')
             ? value_at(without_leading(rest.substr(1), " \t"), syntax)
             : std::string_view();
}

/// For the text after a URL's `://`. A user's name that stands alone and is long is a token.
std::string_view url_password(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/ \t\r\n'\""));
  const std::string_view user = authority.substr(0, contains(authority, "@") ? authority.rfind('@') : 0);
  if (const size_t colon = user.find(':'); colon != std::string_view::npos) {
    return user.substr(colon + 1).starts_with('$') ? std::string_view() : user.substr(colon + 1);
  }
  return user.size() >= 3 * kShortestToken && !user.starts_with('$') ? user : std::string_view();
}

/// For the text after `-u` or `--user`.
std::string_view login_password(std::string_view rest) {
  const std::string_view login = value_at(without_leading(rest, " "), Syntax::Command);
  const std::string_view password = login.substr(std::min(login.find(':'), login.size() - 1) + 1);
  return !login.empty() && may_be_token(password) && !password.starts_with('$') && !contains(login, "/")
             ? password
             : std::string_view();
}

Assignment assignment_at(std::string_view name, std::string_view rest, Syntax syntax) {
  if (rest.starts_with("://")) {
    return {"password", url_password(rest.substr(3))};
  }
  if (name == "-u" || name == "--user") {
    return {"password", login_password(rest)};
  }
  return {name == "Bearer" ? "token" : name, value_after(name, rest, syntax)};
}

/// The credentials in a line of Python such as `user, password = "name", "string"`.
std::vector<Assignment> unpacked_in(std::string_view line) {
  const size_t sign = std::min(line.find('='), line.size());
  std::vector<Assignment> found;
  std::string_view rest = line.substr(sign);
  for (const std::string_view name : split(line.substr(0, sign), ',')) {
    // A call's keyword arguments look the same, but have no value for each name.
    rest = without_leading(rest.substr(rest.empty() ? 0 : 1), " \t([");
    const bool is_string = rest.starts_with('"') || rest.starts_with('\'');
    const std::string_view value = is_string ? value_at(rest, Syntax::Python) : rest.substr(0, 0);
    const size_t end = std::min(rest.find_first_of(",#", is_string ? value.size() + 1 : 0), rest.size());
    if (trim(rest.substr(0, end)).empty() || (!is_string && contains(rest.substr(0, end), "="))) {
      return {};
    }
    if (is_credential(name, value)) {
      found.push_back({trim(name), value});
    }
    rest = rest.substr(end).starts_with(',') ? rest.substr(end) : "";
  }
  return found;
}

std::vector<Assignment> assignments_in(std::string_view text, Syntax syntax) {
  const auto is_of_name = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_-.", {&letter, 1});
  };
  std::vector<Assignment> found;
  for (const auto* at = text.begin(); (at = std::find_if(at, text.end(), is_of_name)) != text.end();) {
    const std::string_view name(at, std::find_if_not(at, text.end(), is_of_name));
    const Assignment next = assignment_at(name, {name.end(), text.end()}, syntax);
    at = name.end();
    if (!next.value.empty() && is_credential(next.name, next.value)) {
      found.push_back(next);
      at = next.value.end();
    }
  }
  return found;
}

void unmask_text(std::string& text, const Strings& values) {
  for (size_t i = 0; i < values.size() && holds_mask(text); ++i) {
    text = replace_all(text, mask_of(values[i]), values[i]);
  }
}

void unmask_value(Value& value, const Strings& values) {
  unmask_text(value.text, values);
  for (Value& item : value.items) {
    unmask_value(item, values);
  }
}

}  // namespace

bool is_credential(std::string_view name, std::string_view value) {
  return names_credential(name, may_be_token(value)) && may_be_credential(value);
}

Secrets credential_variables(const std::map<std::string, std::string, std::less<>>& variables) {
  Secrets found;
  for (const auto& [name, value] : variables) {
    if (is_credential(name, value)) {
      found.push_back({name, value, {}});
    }
  }
  return found;
}

bool names_credentials_file(std::string_view path) {
  const std::string name = lowercase(file_name(path));
  const Strings words = words_of(name.substr(0, name.rfind('.')));
  const auto is_telling = [](const std::string& word) {
    return is_one_of(word,
                     {"secret", "secrets", "credential", "credentials", "creds", "password", "passwords"});
  };
  return name.starts_with(".env") ||
         ends_with_one_of(name, {".env", ".pem", ".key", ".p12", ".pfx", "netrc"}) ||
         is_one_of(name,
                   {"id_rsa", "id_ecdsa", "id_ed25519", ".pypirc", ".npmrc", ".pgpass", "kaggle.json"}) ||
         std::ranges::any_of(words, is_telling) || names_credential(name.substr(0, name.rfind('.')), true) ||
         (!words.empty() && words.back() == "keys") || name.starts_with("service_account") ||
         name.starts_with("service-account");
}

bool may_assign_credentials(std::string_view path) {
  return ends_with_one_of(lowercase(path),
                          {".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf"}) ||
         names_credentials_file(path);
}

Secrets credentials_in_file(std::string_view path, std::string_view text) {
  Secrets found;
  const bool is_python = path.ends_with(".py");
  std::vector<Assignment> assigned = assignments_in(text, is_python ? Syntax::Python : Syntax::Configuration);
  const std::string code = is_python ? replace_all(text, "\r", "\n") : "";
  for (const std::string_view line : split(code, '\n')) {
    if (contains(line.substr(0, line.find('=')), ",")) {
      std::ranges::copy(unpacked_in(line), std::back_inserter(assigned));
    }
  }
  for (const auto& [name, value] : assigned) {
    if (value.size() >= kShortestToken) {
      found.push_back({printable(name) + " in " + printable(path), std::string(value), {}});
    }
  }
  constexpr std::string_view kKeyStart = "PRIVATE KEY-----";
  if (const size_t start = text.find(kKeyStart); start != std::string_view::npos) {
    const std::string_view key = text.substr(start + kKeyStart.size());
    found.push_back({"the key in " + printable(path), std::string(key.substr(0, key.find("-----END"))), {}});
  }
  // Such a file may be a bare token.
  if (const std::string_view whole = trim(text); names_credentials_file(path) && may_be_token(whole) &&
                                                 whole.find_first_of(" \n") == std::string_view::npos) {
    found.push_back({printable(path), std::string(whole), {}});
  }
  return found;
}

Strings spellings_of(const std::string& secret) {
  const std::string json = quote(secret);
  Strings spellings{secret, std::string(trim(secret)), json.substr(1, json.size() - 2)};
  // Between the characters that programs escape or wrap, each in its own way.
  std::string pieces = replace_all(secret, "\\n", "\n");
  std::ranges::replace_if(
      pieces, [](char letter) { return letter < ' ' || letter > '~' || letter == '\\'; }, '\n');
  for (const std::string_view piece : split(pieces, '\n')) {
    if (trim(piece).size() >= kShortestToken) {
      spellings.emplace_back(trim(piece));
    }
  }
  // A URL's password may be shown by itself.
  for (const Assignment& part : assignments_in(secret, Syntax::Command)) {
    if (part.value.size() >= kShortestToken) {
      spellings.emplace_back(part.value);
    }
  }
  // All keys have the same first and last lines.
  std::erase_if(spellings, [](const std::string& text) { return text.empty() || text.starts_with("-----"); });
  sort_unique(spellings);
  return spellings;
}

std::string mask_of(std::string_view credential) {
  return std::string(kMaskStart) + Digest::of(credential).hex().substr(0, kMaskDigits);
}

std::string masked_file(std::string_view path, std::string text, Secrets known) {
  std::ranges::move(may_assign_credentials(path) ? credentials_in_file(path, text) : Secrets(),
                    std::back_inserter(known));
  for (const Named<std::string>& secret : known) {
    for (const std::string& spelling : spellings_of(secret.value)) {
      text = replace_all(text, spelling, mask_of(secret.value));
    }
  }
  return text;
}

bool holds_mask(std::string_view text) {
  for (size_t at = 0; (at = text.find(kMaskStart, at)) != std::string_view::npos; ++at) {
    const std::string_view digits = text.substr(at + kMaskStart.size(), kMaskDigits);
    if (digits.size() == kMaskDigits &&
        digits.find_first_not_of("0123456789abcdef") == std::string_view::npos) {
      return true;
    }
  }
  return false;
}

std::string Masker::mask(std::string_view name, std::string_view credential) {
  if (std::ranges::find(found, credential, &Named<std::string>::value) == found.end()) {
    found.push_back({std::string(name), std::string(credential), {}});
  }
  return mask_of(credential);
}

std::string Masker::text(std::string_view text) {
  std::string known_masked(text);
  for (const Named<std::string>& secret : known_) {
    if (secret.value.size() >= kShortestToken && contains(known_masked, secret.value)) {
      known_masked = replace_all(known_masked, secret.value, mask(secret.name, secret.value));
    }
  }
  std::string masked;
  std::string_view rest = known_masked;
  for (const auto& [name, value] : assignments_in(known_masked, Syntax::Command)) {
    masked.append(rest.begin(), value.begin()).append(mask(name, value));
    rest = {value.end(), rest.end()};
  }
  return masked.append(rest);
}

std::string Masker::text(std::string_view name, std::string_view text) {
  return is_credential(name, text) ? mask(name, text) : this->text(text);
}

Strings Masker::words(Strings words) {
  std::string flag;
  for (std::string& word : words) {
    word = this->text(word.starts_with('-') || word.starts_with('$') ? "" : flag, word);
    flag = word.starts_with("--") && word.find_first_of("= ") == std::string::npos ? word : "";
  }
  return words;
}

Value Masker::value(std::string_view name, Value value) {
  if (value.type == Value::Type::String) {
    value.text = this->text(name, value.text);
  }
  Strings texts;
  for (size_t i = 0; i < value.items.size(); ++i) {
    const std::string inner = std::string(name) + (i < value.keys.size() ? "." + value.keys[i] : "");
    value.items[i] = this->value(inner, std::move(value.items[i]));
    texts.push_back(value.items[i].text);
  }
  // A list may be a command's flags.
  texts = value.type == Value::Type::List ? words(std::move(texts)) : Strings();
  for (size_t i = 0; i < texts.size(); ++i) {
    value.items[i].text = std::move(texts[i]);
  }
  return value;
}

void Masker::search(const Action& action) {
  this->action({.command = action.command, .params = action.params, .env = action.env});
}

Action Masker::action(Action action) {
  action.command.words = words(std::move(action.command.words));
  for (Named<Value>& param : action.params) {
    param.value = value(param.name, std::move(param.value));
  }
  for (Named<std::string>& variable : action.env) {
    variable.value = this->text(variable.name, variable.value);
  }
  return action;
}

Manifest Masker::manifest(const Manifest& manifest) {
  Manifest masked;
  for (auto& [kind, name, text] : manifest.parse()) {
    const bool is_json = kind == "param" || (kind == "command" && name == "words");
    if (const std::optional<Value> parsed = is_json ? Value::from_json(text) : std::nullopt) {
      const std::string json = value(name, *parsed).json();
      text = holds_mask(json) ? json : text;
    } else if (kind == "command" || kind == "env") {
      text = this->text(name, text);
    }
    masked.add(kind, name, text);
  }
  return masked;
}

void unmask(Action& action, const Strings& values) {
  for (std::string& word : action.command.words) {
    unmask_text(word, values);
  }
  for (Named<Value>& param : action.params) {
    unmask_value(param.value, values);
  }
  for (Named<std::string>& variable : action.env) {
    unmask_text(variable.value, values);
  }
}

}  // namespace mlbuild
