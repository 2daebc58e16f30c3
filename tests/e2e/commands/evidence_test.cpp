#include "support/workspace.h"

namespace mlbuild::test {
namespace {

class Signing : public TestWorkspace {
 public:
  Signing() {
    need_program("openssl");
    shell(
        "for name in key other; do openssl ecparam -name prime256v1 -genkey -noout -out ../$name.pem; "
        "openssl pkey -in ../$name.pem -pubout -out $name.pub; done");
    write("BUILD.toml",
          "[fit]\nparams.n = 1\noutputs.model = 'model/'\n"
          "command = 'mkdir model; echo ${{params.n}} > model/weights; echo {} > model/config.json'\n" +
              step("serve", "cat ${{inputs.model}}/weights > $OUT",
                   "inputs.model = { from = 'registry:m@latest', signed_by = 'key.pub' }"));
    run({"model", "register", ":fit", "m"});
  }

  std::string refusal(const std::string& subject, const std::string& key = "key.pub") const {
    return run({"model", "verify", subject, "--key", key}, 1).err;
  }
};

TEST_CASE("a signed version is refused with a changed, added or missing file, or another key") {
  const Signing ws;
  CHECK_MENTIONS(ws.refusal("m@1"), "m@1 is not signed");
  CHECK_MENTIONS(ws.run({"model", "sign", "m@1", "--key", "key.pub"}, TestWorkspace::kAnyStatus).err,
                 "private key");
  ws.run({"model", "sign", "m@1", "--key", "../key.pem"});
  ws.run({"model", "verify", "m@1", "--key", "key.pub"});
  ws.run({"model", "get", "m@1", "--to", "got"});
  CHECK_MENTIONS(ws.run({"model", "verify", "got", "--key", "key.pub"}).out, "2 files of m");
  CHECK_MENTIONS(ws.refusal("got", "other.pub"), "not by this one");

  ws.shell("echo 2 > got/model/weights; rm got/model/config.json; touch got/.extra");
  const std::string said = ws.refusal("got");
  CHECK_MENTIONS(said, "model/weights was changed");
  CHECK_MENTIONS(said, ".extra was added");
  CHECK_MENTIONS(said, "model/config.json is missing");
  ws.write("got/model.sig", "{");
  CHECK_MENTIONS(ws.refusal("got"), "is not a model signature");
}

TEST_CASE("a signature does not pass for another run that made the same files") {
  const Signing ws;
  ws.run({"model", "sign", "m@1", "--key", "../key.pem"});
  ws.build({":fit", "--force"});
  ws.run({"model", "register", ":fit", "m"});
  ws.shell(R"(sed -i "/^\[m.versions.2\]/r "<(grep '^sign' registry.toml) registry.toml)");
  CHECK_MENTIONS(ws.refusal("m@2"), "made for something else");
}

TEST_CASE("an input with signed_by needs that key's signature, also for a hit") {
  const Signing ws;
  CHECK_MENTIONS(ws.build({":serve"}, 1).err, "m@1 is not signed");
  ws.run({"model", "sign", "m@1", "--key", "../key.pem"});
  CHECK(ws.ran({":serve"}) == "serve");
  CHECK(ws.ran({":serve"}) == "");
  CHECK_MENTIONS(ws.build({":serve", "--set", ":serve.inputs.model=:fit"}, 1).err, "signed_by");
  ws.run({"model", "sign", "m@1", "--key", "../other.pem"});
  CHECK_MENTIONS(ws.build({":serve"}, 1).err, "not by this one");
}

TEST_CASE("a model card names licences, unknown ones, and the data that a test shares with its training") {
  const TestWorkspace ws;
  ws.write("workspace.toml",
           "[attribution.'data/a.csv']\nlicense = 'CC0-1.0'\norigin = 'a <survey> | 2025'\n");
  ws.write("data/a.csv", "1\n");
  ws.write("data/b.csv", "2\n");
  ws.write("held/copy.csv", "2\n");
  ws.write("held/new.csv", "3\n");
  const std::string score = R"(echo '{"accuracy": 0.5}' > $MLBUILD_METRICS; touch $OUT)";
  ws.write("BUILD.toml", step("fit", "cat data/* > $OUT", "may_read = ['.']\nparams.lr = 0.25") +
                             step("leaky", score, "inputs = { model = ':fit', data = 'held' }") +
                             step("sound", score, "inputs = { model = ':fit', data = 'held/new.csv' }"));
  ws.build();
  ws.run({"model", "register", ":fit", "m"});
  ws.shell("rm -r data held; : > workspace.toml; rm .mlbuild/lineage.db*");
  const std::string card = ws.run({"model", "card", "m@1"}).out;
  CHECK_MENTIONS(card, "| CC0-1.0 | a \\<survey\\> \\| 2025 |");
  CHECK_MENTIONS(card, "| unknown | unknown |");
  CHECK_MENTIONS(card, "| //:fit | lr | 0.25 |");
  CHECK_MENTIONS(card, "//:leaky and the training both read 1 data file:** held/copy.csv");
  CHECK_MENTIONS(card, "//:sound read no data file that the training read");
}

}  // namespace
}  // namespace mlbuild::test
