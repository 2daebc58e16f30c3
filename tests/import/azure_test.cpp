#include "support/workspace.h"

namespace mlbuild::test {
namespace {

constexpr std::string_view kComponent = R"(type: command
name: repeat
inputs:
  text: {type: uri_file}
  times: {type: integer, default: 2}
  prefix: {type: string, optional: true}
outputs:
  result: {type: uri_file}
code: ./src
command: >-
  sh repeat.sh ${{inputs.text}} ${{ inputs.times }} $[["${{inputs.prefix}}"]] > ${{outputs.result}}
)";

void write_component(const TestWorkspace& ws) {
  ws.write("parts/repeat.yml", kComponent);
  ws.write("parts/src/repeat.sh", "printf %s \"${3-}\"; for i in $(seq $2); do cat $1; done");
}

}  // namespace

TEST_CASE("an Azure ML command job builds") {
  const TestWorkspace ws;
  ws.write("data/a.csv", "1\n");
  ws.write("src/run.sh", "{ cat $2/a.csv; printf '<%s>' \"$@\" \"$NOTE\"; } | tail -c 60 > outputs/said.txt");
  ws.write("job.yml", R"(code: src
command: >-
  sh run.sh --data ${{inputs.data}}
    --rate ${{inputs.rate}} ${{inputs.fast}} "${{inputs.text}}"
inputs:
  data: {type: uri_folder, path: ./data}
  rate: 0.5
  fast: true
  text: $(echo ran) '
environment: azureml:AzureML-sklearn-1.0@latest
environment_variables:
  NOTE: rate ${{inputs.rate}} ${{name}}
  CUDA_VISIBLE_DEVICES: 0
compute: azureml:cpu-cluster
limits: {timeout: 600}
)");
  const std::string said = ws.run({"import", "job.yml"}).out;
  CHECK_MENTIONS(said, "job.yml:14:10: \"compute\" is left out");
  CHECK_MENTIONS(said, "\"azureml:AzureML-sklearn-1.0@latest\" is in the cloud");
  CHECK_MENTIONS(said, "cannot set the variable \"CUDA_VISIBLE_DEVICES\"");
  CHECK_MENTIONS(ws.read("BUILD.toml"), "timeout = \"600s\"");
  CHECK_MENTIONS(ws.build({}, 1).err, "the expression \"name\" has no value here");
  ws.shell("sed -i '/delete this line/d' BUILD.toml");
  CHECK(ws.ran() == "job");
  CHECK_MENTIONS(ws.output("job/src/outputs/said.txt"),
                 "<--rate><0.5><True><$(echo ran) '><rate 0.5 ${{name}}>");
}

TEST_CASE("a registered Azure ML component is found among the files beside the pipeline") {
  const TestWorkspace ws;
  const auto write = [&](const std::string& file, const std::string& name, const std::string& version) {
    ws.write(file, "name: " + name + "\nversion: " + version + "\ncommand: echo " + file + " > outputs/o\n");
  };
  write("a/nine.yml", "say", "9");
  write("b/ten.yaml", "say", "10");
  write("free.yml", "free", "");
  write("one.yml", "twin", "1");
  write("two.yml", "twin", "1");
  ws.write("env.yml", "name: say\nversion: 11\nimage: x\n");
  ws.write("broken.yml", "[");
  ws.write("pipeline.yml", R"(type: pipeline
jobs:
  newest: {component: "azureml:say@latest"}
  pinned: {component: "azureml:say:9"}
  free: {component: "azureml:free:3"}
  other: {component: "azureml:say:8"}
  twin: {component: "azureml:twin@latest"}
)");
  const std::string said = ws.run({"import", "pipeline.yml"}).out;
  CHECK_MENTIONS(said, "\"a/nine.yml\" has version 9");
  CHECK_MENTIONS(said, "matches several files");
  CHECK_OMITS(ws.read("BUILD.toml"), "mv ");
  CHECK(ws.build({"-k"}, 1).with_status("failed") == "free");
  CHECK(ws.shell("find mlbuild-out/newest mlbuild-out/pinned -name o | xargs cat") ==
        "b/ten.yaml\na/nine.yml\n");
}

TEST_CASE("an Azure ML job whose code is the whole project does not rerun for its own outputs") {
  const TestWorkspace ws;
  ws.write("outputs/old.txt", "old");
  ws.write("job.yml", "code: .\ncommand: |\n  cat > outputs/q.sql <<END\n  a\n\n  -- b\n  END\n");
  ws.run({"import", "job.yml"});
  CHECK(ws.ran() == "job");
  CHECK(ws.output("job/outputs/q.sql") == "a\n\n-- b\n");
  CHECK(ws.ran().empty());
}

