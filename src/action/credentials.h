#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "action/action.h"

// Credentials are known by their names: those of params, variables, flags and files.
namespace mlbuild {

/// Values that must not be recorded or published, each with what to call it in a message.
using Secrets = std::vector<Named<std::string>>;

/// Whether a value under a name such as `db.password` or `HF_TOKEN` is a credential. A number, a boolean, a
/// file's name or a reference to another value is none, nor is anything called `pad_token` or `max_tokens`.
bool is_credential(std::string_view name, std::string_view value);

/// The variables that are credentials.
Secrets credential_variables(const std::map<std::string, std::string, std::less<>>& variables);

/// Whether a file is named as those with credentials are, such as `.env` or `key.pem`.
bool names_credentials_file(std::string_view path);

/// Whether a file is of those, or is code or configuration; and the credentials that such a file assigns.
bool may_assign_credentials(std::string_view path);
Secrets credentials_in_file(std::string_view path, std::string_view text);

/// The forms in which programs write a secret: whole, trimmed, as a JSON string, or a part at a time.
Strings spellings_of(const std::string& secret);

/// What a record has in place of a credential: `***` and the start of its digest, so that a change shows.
std::string mask_of(std::string_view credential);
bool holds_mask(std::string_view text);

/// A file's text with masks for the credentials that it assigns, and for the `known` ones.
std::string masked_file(std::string_view path, std::string text, Secrets known = {});

/// Replaces credentials by their masks.
class Masker {
 public:
  /// The `known` values are masked under any name.
  explicit Masker(Secrets known = {}) : known_(std::move(known)) {}

  /// In a script or a value: the known values, `--token VALUE`, `TOKEN=VALUE`, `Bearer VALUE` and the
  /// password of a URL.
  std::string text(std::string_view text);
  std::string text(std::string_view name, std::string_view text);
  Strings words(Strings words);
  Value value(std::string_view name, Value value);
  Action action(Action action);
  Manifest manifest(const Manifest& manifest);

  /// Only adds to `found`.
  void search(const Action& action);

  /// What it has masked so far.
  Secrets found;

 private:
  std::string mask(std::string_view name, std::string_view credential);

  Secrets known_;
};

/// Puts back each of these values where the action has its mask.
void unmask(Action& action, const Strings& values);

}  // namespace mlbuild
