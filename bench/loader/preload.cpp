#include <fmt/format.h>

#include <cubinet.hpp>

#include "bench.hpp"
#include "load/gpu.hpp"
#include "load/stopwatch.hpp"

namespace cubinet::bench {
namespace {

constexpr int kRounds = 21;

struct Module {
  std::string symbol;
  std::string code;
};

// What the loader will choose on this device.
std::vector<Module> chosen_modules(const Subject& subject, const Device& device) {
  Catalog catalog;
  if (!subject.lock.empty()) catalog.lock = Lock::parse(subject.lock);
  catalog.open({}, {&subject.path, 1});
  std::vector<Module> modules;
  for (const std::string& kernel : kernel_names(catalog)) {
    for (const Choice& choice : select_kernel(catalog, device, kernel).choices) {
      if (const Candidate* best = choice.best()) {
        modules.push_back({best->entry->compiled.symbol, best->archive->read(best->entry->blob)});
      }
    }
  }
  return modules;
}

// The least that gives a CUfunction for each. Unloading is not timed, here or for the loader.
double load_directly(const Driver& driver, const std::vector<Module>& modules) {
  std::vector<void*> libraries(modules.size());
  Stopwatch watch;
  for (size_t i = 0; i < modules.size(); ++i) {
    void* kernel = nullptr;
    void* function = nullptr;
    driver.check(driver.library_load(&libraries[i], modules[i].code.c_str(), nullptr, nullptr, 0,
                                     nullptr, nullptr, 0),
                 "loading");
    driver.check(driver.library_get_kernel(&kernel, libraries[i], modules[i].symbol.c_str()),
                 "loading");
    driver.check(driver.kernel_get_function(&function, kernel), "loading");
  }
  const double seconds = watch.lap();
  for (void* library : libraries) driver.library_unload(library);
  return seconds;
}

}  // namespace

void time_preload(const Subject& subject) {
  Gpu gpu(0);
  const Gpu::Scope context(gpu);
  const std::vector<Module> modules = chosen_modules(subject, gpu.device);
  // Whichever side went first would pay for the driver's own warm-up.
  load_directly(gpu.driver, modules);

  std::vector<double> direct;
  std::vector<double> whole;
  std::vector<double> reading;
  std::vector<double> in_driver;
  cubinet_profile profile{};
  for (int round = 0; round < kRounds; ++round) {
    direct.push_back(load_directly(gpu.driver, modules));
    Stopwatch watch;
    const Set set(subject.path, subject.lock.empty() ? nullptr : subject.lock.c_str());
    set.preload(0);
    whole.push_back(watch.lap());
    profile = set.profile(0);
    reading.push_back(profile.read_seconds);
    in_driver.push_back(profile.driver_seconds);
  }
  if (profile.cubins + profile.ptx != modules.size()) {
    throw Error(CUBINET_FAILED, "the two sides loaded different artifacts; unset CUBINET_PATH");
  }

  size_t bytes = 0;
  for (const Module& module : modules) bytes += module.code.size();
  fmt::print("\npreload on {}: {} cubins and {} PTX, {} KiB; medians of {} rounds\n",
             gpu.device.name, profile.cubins, profile.ptx, bytes >> 10, kRounds);
  fmt::print("straight to the driver {:9.3f} ms\n", median_ms(direct));
  fmt::print("open and preload       {:9.3f} ms ({:.3f} reading, {:.3f} in the driver)\n",
             median_ms(whole), median_ms(reading), median_ms(in_driver));
  fmt::print("ratio                  {:9.2f}\n", median_ms(whole) / median_ms(direct));
}

}  // namespace cubinet::bench
