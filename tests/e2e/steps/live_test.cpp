#include <csignal>

#include "e2e/every_sandbox.h"
#include "support/locations.h"
#include "support/metric_history.h"
#include "support/pause.h"

namespace mlbuild::test {
namespace {

void wait_for_metrics(const TestWorkspace& ws, const std::string& json) {
  wait_until(json, [&] {
    return json_at(ws.run({"runs", "--json"}, TestWorkspace::kAnyStatus).out, "/runs/0/metrics") == json;
  });
}

std::string usage_at(const TestWorkspace& ws, const std::string& pointer) {
  return json_at(ws.run({"lineage", "1", "--json"}).out, "/runs/0/usage" + pointer);
}

TEST_IN_EVERY_SANDBOX(live_loggers,
                      "a logger's rows reach the terminal and the lineage while the step runs") {
  const Pause first;
  const Pause second;
  ws.write("BUILD.toml", step("a",
                              R"(printf 'step,loss,gone\n1,0.5,7\n2,0.2' > metrics.csv; )" + first.command() +
                                  R"(; printf '5,8\n' >> metrics.csv; echo 'f1 0.75'; )" + second.command() +
                                  R"(; printf 'step,loss\n9,0.125\n' > metrics.csv; : > $OUT)",
                              "scrape = { f1 = 'f1 (\\S+)' }"));
  ws.launch.on_terminal = true;
  Process build = ws.start({"//:a"});
  ws.launch.on_terminal = false;
  build.wait_for("loss 0.5");
  wait_for_metrics(ws, R"({"gone":7,"loss":0.5})");
  first.wait_until_reached();
  first.release();
  build.wait_for("loss 0.25");
  wait_for_metrics(ws, R"({"f1":0.75,"gone":8,"loss":0.25})");
  CHECK(metric_history(ws, "loss") == "1:0.5 2:0.25");

  CHECK(second.finish(build).status == 0);
  wait_for_metrics(ws, R"({"f1":0.75,"loss":0.125})");
  CHECK(metric_history(ws, "loss") == "9:0.125");
  CHECK(metric_history(ws, "gone") == "");
}

TEST_CASE("a run whose build is killed keeps what it had logged, without secrets") {
  TestWorkspace ws;
  const Pause pause;
  ws.launch.env["MADE_UP_TOKEN"] = "made-up-0123456789";
  ws.write("BUILD.toml",
           step("a", R"(printf "step,$MADE_UP_TOKEN\n1,0.5\n" > metrics.csv; )" + pause.command(),
                "secrets = ['MADE_UP_TOKEN']"));
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  wait_for_metrics(ws, R"({"***":0.5})");
  build.signal(SIGKILL);
  build.wait();
  CHECK(json_at(ws.run({"runs", "--json"}).out, "/runs/0/status") == "lost");
  CHECK(metric_history(ws, "***") == "1:0.5");
}

TEST_CASE("a cancelled run keeps the metrics that were scraped") {
  const TestWorkspace ws;
  const Pause pause;
  ws.write("BUILD.toml",
           step("a", "echo loss 2; echo loss 1; " + pause.command(), "scrape.loss = 'loss (.+)'"));
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  build.signal(SIGINT);
  CHECK(build.wait().status == 130);
  CHECK(json_at(ws.run({"runs", "--json"}).out, "/runs/0/metrics/loss") == "1");
  CHECK(ws.run({"history", "1"}).out.ends_with("loss,1,1\r\n"));
}

TEST_IN_EVERY_SANDBOX(usage_is_recorded, "a run's use of CPU, memory and its own GPU is recorded") {
  ws.write("nvml.cpp", R"(extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* device) { *device = index; return 0; }
int nvmlDeviceGetUtilizationRates(long device, unsigned* load) { load[0] = 10 * device; return 0; }
int nvmlDeviceGetMemoryInfo(long device, unsigned long* memory) { memory[2] = device << 30; return 0; }
})");
  ws.write("../driver/libcuda.so.1", "");
  ws.shell(shell_word(compiler_program()) + " -shared -fPIC nvml.cpp -o ../driver/libnvidia-ml.so.1");
  ws.launch.env["LD_LIBRARY_PATH"] = ws.path("../driver");
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "3";
  const Pause pause;
  ws.write("BUILD.toml", step("a", "(while :; do :; done) & " + pause.command() + "; kill $!; : > $OUT",
                              "resources.gpus = 1"));
  Process build = ws.start({"//:a"});
  pause.wait_until_reached();
  wait_for_metrics(ws, "{}");
  wait_until("a sample", [&] { return !usage_at(ws, "/cpu/0").empty(); });
  CHECK(pause.finish(build).status == 0);

  CHECK(std::stod(usage_at(ws, "/cpu/0/seconds")) >= 1);
  CHECK(std::stod(usage_at(ws, "/cpu/0/value")) > 0);
  CHECK(std::stod(usage_at(ws, "/memory/0/value")) > 100'000);
  CHECK(std::stod(usage_at(ws, "/gpu/0/value")) == 30);
  const std::string details = ws.run({"lineage", "//:a", "--full"}).out;
  CHECK_MENTIONS(details, "gpu 30% (peak 30%)");
  CHECK_MENTIONS(details, "gpu_memory 3.0 GiB (peak 3.0 GiB)");
}

}  // namespace
}  // namespace mlbuild::test
