#include "cli/report/summary.hpp"

#include <cmath>

#include "cli/report/recorded.hpp"
#include "common/archive/contents.hpp"
#include "common/archive/sizes.hpp"
#include "select/selection.hpp"

namespace cubinet {
namespace {

using Json = nlohmann::ordered_json;

struct KnownGpu {
  int capability;
  const char* example;
};
constexpr KnownGpu kGpus[] = {{75, "T4"},        {80, "A100"},  {86, "A10"},   {89, "L40"},
                              {90, "H100"},      {100, "B200"}, {103, "B300"}, {110, "Thor"},
                              {120, "RTX 5090"}, {121, "GB10"}};

// By the loader's own selection, with a driver that is new enough for anything.
Json coverage(const std::string& path) {
  Catalog catalog;
  catalog.allow_debug = true;
  catalog.open({}, {&path, 1});
  Json rows = Json::array();
  for (const std::string& kernel : kernel_names(catalog)) {
    std::vector<size_t> cubin(std::size(kGpus));
    std::vector<size_t> ptx(std::size(kGpus));
    for (size_t i = 0; i < std::size(kGpus); ++i) {
      const Device device{"", kGpus[i].capability, UINT32_MAX,
                          shared_memory_of(kGpus[i].capability)};
      for (const Choice& choice : select_kernel(catalog, device, kernel).choices) {
        if (const Candidate* best = choice.best()) ++(best->target.ptx ? ptx : cubin)[i];
      }
    }
    rows.push_back({{"kernel", kernel}, {"cubin", cubin}, {"ptx", ptx}});
  }
  return rows;
}

}  // namespace

Json summarise_archive(const std::string& path) {
  const auto archive = open_archive(path);
  const Inventory inventory(*archive);
  uint64_t unpacked = 0;
  for (uint32_t i = 0; i < archive->blob_count(); ++i) unpacked += archive->blob(i).size;
  Json kernels = Json::array();
  for (const Contributor& each : contributors(inventory)) {
    kernels.push_back({{"kernel", each.kernel.label()},
                       {"target", each.target},
                       {"variants", each.variants},
                       {"size", each.total.size},
                       {"packed", std::llround(each.total.packed)},
                       {"registers", each.registers},
                       {"spill_bytes", each.spill_bytes}});
  }
  Json gpus = Json::array();
  for (const KnownGpu& gpu : kGpus)
    gpus.push_back({{"capability", capability_text(gpu.capability)}, {"example", gpu.example}});
  Json artifacts = Json::array();
  for (size_t i = 0; i < inventory.entries.size(); ++i) {
    const Entry& entry = inventory.entries[i];
    artifacts.push_back(
        {{"kernel", entry.variant.kernel},
         {"variant", entry.variant.label() + (entry.compiled.debug ? " (debug)" : "")},
         {"target", entry.target},
         {"size", inventory.footprints[i].size},
         {"packed", std::llround(inventory.footprints[i].packed)},
         {"registers", entry.compiled.registers},
         {"spill_bytes", entry.compiled.spill_bytes},
         {"shared_memory", shared_memory_needed(entry.compiled)}});
  }
  return {{"name", archive->set().name},       {"version", archive->set().version},
          {"size", archive->file_size()},      {"unpacked", unpacked},
          {"kernels", std::move(kernels)},     {"gpus", std::move(gpus)},
          {"coverage", coverage(path)},        {"artifacts", std::move(artifacts)},
          {"parts", summarise_parts(*archive)}};
}

}  // namespace cubinet
