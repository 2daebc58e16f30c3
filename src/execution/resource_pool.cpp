#include "execution/resource_pool.h"

#include "os/machine.h"

namespace mlbuild {

ResourcePool::ResourcePool(int cpus, const Lazy<Strings>& gpus)
    : cpus_(cpus), memory_(memory_size), gpus_(&gpus) {}

ResourcePool::ResourcePool(int slots) : cpus_(slots), memory_(memory_size) {}

Grant ResourcePool::needs_of(const Action& action) const {
  if (gpus_ == nullptr) {
    return {.cpus = 1};
  }
  return {std::min(action.reserved_cpus() * action.nodes, cpus_),
          action.memory == 0 ? 0 : std::min(action.memory * action.nodes, memory_.get()),
          Strings(static_cast<size_t>(action.gpus) * action.nodes),
          action.has_auto_cpus() ? std::min(action.nodes, cpus_) : 0};
}

bool ResourcePool::fits(const Action& action) const {
  const Grant needs = needs_of(action);
  return used_.cpus + needs.cpus <= cpus_ &&
         (needs.memory == 0 || used_.memory + needs.memory <= memory_.get()) &&
         (needs.gpus.empty() || used_.gpus.size() + needs.gpus.size() <= gpus_->get().size());
}

Grant ResourcePool::take(const Action& action) {
  Grant grant = needs_of(action);
  used_.cpus += grant.cpus;
  used_.auto_cpus += grant.auto_cpus;
  used_.memory += grant.memory;
  for (std::string& gpu : grant.gpus) {
    gpu = *std::ranges::find_if(gpus_->get(),
                                [&](const std::string& name) { return !contains(used_.gpus, name); });
    used_.gpus.push_back(gpu);
  }
  return grant;
}

void ResourcePool::give_back(const Grant& grant) {
  used_.cpus -= grant.cpus;
  used_.auto_cpus -= grant.auto_cpus;
  used_.memory -= grant.memory;
  std::erase_if(used_.gpus, [&](const std::string& gpu) { return contains(grant.gpus, gpu); });
}

CpuShare ResourcePool::cpu_share() const {
  if (gpus_ == nullptr) {
    return {.steps = used_.cpus};
  }
  return {.threads = 1 + (cpus_ - used_.cpus) / std::max(used_.auto_cpus, 1)};
}

}  // namespace mlbuild
