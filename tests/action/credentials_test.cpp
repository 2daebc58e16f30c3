#include "action/credentials.h"

#include "support/catch.h"

namespace mlbuild::test {
namespace {

const std::string kToken = "made-up-7f3a9c1e5b2d";

TEST_CASE("a value is a credential by its name, unless it is a number, a boolean or a reference") {
  for (const char* name :
       {"password", "db.password", "PGPASSWORD", "HF_TOKEN", "token", "apiKey", "api-key", "--token",
        "AWS_SECRET_ACCESS_KEY", "STRIPE_KEY", "client_secret", "secrets.wandb", "token_2"}) {
    INFO(name);
    CHECK(is_credential(name, kToken));
  }
  for (const char* name : {"max_tokens", "pad_token", "tokenizer", "token_type", "label_key", "key", "PWD",
                           "password_file", "SSH_AUTH_SOCK", "model", ""}) {
    INFO(name);
    CHECK_FALSE(is_credential(name, kToken));
  }
  for (const char* value :
       {"", "123456789", "true", "null", "${oc.env:PASSWORD}", "<|endoftext|>", "keys.json"}) {
    INFO(value);
    CHECK_FALSE(is_credential("password", value));
  }
  CHECK(is_credential("password", "abc"));
  CHECK_FALSE(is_credential("token", "wordpiece"));
  CHECK(is_credential("SLACK_WEBHOOK_URL", "https://example.com/a/b"));
}

TEST_CASE("a credential in a text is masked, and can be put back") {
  for (const std::string form : {"t.py --token @ --lr 1", "t.py --api-key='@'", "API_TOKEN=@ t.py",
                                 "a/b?token=@&c=d", "curl -H 'Authorization: Bearer @'", "t.py db.password=@",
                                 R"(t.py '{"api_key": "@"}')", R"(t.py "{\"api_key\": \"@\"}")",
                                 "curl -H 'X-Api-Key: @'", "curl -u me:@", "postgres://me:@\x40host/db"}) {
    INFO(form);
    const size_t at = form.find('@');
    const std::string text = std::string(form).replace(at, 1, kToken);
    Masker masker;
    Action action = masker.action({.command = {{text}}});
    CHECK(action.command.words[0] == std::string(form).replace(at, 1, mask_of(kToken)));
    CHECK(masker.text(action.command.words[0]) == action.command.words[0]);
    unmask(action, {"another", kToken});
    CHECK(action.command.words[0] == text);
  }
  for (const char* text : {"t.py --token \"$HF_TOKEN\"", "t.py --password --verbose", "python -u train.py",
                           "echo password: given", "TOKEN=$(cat file) t.py", "t.py --token ${{params.token}}",
                           "echo no token found; git@host:repo http://host:80/a@b"}) {
    CHECK(Masker().text(text) == text);
  }
}

TEST_CASE("a masked action gives the masked manifest") {
  Value table =
      Value::from_json(R"({"hosts": ["--token", ")" + kToken + R"("], "password": "a\"b\\c"})").value();
  const Action action{.command = {{"t.py", "--token", kToken}, false},
                      .params = {{"db", table, {}}, {"other", Value::of_string("x known-value y"), {}}},
                      .env = {{"API_KEY", kToken, {}}}};
  Masker masker({{"KNOWN", "known-value", {}}});
  const std::string masked = masker.manifest(manifest_of(action)).text();
  CHECK(masked == manifest_of(masker.action(action)).text());
  CHECK_OMITS(masked, kToken);
  CHECK_OMITS(masked, "known-value");
  CHECK(masker.found.size() == 3);
}

TEST_CASE("the credentials that a file assigns are found") {
  const auto found = [](const char* path, const std::string& text) {
    const Secrets secrets = credentials_in_file(path, replace_all(text, "@", kToken));
    return secrets.size() == 1 && secrets[0].value == kToken;
  };
  CHECK(found(".env", "LR=0.1\r\nexport API_KEY=@\r\n"));
  CHECK(found("c.yaml", "db:\n  password: '@'  # ours\n"));
  CHECK(found("c.json", R"({"api_key": "@", "pad_token": "padpadpad"})"));
  CHECK(found("keys.py", "token = tokenizer.next_token\nAPI_KEY = '@'\n"));
  for (const char* code :
       {"API_KEY: str = '@'", "os.environ.setdefault('API_KEY', '@')", "API_KEYS = ['@']",
        "  api_key: str | None = \"@\"", "API_KEY = os.environ.get('SOME_KEY', '@')",
        "API_KEY = os.getenv('SOME_KEY') or '@'", "API_KEY = (\n    '@'\n)", "API_KEY = r'@'",
        "API_KEY = \"\"\"\n@\n\"\"\"", "f(api_key='@', name='something-long')", "c = {'api_key': '@'}",
        "os.environ['HF_TOKEN'] = '@'", "API_KEY = '@'  # caf\xe9", "user, password = 'a,b', '@'\r\n",
        "n = 1\ruser, password = 'a', '@'", "(API_KEY, N) = (\"@\", 3)  # ours",
        "p.add_argument('--api-key', type=str,\n  default='@', help='ours')",
        "option('--token', '-t', default=os.getenv('T', '@'))", "n,token,m=3,'@',f(1, 2)"}) {
    INFO(code);
    CHECK(found("keys.py", code));
  }
  CHECK(credentials_in_file("a.py", "API_KEY = os.getenv('SOME_API_KEY')\napi_key = config['the_api_key']")
            .empty());
  CHECK(credentials_in_file("a.py", "def login(token: str, repository='team/model-v1'): pass").empty());
  CHECK(credentials_in_file("a.py",
                            "login(token, repository='team/model-v1')\n  token, to='team/model-v1', n=3")
            .empty());
  CHECK(credentials_in_file("a.py", "add('--token'); add('--to', default='team/model-v1')").empty());
  CHECK(may_assign_credentials("LOCAL.YAML"));
  CHECK(found("hf_token.txt", "@\n"));
}

}  // namespace
}  // namespace mlbuild::test
