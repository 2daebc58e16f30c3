#include "e2e/every_sandbox.h"
#include "os/fs/files.h"
#include "support/locations.h"

// The GPUs here are pretended. tests/gpu/run is for real ones.
namespace mlbuild::test {
namespace {

TEST_IN_EVERY_SANDBOX(driver_on_library_path,
                      "a step with a GPU gets only the driver from LD_LIBRARY_PATH, as a host input") {
  ws.write("../driver/libcuda.so.580", "580\n");
  ws.write("../driver/libcudnn.so.9", "");
  ws.shell("ln -s libcuda.so.580 ../driver/libcuda.so.1");
  ws.launch.env["LD_LIBRARY_PATH"] = ws.path("../driver");
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0";
  const std::string command =
      "last=${LD_LIBRARY_PATH#*:}; test ! -e $last/libcudnn.so.9; "
      "{ echo ${LD_LIBRARY_PATH%:*}; cat $last/libcuda.so.1; } > $OUT";
  ws.write("BUILD.toml", step("a", command, "resources.gpus = 1\nenv.LD_LIBRARY_PATH = '/own'") +
                             step("plain", "echo ${LD_LIBRARY_PATH-none} > $OUT"));
  CHECK(ws.build()["//:a"].warnings == "");
  CHECK(ws.output("a/out") == "/own\n580\n");
  CHECK(ws.output("plain/out") == "none\n");
  CHECK(ws.ran() == "");
  CHECK(json_at(ws.run({"doctor", "--json"}).out, "/gpu_driver") == ws.path("../driver"));

  ws.write("../driver/libcuda.so.590", "590\n");
  ws.shell("cd ../driver; ln -sf libcuda.so.590 libcuda.so.1; rm libcuda.so.580");
  CHECK(ws.ran() == "a");
  CHECK(ws.output("a/out") == "/own\n590\n");
}

TEST_IN_EVERY_SANDBOX(driver_is_loaded,
                      "the loader finds the driver, even through a link out of its folder") {
  ws.write("cuda.cpp", "int version() { return 13; }");
  ws.write("main.cpp", "int version(); int main() { return version() - 13; }");
  const std::string compiler = shell_word(compiler_program());
  ws.shell("mkdir ../driver ../real; " + compiler +
           " -shared -fPIC -Wl,-soname,libcuda.so.1 cuda.cpp -o ../real/libcuda.so.1; " + compiler +
           " main.cpp ../real/libcuda.so.1 -o main; ln -s ../real/libcuda.so.1 ../driver");
  ws.launch.env["LD_LIBRARY_PATH"] = ws.path("../driver");
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0";
  ws.write("BUILD.toml", step("a", "./main > $OUT", "srcs = ['main']\nresources.gpus = 1"));
  CHECK(ws.ran() == "a");
  CHECK_MENTIONS(ws.build({"--set", "//:a.resources.gpus=0"}, 1).err, "libcuda.so.1");
}

TEST_CASE("steps get MIG slices by their UUIDs, after nvidia_uvm is loaded outside the sandbox") {
  TestWorkspace ws;
  ws.write("../bin/nvidia-smi",
           "#!/bin/sh\necho 'GPU 0: NVIDIA A100 (UUID: GPU-a)'\n"
           "for n in 0 1; do echo \"  MIG 3g.20gb     Device  $n: (UUID: MIG-$n)\"; done\n",
           0755);
  ws.write("../bin/nvidia-modprobe", "#!/bin/sh\n: > " + ws.path("../bin/loaded") + "\n", 0755);
  ws.put_first_on_path("../bin");
  ws.launch.env.erase("CUDA_VISIBLE_DEVICES");
  ws.write("BUILD.toml", step("plain", ": > $OUT") +
                             step("a", "{ echo $CUDA_VISIBLE_DEVICES; ls " + ws.path("../bin") + "; } > $OUT",
                                  "resources.gpus = 2"));
  ws.build({"//:plain"});
  CHECK(!ws.exists("../bin/loaded"));
  ws.build({"//:a"});
  CHECK(ws.output("a/out").starts_with("MIG-0,MIG-1\n"));
  const bool is_needed = !status_of("/dev/nvidia-uvm").exists() && !status_of("/dev/dxg").exists();
  CHECK(contains(ws.output("a/out"), "loaded") == is_needed);
}

TEST_CASE("CUDA's commonest complaints get a hint") {
  TestWorkspace ws;
  ws.launch.env["CUDA_VISIBLE_DEVICES"] = "0";
  const auto hints_after = [&](const std::string& complaint, const std::string& more) {
    ws.write("BUILD.toml", step("a", "echo '" + complaint + "'; false", more));
    return ws.build({}, 1)["//:a"].hints;
  };
  const std::string one = "resources.gpus = 1";
  CHECK_MENTIONS(hints_after("No CUDA GPUs are available", ""), "resources = { gpus = 1 }");
  CHECK(hints_after("No CUDA GPUs are available", one) == "");
  CHECK_MENTIONS(hints_after("no kernel image is available for execution", one), "pytorch-cuda12");
  CHECK_MENTIONS(hints_after("The NVIDIA driver on your system is too old", one), "needs driver 580");
}

}  // namespace
}  // namespace mlbuild::test