TEST_CASE("an Azure ML pipeline builds, through components and a pipeline within it") {
  const TestWorkspace ws;
  write_component(ws);
  ws.write("seed.txt", "x");
  ws.write("parts/twice.yml", R"(type: pipeline
inputs:
  text: {type: uri_file}
outputs:
  done: {type: uri_file}
jobs:
  inner:
    component: file:./repeat.yml
    inputs: {text: "${{parent.inputs.text}}", prefix: "p "}
    outputs: {result: "${{parent.outputs.done}}"}
)");
  ws.write("pipeline.yml", R"(type: pipeline
settings: {default_compute: "azureml:cpu"}
inputs:
  seed: {type: uri_file, path: seed.txt}
  count: 3
jobs:
  last:
    command: cp ${{inputs.text}} ${{outputs.folder}}/copy.txt
    inputs:
      text: ${{parent.jobs.second.outputs.done}}
    outputs:
      folder:
  first:
    type: command
    component: ./parts/repeat.yml
    inputs:
      text: ${{parent.inputs.seed}}
      times: ${{parent.inputs.count}}
  second:
    type: pipeline
    component: ./parts/twice.yml
    inputs:
      text: {path: "${{parent.jobs.first.outputs.result}}"}
  registered:
    component: azureml:score@latest
  after:
    command: ls ${{inputs.scores}}
    inputs:
      scores: ${{parent.jobs.registered.outputs.scores}}
)");
  const std::string said = ws.run({"import", "pipeline.yml"}).out;
  CHECK_MENTIONS(said, "the job \"registered\" is left out");
  CHECK_MENTIONS(said, "put it at inputs/scores");
  CHECK(ws.ran() == "first last second-inner");
  CHECK(ws.output("last/folder/copy.txt") == "p xxxxxx");
}

TEST_CASE("an Azure ML component builds once its input is put in place") {
  const TestWorkspace ws;
  write_component(ws);
  CHECK_MENTIONS(ws.run({"import", "parts/repeat.yml"}).out, "has no value; put it at inputs/text");
  ws.write("parts/inputs/text", "ab");
  ws.build({"//parts:repeat"});
  CHECK(ws.output("parts/repeat/result") == "abab");
}

TEST_CASE("an Azure ML job that cannot give the original's result fails, and says why") {
  for (const auto& [keys, cause] : std::map<std::string, std::string>{
           {"type: command\ninputs: {n: {type: integer}}", "set it in `params`"},
           {"resources: {instance_count: 2}", "several processes"},
           {"distribution: {type: pytorch, process_count_per_instance: 4}", "several processes"},
           {"code: 'azureml:mine:1'", "is outside the project"}}) {
    const TestWorkspace ws;
    ws.write("job.yml", "command: ls\n" + keys);
    ws.run({"import", "job.yml"});
    CHECK_MENTIONS(ws.build({"//:job"}, 1).err, cause);
  }
}

TEST_CASE("Azure ML environments become environment targets") {
  const TestWorkspace ws;
  ws.write("envs/conda.yml", "dependencies: [python=3.11]\n");
  ws.write("envs/base.yml", "name: base\nimage: ubuntu:22.04\nconda_file: conda.yml\n");
  ws.write("envs/built.yml", "build: {path: context}\n");
  ws.write("pipeline.yml", R"(jobs:
  a: {command: ls, environment: "file:envs/base.yml"}
  b: {command: ls, environment: envs/base.yml}
  c:
    command: ls
    environment:
      conda_file:
        dependencies: [python=3.10, {pip: ["six>=1"]}]
)");
  CHECK_MENTIONS(ws.run({"import", "envs/built.yml", "--print"}).out,
                 "[built]\nrule = \"environment\"\ninputs = { dockerfile = \"context/\" }\n");
  ws.write("c_env.conda.yml", "mine");
  CHECK_MENTIONS(ws.run({"import", "pipeline.yml"}, 1).err, "c_env.conda.yml exists already");
  CHECK_FALSE(ws.exists("BUILD.toml"));
  ws.remove("c_env.conda.yml");

  ws.run({"import", "pipeline.yml"});
  const std::string toml = ws.read("BUILD.toml");
  CHECK(occurrences(toml, "environment = \":base\"") == 2);
  CHECK_MENTIONS(toml, "inputs = { conda = \"envs/conda.yml\" }\nparams = { image = \"ubuntu:22.04\" }");
  CHECK_MENTIONS(toml, "inputs = { conda = \"c_env.conda.yml\" }");
  CHECK(ws.read("c_env.conda.yml") == "dependencies:\n  - python=3.10\n  - pip:\n      - \"six>=1\"\n");
}

TEST_CASE("a bad Azure ML file is refused with its place and cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"command: ls ${{inputs.dat}}\ninputs: {data: 1}",
       "job.yml:1:10: error: \"command\" uses \"inputs.dat\""},
      {"command: ls $[[x", "never closed"},
      {"jobs: {a: {component: gone.yml}}", "job.yml:1:23: error: cannot read gone.yml"},
      {"jobs: {a: {component: job.yml}}", "does a component include itself?"},
      {"jobs: {a: {command: ls, inputs: {x: '${{parent.jobs.b.outputs.y}}'}}}", "names no job"},
      {"jobs: {a: {command: ls, inputs: {x: '${{parent.inputs.y}}'}}}", "names no input"},
      {"type: sweep\ntrial: {command: ls}", "only commands and pipelines"},
      {"type: comand\ncommand: ls", "did you mean \"command\"?"},
      {"command: ls\nlimits: {timeout: soon}", "must be a number"},
      {"dependencies: [python]", "this is a conda file"},
  };
  const TestWorkspace ws;
  for (const auto& [yaml, cause] : cases) {
    ws.write("job.yml", yaml);
    CHECK_MENTIONS(ws.run({"import", "job.yml"}, 2).err, cause);
  }
}

}  // namespace mlbuild::test
