#pragma once

#include <string>

#include "base/text.h"
#include "os/process/variables.h"

// This machine's GPUs. In each function, `root` goes in front of the system's paths.
namespace mlbuild {

struct Gpus {
  Strings names;        ///< As CUDA_VISIBLE_DEVICES takes them. A MIG slice counts as a GPU.
  std::string trouble;  ///< Why there are none, if the machine has a GPU's device file all the same.
};

/// The GPUs to hand out. The caller's own CUDA_VISIBLE_DEVICES wins.
Gpus find_gpus(const Variables& variables, const std::string& root = {});

/// For each name, what is the same however a build calls that GPU: its UUID if nvidia-smi tells it, and else
/// the name. An index may mean another GPU in another Slurm allocation or container.
Strings gpu_identities(const Strings& names, const Variables& variables, const std::string& root = {});

/// The files and folders in /dev that a step with a GPU gets. Some may not exist.
Strings gpu_devices();

/// The driver loads nvidia_uvm and makes its device files at their first use, through a setuid program, which
/// cannot work in a sandbox. This does it beforehand. Returns what is still missing, in words, if anything.
std::string make_gpu_devices(const Variables& variables, const std::string& root = {});

}  // namespace mlbuild
