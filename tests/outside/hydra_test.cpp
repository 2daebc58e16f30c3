#include "outside/server.h"

namespace mlbuild::test {
namespace {

TEST_CASE("an override that Hydra would replace fails the step, and the error says where to set it") {
  TestWorkspace ws;
  offer_python(ws);
  ws.write("conf/main.yaml", "defaults: [_self_, {model: small}, {experiment: null}]\n");
  ws.write("conf/model/small.yaml", "lr: 0.1\nwidth: 1\n");
  ws.write("conf/model/big.yaml", "lr: 0.1\nwidth: 9\n");
  ws.write("conf/experiment/slow.yaml", "# @package _global_\nmodel: {lr: 0.002}\n");
  ws.write("t.py", R"(import hydra
@hydra.main("conf", "main", version_base=None)
def main(config):
    print("got", config.model.lr, config.model.width)
main())");
  const auto build = [&](const std::string& arguments, const std::string& given, int status) {
    ws.write("BUILD.toml", step("a", "python t.py " + arguments + " && : > $OUT",
                                "srcs = ['t.py', 'conf']\nparams_from = ['conf/model/small.yaml']"));
    return ws.run({"//:a", "--set", "//:a." + given}, status).err;
  };
  CHECK_MENTIONS(build("experiment=slow", "width=2", 0), "got 0.002 2");
  CHECK_MENTIONS(build("experiment=slow", "lr=0.5", 1),
                 R"("conf/experiment/slow.yaml#model.lr" in params_from)");
  CHECK_MENTIONS(build("model.lr=0.3", "lr=0.5", 1), "the command overrides model.lr");
  CHECK_MENTIONS(build("experiment=slow model.lr=${{params.lr}}", "lr=0.5", 0), "got 0.5 1");
  CHECK_MENTIONS(build("model=big", "lr=0.5", 1), "Hydra chose conf/model/big.yaml instead");
}

}  // namespace
}  // namespace mlbuild::test
