#include "outside/server.h"

namespace mlbuild::test {
namespace {

const char* const kNotebook =
    R"~({"nbformat": 4, "nbformat_minor": 2, "metadata": {"kernelspec": {"name": "mine", "language": "python"}},
"cells": [
 {"cell_type": "markdown", "metadata": {}, "source": "# Title"},
 {"cell_type": "code", "metadata": {"tags": ["parameters"]}, "execution_count": 7, "outputs": [], "source": "lr = 1"},
 {"cell_type": "code", "metadata": {}, "execution_count": 8, "outputs": [{"output_type": "stream", "name": "stdout", "text": "old"}],
  "source": ["import lib\n", "print('rate', lr)\n", "open('model', 'w').write(f'{lib.fit(lr)} {open(\"data\").read()}')"]}]})~";

TEST_CASE("a notebook runs with the target's params, and only its code counts") {
  TestWorkspace ws;
  offer_python(ws);
  ws.write("train.ipynb", kNotebook);
  ws.write("lib.py", "def fit(x): return x * 2\ndef plot(): return 5\n");
  ws.write("raw", "d");
  ws.write("BUILD.toml", R"([a]
rule = "notebook"
inputs = { notebook = "train.ipynb", data = { from = "raw", at = "data" } }
may_read = ["."]
params = { lr = 4 }
outputs = { model = "model" }
scrape = { rate = 'rate (\d+)' }
)");
  CHECK(ws.build()["//:a"].metrics.at("rate") == 4);
  CHECK(ws.output("a/model") == "8 d");
  CHECK_MENTIONS(ws.output("a/executed.ipynb"), "rate 4");
  ws.shell(
      "sed -i 's/Title/Other/; s/: 7,/: 9,/; s/\"old\"/\"new\"/; s/$/\\r/' train.ipynb; echo '# A note.' >> "
      "lib.py");
  CHECK(ws.ran() == "");
  ws.run({"//:a", "--check"});

  ws.shell("sed -i 's/import lib/1 \\/ 0/' train.ipynb");
  CHECK_MENTIONS(ws.build({}, 1).err, "ZeroDivisionError");
}

TEST_CASE("a notebook that would ignore a param fails, and one that uses it runs") {
  TestWorkspace ws;
  offer_python(ws);
  const auto build = [&](const std::string& tag, const std::string& first, const std::string& second,
                         int status, const std::string& params = "params = { lr = 4 }") {
    const std::string cell = R"({"cell_type": "code", "metadata": {"tags": [)";
    ws.write("n.ipynb", "{\"cells\": [" + cell + quote(tag) + "]}, \"source\": " + quote(first) + "}, " +
                            cell + "]}, \"source\": " + quote(second) + "}]}");
    ws.write("BUILD.toml", "[a]\nrule = 'notebook'\nsrcs = ['n.ipynb']\n" + params);
    return ws.build({}, status).err;
  };
  CHECK_MENTIONS(build("other", "lr = 1", "print(lr)", 1), "would ignore the param lr: a cell assigns to it");
  CHECK_MENTIONS(build("parameters", "lr = 1", "%%time\nprint(lr)\nlr, n = 2, 3", 1), "a cell assigns to it");
  for (const char* code : {"if __name__ == '__main__':\n  lr = 2\n  rate = lr",
                           "%%time\ntry:\n  lr = 2\nexcept Exception:\n  pass\nrate = lr",
                           "def fit(): return lr\nlr = 2\nfit()", "for lr in [1, 2]: rate = lr"}) {
    CHECK_MENTIONS(build("parameters", "lr = 1", code, 1), "would ignore the param lr: a cell assigns to it");
  }
  CHECK_MENTIONS(
      build("parameters", "lr = 1", "if 1 > 2:\n  lr = 3\nr = lr\nlr = 2\nprint('rates', r, lr)", 0),
      "rates 4 2");
  CHECK_MENTIONS(build("parameters", "lr = 1", "def fit(lr): return lr\nfit(2)", 1), "no cell reads it");
  CHECK_MENTIONS(build("parameters", "rate = 1", "print(rate)", 1), "no cell reads it");
  CHECK_MENTIONS(build("parameters", "lr = 1\nhalf = lr / 2", "print(half, lr)", 1),
                 "computed from its default");
  CHECK_MENTIONS(build("other", "lr = float(lr)", "!echo rate {lr}", 0), "rate 4.0");
  ws.write("p.json", R"({"lr": 5})");
  CHECK_MENTIONS(build("parameters", "rate = 1", "print(rate)", 1, "params_from = ['p.json']"),
                 "no cell reads it");
  ws.write("p.json", R"({"train": {"lr": 5}})");
  CHECK_MENTIONS(build("other", "import json", "print('rate', json.load(open('p.json'))['train']['lr'])", 0,
                       "params_from = ['p.json']"),
                 "rate 5");
}

TEST_CASE("faults of a notebook name their cause") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", "[a]\nrule = 'notebook'\n");
  CHECK_MENTIONS(ws.run({"//:a"}, 2).err, "needs one notebook");
  ws.write("BUILD.toml", "[a]\nrule = 'notebook'\nsrcs = ['n.ipynb']\n");
  CHECK_MENTIONS(ws.run({"//:a"}, 2).err, "does not exist");
  ws.write("n.ipynb", "{\n<<<<<<< HEAD\n");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error,
                 "n.ipynb is not a notebook of format 4: parse error at line 2");
  ws.write("n.ipynb", R"({"cells": [{"cell_type": "code", "source": 1}]})");
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "cell 1 needs");
  ws.write("n.ipynb", replace_all(kNotebook, "\"python\"", "\"R\""));
  CHECK_MENTIONS(ws.build({}, 1)["//:a"].error, "is a notebook in R");
}

}  // namespace
}  // namespace mlbuild::test
