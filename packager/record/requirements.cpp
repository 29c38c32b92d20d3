#include "record/requirements.hpp"

#include "format/wire.hpp"
#include "record/distributions.hpp"

namespace cubinet {

bool depends_on_gpu_model(const Jit& jit, const CacheEntry& entry) {
  static const std::set<std::string> compiled{"kernel", "launcher", "download", kData};
  return jit.depends_on_gpu_model || !compiled.contains(entry.kind);
}

bool is_installed(const Jit& jit, Installation& installation) {
  return jit.requirements.empty() || jit.name == kBytecodeJit ||
         !installation.folder(jit.requirements[0]).empty();
}

std::vector<Requirement> requirements_for(const Jit& jit, Binding binding,
                                          Installation& installation) {
  std::vector<Requirement> requirements;
  // What was compiled with no GPU names its target in the JIT's own key, and so fits any machine.
  if (!installation.state(kGpu).version.empty())
    requirements.push_back(installation.state(binding.to_gpu_model ? kGpu : kCapability));
  if (is_installed(jit, installation)) {
    for (const std::string& name : jit.requirements)
      requirements.push_back(installation.state(name));
  }
  if (jit.is_folder()) {
    for (const std::string& name : installation.readers_of(jit.variable))
      requirements.push_back(installation.state(name));
  }
  requirements.push_back(installation.state(kProcessor));
  if (binding.to_this_cpu) requirements.push_back(installation.state(kCpuFeatures));
  return requirements;
}

bool is_hardware(const Requirement& requirement) {
  static const std::set<std::string> names{kGpu, kCapability, kProcessor, kCpuFeatures};
  return names.contains(requirement.name);
}

std::string requirements_digest(std::vector<Requirement> requirements) {
  // A node cannot know which of these a part has, so it fetches the part and then checks them.
  std::erase_if(requirements,
                [](const Requirement& each) { return each.name.starts_with(kDistribution); });
  return to_hex(digest_of(encode(requirements))).substr(0, 16);
}

std::set<std::string> fitting_digests(Installation& installation) {
  std::set<std::string> digests;
  for (const Jit& jit : known_jits()) {
    for (const Binding binding :
         {Binding{false, false}, {false, true}, {true, false}, {true, true}}) {
      std::vector<Requirement> requirements = requirements_for(jit, binding, installation);
      digests.insert(requirements_digest(requirements));
      std::erase_if(requirements, [](const Requirement& each) {
        return each.name == kGpu || each.name == kCapability;
      });
      digests.insert(requirements_digest(requirements));
    }
  }
  return digests;
}

}  // namespace cubinet
