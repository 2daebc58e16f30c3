#include "support/workspace.h"

namespace mlbuild::test {
namespace {

/// //:tune sweeps //:fit, whose output is its x and whose loss is least at x = 3. //:use reads the winner.
class Tuning : public TestWorkspace {
 public:
  explicit Tuning(const std::string& settings, const std::string& first = "true") {
    write("BUILD.toml", step("fit", first + R"(; echo ${{params.x}} > $OUT
                awk -v x=${{params.x}} 'BEGIN { print "{\"loss\": " (x - 3) ^ 2 "}" }' >> $MLBUILD_METRICS)",
                             "params = { x = 0 }") +
                            step("use", "cat ${{inputs.best}} > $OUT", "inputs = { best = ':tune' }") +
                            "[tune]\nrule = 'sweep'\n[tune.params]\ntarget = ':fit'\nmetric = 'loss'\n" +
                            settings);
  }
};

TEST_CASE("a grid runs each point once, and dependents get the best trial's outputs") {
  const Tuning ws("method = 'grid'\nspace = { x = { min = 1, max = 5 } }");
  const Report first = ws.build();
  CHECK(first.starts("fit") == 5);
  CHECK(first.targets.count("//:fit") == 0);
  CHECK(first["//:tune"].metrics.at("loss") == 0);
  CHECK(ws.output("use/out") == "3\n");
  CHECK(ws.output("tune.trials/trial-5/out") == "5\n");
  CHECK(ws.ran().empty());

  const Report upward = ws.build({"--set", "//:tune.goal=maximize"});
  CHECK(upward.starts("fit") == 0);
  CHECK(ws.output("use/out") == "1\n");
}

TEST_CASE("a sweep repeats whatever -j is, and more trials keep the earlier ones") {
  for (const std::string method : {"tpe", "random"}) {
    const Tuning ws("method = '" + method + "'\nmax_trials = 11\nmax_parallel = 3\n" +
                    "space = { x = { min = 0.01, max = 100.0, scale = 'log' } }");
    CHECK(ws.build({"-j", "3"}).starts("fit") == 11);
    CHECK(ws.build({"-j", "1"}).starts("fit") == 0);
    CHECK(ws.build({"--set", "//:tune.max_trials=16"}).starts("fit") == 5);
    CHECK(ws.build({"--set", "//:tune.seed=1"}).starts("fit") == 11);
  }
}

TEST_CASE("a space that is used up ends the sweep early") {
  const Tuning ws("space = { x = [2, 3.5, 7] }");
  CHECK(ws.build().starts("fit") == 3);
  CHECK(ws.output("use/out") == "3.5\n");
}

TEST_CASE("a failed or NaN trial never wins and does not end the sweep") {
  const Tuning ws("method = 'grid'\nspace = { x = [3, 2, 1, 6] }", R"(case ${{params.x}} in
      3) echo '{"loss": 0}' >> $MLBUILD_METRICS; exit 1;;
      2) echo '{"loss": NaN}' >> $MLBUILD_METRICS; : > $OUT; exit;; esac)");
  const Report report = ws.build();
  CHECK(report.ok);
  CHECK(report.starts("fit") == 4);
  CHECK(report["//:tune[trial-1]"].status == "failed");
  CHECK(ws.output("use/out") == "1\n");
}

TEST_CASE("a sweep with no usable trial fails, and names the metric") {
  const Tuning ws("max_trials = 2\nspace = { x = [1, 2] }");
  const Report report = ws.build({"--set", "//:tune.metric=los", "--set", "//:tune.goal=min"}, 1);
  CHECK(contains(report["//:tune"].error, "\"los\""));
  CHECK(contains(report.err, "did you mean \"loss\""));
  CHECK(report["//:use"].status == "skipped");
}

TEST_CASE("a sweep without a goal goes by its metric's name, or is refused") {
  const TestWorkspace ws;
  const auto declare = [&](const std::string& metric) {
    ws.write("BUILD.toml",
             step("fit", "echo ${{params.x}} | tee $OUT",
                  "params = { x = 0 }\nscrape = { '" + metric + "' = '(\\d)' }") +
                 "[tune]\nrule = 'sweep'\nparams = { target = ':fit', space.x = [2, 1, 3], metric = '" +
                 metric + "' }");
  };
  for (const auto& [metric, best] : std::map<std::string, std::string>{{"accuracy", "3\n"},
                                                                       {"val/F1_macro", "3\n"},
                                                                       {"recall@10", "3\n"},
                                                                       {"mAP", "3\n"},
                                                                       {"val_box_loss", "1\n"},
                                                                       {"error_rate", "1\n"}}) {
    declare(metric);
    ws.build();
    CHECK(ws.output("tune/out") == best);
  }
  for (const char* metric : {"score", "neg_log_loss", "accuracy_loss", "loss_scale", "1-acc",
                             "epochs_to_accuracy", "glossy", "not_accuracy"}) {
    declare(metric);
    CHECK_MENTIONS(ws.run({"//:tune"}, 2).err, "add goal = \"maximize\" or goal = \"minimize\"");
  }
}

