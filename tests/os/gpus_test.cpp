#include "os/gpu/gpus.h"

#include "os/fs/files.h"
#include "os/gpu/gpu_driver.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

constexpr const char* kSystem = "usr/lib/x86_64-linux-gnu";
constexpr const char* kGke = "usr/local/nvidia/lib64";

/// A folder that stands for the whole of a machine's files.
struct PretendedMachine : TemporaryFolder {
  mlbuild::Variables::Map variables;

  void add_driver(const std::string& folder) const {
    write(folder + "/libcuda.so.1", "\177ELF\2");
    write(folder + "/libnvidia-ml.so.1", "");
  }
  void add_program(const std::string& name, const std::string& script) const {
    write(name, "#!/bin/sh\n" + script + "\n", 0755);
  }
  void list(const std::string& listing) const {
    add_program("usr/bin/nvidia-smi", "cat <<END\n" + listing + "END");
  }

  GpuDriver driver() const { return GpuDriver::find(mlbuild::Variables(variables), path()); }
  Gpus gpus() const { return find_gpus(mlbuild::Variables(variables), path()); }
  std::string make_devices() const { return make_gpu_devices(mlbuild::Variables(variables), path()); }
};

TEST_CASE("whole GPUs go by their index, and the caller's choice wins") {
  PretendedMachine machine;
  CHECK(machine.gpus().names.empty());
  for (const char* device : {"dev/nvidia3", "dev/nvidiactl", "dev/nvidia-uvm"}) {
    machine.write(device, "");
  }
  CHECK(machine.gpus().names == Strings{"0"});
  machine.list("GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-a)\nGPU 1: NVIDIA H100 80GB HBM3 (UUID: GPU-b)\n");
  CHECK(machine.gpus().names == Strings{"0", "1"});
  machine.variables["CUDA_VISIBLE_DEVICES"] = "1, MIG-c,1,-1,0";
  CHECK(machine.gpus().names == Strings{"1", "MIG-c"});
}

TEST_CASE("each MIG slice is a GPU, in place of the one that it is cut from") {
  const PretendedMachine machine;
  machine.list(
      "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-a)\n"
      "GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-b)\n"
      "  MIG 3g.20gb     Device  0: (UUID: MIG-c)\n"
      "  MIG 1g.5gb      Device  1: (UUID: MIG-d)\n"
      "GPU 2: NVIDIA A100-SXM4-40GB (UUID: GPU-e)\n"
      "  MIG 7g.40gb     Device  0: (UUID: MIG-GPU-e/0/0)\n"
      "GPU 3: NVIDIA A100-SXM4-40GB (UUID: GPU-f)\n");
  CHECK(machine.gpus().names == Strings{"GPU-a", "MIG-c", "MIG-d", "MIG-GPU-e/0/0", "GPU-f"});
}

TEST_CASE("an nvidia-smi that fails is trouble only on a machine with a GPU") {
  const PretendedMachine machine;
  machine.add_program("usr/bin/nvidia-smi", "echo 'Driver/library version mismatch'; exit 18");
  CHECK(machine.gpus().trouble.empty());
  machine.write("dev/nvidia0", "");
  CHECK(machine.gpus().names.empty());
  CHECK_MENTIONS(machine.gpus().trouble, "version mismatch");
}

TEST_CASE("GKE's driver is found, and its nvidia-smi is told where that is") {
  const PretendedMachine machine;
  machine.add_driver(kGke);
  machine.add_program("usr/local/nvidia/bin/nvidia-smi",
                      "test -e $LD_LIBRARY_PATH/libnvidia-ml.so.1 && echo 'GPU 0: NVIDIA L4 (UUID: GPU-a)'");
  CHECK(machine.gpus().names == Strings{"0"});
  CHECK(machine.driver().folders == Strings{machine.path(kGke)});
  CHECK(machine.driver().files.at("nvidia-smi") == machine.path("usr/local/nvidia/bin/nvidia-smi"));
  CHECK(!machine.driver().loader_finds_it);

  machine.write("etc/ld.so.cache",
                std::string("glibc-ld.so.cache1.1") + '\0' + "/" + kGke + "/libcuda.so.1" + '\0');
  CHECK(machine.driver().loader_finds_it);
}

TEST_CASE("WSL's driver comes before a Linux one, and needs no device made") {
  const PretendedMachine machine;
  machine.add_driver(kSystem);
  CHECK(machine.driver().loader_finds_it);
  CHECK(machine.driver().wsl_folder.empty());

  machine.add_driver("usr/lib/wsl/lib");
  machine.write("usr/lib/wsl/lib/libdxcore.so", "");
  CHECK(machine.driver().files.at("libcuda.so.1") == machine.path("usr/lib/wsl/lib/libcuda.so.1"));
  CHECK(machine.driver().files.contains("libdxcore.so"));
  CHECK(machine.driver().wsl_folder == machine.path("usr/lib/wsl"));

  machine.write("dev/dxg", "");
  machine.add_program("usr/bin/nvidia-modprobe", ": > " + machine.path("ran"));
  CHECK(machine.make_devices().empty());
  CHECK(!status_of(machine.path("ran")).exists());
}

TEST_CASE("LD_LIBRARY_PATH chooses the driver, but not a stub or a 32-bit one") {
  PretendedMachine machine;
  machine.add_driver(kSystem);
  machine.add_driver("cuda/stubs");
  machine.write("lib32/libcuda.so.1", "\177ELF\1");
  machine.write("compat/libcuda.so.1", "\177ELF\2");
  machine.write("compat/libcudart.so.13", "");
  machine.variables["LD_LIBRARY_PATH"] =
      join({machine.path("cuda/stubs/"), machine.path("lib32"), machine.path("compat")}, ":");
  const std::map<std::string, std::string> files{
      {"libcuda.so.1", machine.path("compat/libcuda.so.1")},
      {"libnvidia-ml.so.1", machine.path(kSystem) + "/libnvidia-ml.so.1"}};
  CHECK(machine.driver().files == files);
  CHECK(!machine.driver().loader_finds_it);
}

TEST_CASE("nvidia_uvm is loaded if its device is missing, and what cannot be made is named") {
  const PretendedMachine machine;
  make_folders(machine.path("dev"));
  machine.add_program("usr/bin/nvidia-smi", "cd " + machine.path("dev") + "; touch nvidiactl nvidia0");
  CHECK_MENTIONS(machine.make_devices(), "CUDA needs /dev/nvidia-uvm");

  machine.add_program("usr/bin/nvidia-modprobe", "echo $* >> " + machine.path("dev/nvidia-uvm"));
  CHECK(machine.make_devices().empty());
  CHECK(machine.make_devices().empty());
  CHECK(read_file(machine.path("dev/nvidia-uvm")) == "-u -c=0\n");
}

}  // namespace
}  // namespace mlbuild::test
