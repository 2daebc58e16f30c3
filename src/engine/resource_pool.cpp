#include "engine/resource_pool.h"

#include "executors/remote.h"
#include "os/machine.h"

namespace mlbuild {

ResourcePool::ResourcePool(int cpus, const Lazy<Strings>& gpus, bool has_executors)
    : cpus_(cpus), memory_(memory_size), gpus_(gpus), has_executors_(has_executors) {}

uint64_t ResourcePool::memory_for(const Action& action) const {
  const uint64_t wanted = action.target->resources.memory;
  return wanted == 0 ? 0 : std::min(wanted, memory_.get());
}

bool ResourcePool::fits(const Action& action) const {
  if (action.executor != nullptr) {
    return used_slots_.count(action.executor) < action.executor->cluster().slots();
  }
  const uint64_t memory = memory_for(action);
  return used_cpus_ + std::min(action.cpus, cpus_) <= cpus_ &&
         (memory == 0 || used_memory_ + memory <= memory_.get()) &&
         (action.gpus == 0 || used_gpus_.size() + action.gpus <= gpus_->size());
}

Grant ResourcePool::take(const Action& action) {
  if (action.executor != nullptr) {
    used_slots_.insert(action.executor);
    return {.executor = action.executor};
  }
  Grant grant{std::min(action.cpus, cpus_), memory_for(action), {}};
  used_cpus_ += grant.cpus;
  used_memory_ += grant.memory;
  for (size_t i = 0; std::ssize(grant.gpus) < action.gpus; ++i) {
    if (const std::string& gpu = gpus_->at(i); !contains(used_gpus_, gpu)) {
      grant.gpus.push_back(gpu);
      used_gpus_.push_back(gpu);
    }
  }
  return grant;
}

void ResourcePool::give_back(const Grant& grant) {
  used_slots_.extract(grant.executor);
  used_cpus_ -= grant.cpus;
  used_memory_ -= grant.memory;
  std::erase_if(used_gpus_, [&](const std::string& gpu) { return contains(grant.gpus, gpu); });
}

}  // namespace mlbuild
