// Which artifact serves each variant on a device. Nothing here touches CUDA, so `cubinet select`,
// the loader and the tests run the same code.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "select/catalog.hpp"

namespace cubinet {

struct Device {
  std::string name;
  int capability = 0;
  uint32_t driver = 0;
  uint32_t shared_memory = 0;  // the most that one block can opt in to
};

// The shared-memory limit of devices with this capability, for selecting without one at hand.
uint32_t shared_memory_of(int capability);

bool is_stale(const Entry& entry, const Lock& lock);
uint32_t driver_needed(const Compiled& compiled, const Target& target);
uint64_t shared_memory_needed(const Compiled& compiled);

enum class Verdict : uint8_t {
  usable,
  wrong_device,
  stale,
  debug,
  driver_too_old,
  too_big,
  damaged,  // this and the next are found only by loading
  refused,
};

struct Candidate {
  const Archive* archive = nullptr;
  const Entry* entry = nullptr;
  Target target;
  Verdict verdict = Verdict::usable;
  std::string detail;  // for `damaged` and `refused`
};

// The candidate's checked bytes. If they cannot be had, it is marked as damaged.
std::optional<std::string> read_code(Candidate& candidate);

// Every artifact of one variant, in the order they are tried.
struct Choice {
  std::vector<Candidate> candidates;

  const Variant& variant() const { return candidates.front().entry->variant; }
  // The first usable candidate, or null.
  const Candidate* best() const;
};

struct Selection {
  std::vector<Choice> choices;  // in index order
  std::vector<Unusable> damaged_pages;

  bool usable() const;
};

// Selects for the variants of one kernel.
Selection select_kernel(const Catalog& catalog, const Device& device, std::string_view kernel);

// All kernel names in the archives, sorted.
std::vector<std::string> kernel_names(const Catalog& catalog);

// The entry pages that cannot be read. Their kernels are missing from any list made from the index.
Selection index_damage(const Catalog& catalog);

// The kernels without which start-up fails.
std::vector<std::string> required_kernels(const Catalog& catalog, const Device& device);

}  // namespace cubinet
