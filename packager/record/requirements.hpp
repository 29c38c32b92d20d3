// What a part that is recorded on this machine requires of the machines that replay it.
#pragma once

#include <set>

#include "record/jit.hpp"

namespace cubinet {

// The hardware that some entries are bound to. A JIT has a part for each that occurs.
struct Binding {
  bool to_gpu_model = false;  // otherwise any GPU of the same compute capability will do
  bool to_this_cpu = false;
};

// Whether an entry can differ between GPUs of one compute capability.
bool depends_on_gpu_model(const Jit& jit, const CacheEntry& entry);
// Whether the command's Python has the JIT's own package. If not, no package is required.
bool is_installed(const Jit& jit, Installation& installation);
std::vector<Requirement> requirements_for(const Jit& jit, Binding binding,
                                          Installation& installation);

// Whether a requirement is of the GPU or the processor.
bool is_hardware(const Requirement& requirement);

// Stands for a list of requirements, in the name of a store's folder.
std::string requirements_digest(std::vector<Requirement> requirements);
// Those of all parts that a machine like this one could have recorded, with or without its GPU.
std::set<std::string> fitting_digests(Installation& installation);

}  // namespace cubinet
