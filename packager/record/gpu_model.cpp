#include "record/gpu_model.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "common/system/failure.hpp"
#include "common/system/files.hpp"
#include "common/system/text.hpp"
#include "load/driver.hpp"

namespace cubinet {
namespace {

std::set<std::string> models_in_kernel_module() {
  std::set<std::string> models;
  std::error_code absent;
  for (const auto& gpu : fs::directory_iterator("/proc/driver/nvidia/gpus", absent)) {
    const std::string text = try_read_file(gpu.path() / "information").value_or("");
    const std::vector<std::string> words = split(text.substr(0, text.find('\n')), " \t");
    const bool named = words.size() > 1 && words[0] == "Model:";
    models.insert(named ? fmt::format("{}", fmt::join(words.begin() + 1, words.end(), " "))
                        : "Unknown");
  }
  return models;
}

struct Gpu {
  std::string model;
  std::string capability;
};

// In a process of its own, so that this one does not hold the device while the command runs.
Gpu ask_driver() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) io_failure("ask", "the driver");
  const Descriptor input(ends[0]);
  Descriptor output(ends[1]);
  const pid_t child = fork();
  if (child < 0) io_failure("ask", "the driver");
  if (child == 0) {
    try {
      const Device device = Driver::get().describe(0);
      dprintf(output.get(), "%d.%d %s", device.capability / 10, device.capability % 10,
              device.name.c_str());
    } catch (const Error&) {
      _exit(1);
    }
    _exit(0);
  }
  output.reset();
  std::string answer(256, '\0');
  answer.resize(std::max<ssize_t>(read(input.get(), answer.data(), answer.size()), 0));
  waitpid(child, nullptr, 0);
  const std::string name = answer.substr(answer.find(' ') + 1);
  return {name.substr(0, name.find(" MIG ")), answer.substr(0, answer.find(' '))};
}

// Starting the driver takes far longer than all the rest of a replay, so it is asked only if the
// kernel module's list leaves a doubt. The capability is then not known yet.
const Gpu& first_gpu() {
  static const Gpu gpu = [] {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (visible != nullptr && (*visible == '\0' || *visible == '-')) return Gpu{};
    const std::set<std::string> models = models_in_kernel_module();
    return models.size() == 1 && !models.contains("Unknown") ? Gpu{*models.begin()} : ask_driver();
  }();
  return gpu;
}

}  // namespace

const std::string& gpu_model() { return first_gpu().model; }

std::string compute_capability(const Store& store) {
  const Gpu& gpu = first_gpu();
  if (gpu.model.empty() || !gpu.capability.empty()) return gpu.capability;
  const Digest key = Hasher().add("compute capability").add(gpu.model).finish();
  if (auto known = store.get(key)) return std::move(*known);
  const std::string capability = ask_driver().capability;
  if (!capability.empty()) store.put(key, capability);
  return capability;
}

}  // namespace cubinet