TEST_CASE("the range of a param that is a float holds floats") {
  const Tuning ws("method = 'grid'\nspace = { x = { min = 2, max = 3 } }");
  ws.write("BUILD.toml", replace_all(ws.read("BUILD.toml"), "x = 0 }", "x = 0.5 }"));
  CHECK(ws.build().starts("fit") == 5);
  CHECK(ws.output("tune.trials/trial-2/out") == "2.25\n");
}

TEST_CASE("a dry run of a sweep runs no trial") {
  const Tuning ws("space = { x = [1, 2] }");
  const Report report = ws.build({"-n"});
  CHECK(report.starts("fit") == 0);
  CHECK(report["//:use"].status == "stale");
  ws.build();
  CHECK(ws.build({"-n"}).with_status("stale").empty());
}

TEST_CASE("a faulty sweep is refused before anything runs") {
  for (const auto& [settings, word] : std::map<std::string, std::string>{
           {"space = { y = [1] }", "not a param"},
           {"space = { x = [] }", "choice"},
           {"space = { x = { min = 2, max = 1 } }", "range"},
           {"space = { x = { min = 0, max = 1, scale = 'log' } }", "above zero"},
           {"space = { x = { min = 0, mux = 1 } }", "max"},
           {"", "space"}}) {
    const Tuning ws(settings);
    const std::string said = ws.run({"//:tune"}, 2).err;
    CHECK(contains(said, "BUILD.toml:"));
    CHECK(contains(said, word));
  }
}

TEST_CASE("early stopping resumes the good trials and drops the rest") {
  const TestWorkspace ws;
  ws.write("BUILD.toml",
           step("fit", R"~(state=$MLBUILD_CHECKPOINT/state; touch $state
      for epoch in $(seq $(( $(wc -l < $state) + 1 )) ${{params.epochs}}); do
        echo ${{params.x}} >> $state; echo "one epoch" >&2
      done
      echo '{"loss": ${{params.x}}}' >> $MLBUILD_METRICS; cat $state > $OUT)~",
                "params = { x = 0, epochs = 9 }\ncheckpoint = { grows = 'epochs' }") +
               "[tune]\nrule = 'sweep'\nparams = { target = ':fit', metric = 'loss', method = 'grid',"
               " early_stopping = true, space = { x = [5, 6, 7, 1, 8, 9] } }");
  // The first trial has no rival and the fourth is the best, so they train 9 epochs; the others stop at 1.
  CHECK(occurrences(ws.build().err, "one epoch") == 9 + 9 + 4);
  CHECK(ws.output("tune/out") == "1\n1\n1\n1\n1\n1\n1\n1\n1\n");
  CHECK(ws.ran().empty());
}

TEST_CASE("when the trials that went on fail, the best of the stopped ones wins") {
  const TestWorkspace ws;
  ws.write("BUILD.toml", step("fit", R"(if [ ${{params.x}}${{params.epochs}} = 13 ]; then exit 1; fi
echo '{"loss": ${{params.x}}}' >> $MLBUILD_METRICS; echo ${{params.x}} > $OUT)",
                              "params = { x = 0, epochs = 3 }\ncheckpoint = { grows = 'epochs' }") +
                             "[tune]\nrule = 'sweep'\nparams = { target = ':fit', metric = 'loss', method = "
                             "'grid', max_parallel = 3,"
                             " early_stopping = true, space = { x = [1, 3, 2] } }");
  ws.build();
  CHECK(ws.output("tune/out") == "2\n");
}

TEST_CASE("a template in another package runs in its own folder, and shares results with its trials") {
  const TestWorkspace ws;
  ws.write("model/fit.sh", "echo $1; echo \"{\\\"loss\\\": $1}\" >> $MLBUILD_METRICS");
  ws.write("model/BUILD.toml",
           step("fit", "sh fit.sh ${{params.x}} > $OUT", "srcs = ['fit.sh']\nparams = { x = 2 }"));
  ws.write(
      "BUILD.toml",
      "[tune]\nrule = 'sweep'\nparams = { target = '//model:fit', metric = 'loss', space = { x = [1, 2] } }");
  ws.build({"//model:fit"});
  CHECK(ws.build({"//:tune"}).starts("fit") == 1);
  CHECK(ws.output("tune/out") == "1\n");
}

TEST_CASE("a sweep refuses the keys that belong on its template") {
  const Tuning ws("space = { x = [1] }\n[tune.env]\nA = 'b'");
  CHECK_MENTIONS(ws.run({"//:tune"}, 2).err, "no env of its own");
}

}  // namespace
}  // namespace mlbuild::test
