#include "build/pipeline/artifacts.hpp"

#include "format/wire.hpp"

namespace cubinet {
namespace {

// Change this with the Artifact record.
constexpr std::string_view kRecord = "artifact 3";

Digest key_of(const Digest& inputs, const Instance& instance) {
  Hasher hasher;
  hasher.add(kRecord).add(inputs);
  for (const EntryPoint& kernel : instance) {
    hasher.add(kernel.entry);
    for (const auto* texts :
         {&kernel.constants, &kernel.defines, &kernel.signature, &kernel.options}) {
      hasher.add(std::to_string(texts->size()));
      for (const auto& [name, text] : *texts) hasher.add(name).add(text);
    }
  }
  return hasher.finish();
}

}  // namespace

std::optional<Artifact> find_artifact(const Store& store, const Digest& inputs,
                                      const Instance& instance) {
  const auto stored = store.get(key_of(inputs, instance));
  if (!stored) return std::nullopt;
  return decode<Artifact>(*stored);
}

void add_artifact(const Store& store, const Digest& inputs, const Instance& instance,
                  const Artifact& artifact) {
  store.put(key_of(inputs, instance), encode(artifact));
}

}  // namespace cubinet
