#include "support/stand_in/machine.hpp"

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <utility>

namespace stand_in {
namespace {

Config config_from_environment() {
  Config config;
  const char* text = std::getenv("CUBINET_STAND_IN");
  std::istringstream words(text == nullptr ? "" : text);
  for (std::string word; words >> word;) {
    std::istringstream value(word.substr(word.find('=') + 1));
    int major = 0;
    int minor = 0;
    char mark = 0;
    if (word == "stub") {
      config.stub = true;
    } else if (word == "no-device") {
      config.devices.clear();
    } else if (word.starts_with("driver=") && value >> major >> mark >> minor) {
      config.driver = 1000 * major + 10 * minor;
    } else if (word.starts_with("model=")) {
      value >> config.model;
    } else if (word.starts_with("cc=")) {
      config.devices.clear();
      for (; value >> major >> mark >> minor; value >> mark) {
        config.devices.push_back({10 * major + minor});
      }
    } else {
      std::cerr << "CUBINET_STAND_IN has '" << word
                << "'; it takes cc=9.0,10.0 driver=12.8 stub no-device\n";
      std::abort();
    }
  }
  return config;
}

}  // namespace

// Never destroyed, as programs may close their sets from static destructors.
Machine& Machine::get() {
  static Machine* const machine = [] {
    auto* made = new Machine;
    made->reset(config_from_environment());
    return made;
  }();
  return *machine;
}

void Machine::reset(const Config& fresh) {
  const std::lock_guard lock(mutex);
  config = fresh;
  while (primary_contexts.size() < config.devices.size()) {
    primary_contexts.push_back({static_cast<int>(primary_contexts.size())});
  }
  contexts().clear();
  libraries.clear();
  launches.clear();
  failures.clear();
  tally = {};
}

std::vector<Launch> Machine::take_launches() {
  const std::lock_guard lock(mutex);
  return std::exchange(launches, {});
}

Counts Machine::counts() {
  const std::lock_guard lock(mutex);
  tally.libraries = static_cast<int>(libraries.size());
  return tally;
}

void Machine::fail_next(const std::string& function, int result) {
  const std::lock_guard lock(mutex);
  failures[function] = result;
}

int Machine::shared_memory(int device) const {
  const Device& described = config.devices[device];
  if (described.shared_memory != 0) return described.shared_memory;
  switch (described.capability) {
    case 75: return 64 << 10;
    case 80:
    case 87: return 163 << 10;
    case 86:
    case 89:
    case 120:
    case 121: return 99 << 10;
    default: return 227 << 10;
  }
}

std::vector<CUcontext>& contexts() {
  thread_local std::vector<CUcontext> stack;
  return stack;
}

CUresult admit(Machine& machine, const std::string& function) {
  if (machine.config.stub) return CUDA_ERROR_STUB_LIBRARY;
  if (auto failure = machine.failures.extract(function)) {
    return static_cast<CUresult>(failure.mapped());
  }
  if (function == "cuGetErrorName" || function == "cuDriverGetVersion") return CUDA_SUCCESS;
  const bool ready = machine.owner == getpid() || (machine.owner == 0 && function == "cuInit");
  return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

}  // namespace stand_in

extern "C" stand_in::Control* stand_in_control() { return &stand_in::Machine::get(); }
