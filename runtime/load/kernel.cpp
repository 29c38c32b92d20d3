#include "load/kernel.hpp"

#include <algorithm>
#include <cstring>

#include "format/text.hpp"
#include "load/stopwatch.hpp"
#include "load/symbols.hpp"
#include "load/usage_log.hpp"

using namespace cubinet;

namespace {

constexpr uint64_t kPortableClusterSize = 8;
constexpr uint32_t kMaxClusterExtent = 65535;  // keeps the product of three within 64 bits

// Whether the driver objects to the artifact itself. Other failures, such as running out of memory,
// say nothing about it, and a later call may succeed.
bool blames_artifact(int result) {
  constexpr int kInvalidValue = 1;
  constexpr int kInvalidImage = 200;
  constexpr int kNoBinary = 209;
  constexpr int kInvalidPtx = 218;
  constexpr int kNoJitCompiler = 221;
  constexpr int kPtxTooNew = 222;
  constexpr int kJitDisabled = 223;
  constexpr int kInvalidSource = 300;
  constexpr int kUnresolvedSymbol = 302;
  constexpr int kNotFound = 500;
  constexpr int kNotSupported = 801;
  constexpr int kBlaming[] = {kInvalidValue,     kInvalidImage, kNoBinary,    kInvalidPtx,
                              kNoJitCompiler,    kPtxTooNew,    kJitDisabled, kInvalidSource,
                              kUnresolvedSymbol, kNotFound,     kNotSupported};
  return std::ranges::find(kBlaming, result) != std::end(kBlaming);
}

template <typename Sizes>
std::string size_list(const Sizes& sizes) {
  std::string text;
  for (const auto size : sizes) text += concat(text.empty() ? "" : ", ", size);
  return concat(sizes.size(), " arguments of (", text, ") bytes");
}

// The candidate's code, if the driver can take it where it lies. PTX would need a terminator.
const char* cubin_in(const UnpackedBlock& block, const Candidate& candidate) {
  if (block.archive != candidate.archive || candidate.target.ptx) return nullptr;
  try {
    const Blob& blob = block.archive->blob(candidate.entry->blob);
    const std::string& content = *block.content;
    const bool inside = blob.block == block.index && blob.offset < content.size() &&
                        blob.size <= content.size() - blob.offset;
    return inside && blob.offset % alignof(uint64_t) == 0 ? &content[blob.offset] : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

uint32_t or_one(uint32_t extent) { return std::max(extent, 1U); }

}  // namespace

cubinet_kernel::cubinet_kernel(Choice choice, const Catalog& catalog, Gpu& gpu,
                               SharedLibraries& libraries, Warnings& warnings)
    : catalog_(catalog),
      gpu_(gpu),
      libraries_(libraries),
      warnings_(warnings),
      choice_(std::move(choice)),
      current_(choice_.best()) {
  for (const Param& param : choice_.variant().params) {
    params_.push_back({param.name.c_str(), param.value.c_str()});
  }
}

Choice cubinet_kernel::choice() const {
  const std::lock_guard lock(mutex_);
  return choice_;
}

cubinet_kernel_info cubinet_kernel::info() const {
  const std::lock_guard lock(mutex_);
  const Entry& entry = *current().entry;
  const Compiled& compiled = entry.compiled;
  std::vector<const char*>& types = argument_types_[&entry];
  if (types.empty() && compiled.argument_types.size() == compiled.argument_sizes.size()) {
    for (const std::string& type : compiled.argument_types) types.push_back(type.c_str());
  }
  const bool has_flags = compiled.argument_flags.size() == compiled.argument_sizes.size();
  return {.size = sizeof(cubinet_kernel_info),
          .name = entry.variant.kernel.c_str(),
          .implementation = entry.variant.implementation.c_str(),
          .params = params_.data(),
          .param_count = params_.size(),
          .target = entry.target.c_str(),
          .symbol = entry.compiled.symbol.c_str(),
          .archive = current().archive->label().c_str(),
          .argument_sizes = entry.compiled.argument_sizes.data(),
          .argument_count = entry.compiled.argument_sizes.size(),
          .registers = entry.compiled.registers,
          .loaded = kernel_ != nullptr ? 1 : 0,
          .read_seconds = read_seconds_,
          .driver_seconds = driver_seconds_,
          .argument_types = types.empty() ? nullptr : types.data(),
          .argument_flags = has_flags ? compiled.argument_flags.data() : nullptr};
}

void cubinet_kernel::count_reading(double seconds) {
  const std::lock_guard lock(mutex_);
  read_seconds_ += seconds;
}

void cubinet_kernel::attempt(Candidate& candidate, const UnpackedBlock& ready) {
  Stopwatch watch;
  const Driver& driver = gpu_.driver;
  const std::shared_ptr<LoadedLibrary> library = libraries_.library_for(candidate, driver);
  const std::lock_guard loading(library->mutex);
  const char* code = library->handle == nullptr ? cubin_in(ready, candidate) : nullptr;
  std::optional<std::string> copy;
  if (library->handle == nullptr && code == nullptr) {
    copy = read_code(candidate);
    if (!copy) return;
    code = without_mark(*copy).data();
    read_seconds_ += watch.lap();
  }

  const Compiled& compiled = candidate.entry->compiled;
  const Gpu::Scope scope(gpu_);
  watch.lap();
  // cuLibraryLoadData accepts nearly anything: the code is loaded only once it has a function.
  void* kernel = nullptr;
  void* function = nullptr;
  int result = 0;
  if (code != nullptr) {
    result = driver.library_load(&library->handle, code, nullptr, nullptr, 0, nullptr, nullptr, 0);
  }
  if (result == 0)
    result = driver.library_get_kernel(&kernel, library->handle, compiled.symbol.c_str());
  if (result == 0) result = driver.kernel_get_function(&function, kernel);
  driver_seconds_ += watch.lap();
  if (result != 0) {
    if (!blames_artifact(result)) {
      driver.check(result, concat("loading ", choice_.variant().label()).c_str());
    }
    candidate.verdict = Verdict::refused;
    candidate.detail = driver.error_text(result);
    return;
  }
  library_ = library;
  default_threads_ = std::clamp<int64_t>(compiled.constant("threads").value_or(0), 0, UINT32_MAX);
  always_dependent_ = compiled.constant("launch_pdl").value_or(0) != 0;
  cooperative_ = compiled.is_cooperative();
  default_shared_memory_ =
      static_cast<uint32_t>(shared_memory_needed(compiled) - compiled.static_shared);
  kernel_ = kernel;
}

bool cubinet_kernel::try_load(const UnpackedBlock& ready) {
  if (kernel_ != nullptr) return true;
  const std::lock_guard lock(mutex_);
  bool passed_damage = false;
  for (Candidate& candidate : choice_.candidates) {
    if (kernel_ != nullptr) break;
    if (candidate.verdict == Verdict::usable) {
      if (passed_damage) warnings_.give(fallback_warnings({{choice_}, {}}, catalog_, gpu_.device));
      if (candidate.target.ptx) warnings_.give({ptx_warning(candidate, gpu_.device)});
      current_ = &candidate;
      attempt(candidate, ready);
    }
    passed_damage |= candidate.verdict == Verdict::damaged;
  }
  return kernel_ != nullptr;
}

void cubinet_kernel::load() {
  if (try_load()) return;
  const Selection tried{{choice()}, {}};
  fail(CUBINET_NO_KERNEL,
       explain_failure(tried.choices[0].variant().label(), tried, catalog_, gpu_.device));
}

void cubinet_kernel::load_unless(
    const std::function<bool(const Compiled&, const Compiled&)>& agree) {
  if (loaded()) return;
  std::unique_lock lock(mutex_);
  const bool all_agree = std::ranges::all_of(choice_.candidates, [&](const Candidate& each) {
    return each.verdict != Verdict::usable ||
           agree(each.entry->compiled, current().entry->compiled);
  });
  lock.unlock();
  if (!all_agree) try_load();
}

void cubinet_kernel::use() {
  if (used_) return;
  record_usage(usage::kUsed, catalog_.name, current().entry->variant, warnings_);
  load();
  used_ = true;
}

void* cubinet_kernel::function() {
  use();
  const Gpu::Scope scope(gpu_);
  allow(default_shared_memory_, 1);
  void* function = nullptr;
  gpu_.driver.check(gpu_.driver.kernel_get_function(&function, kernel_), "getting the function");
  return function;
}

std::string cubinet_kernel::variable_symbol(const char* name) {
  const auto is_variable = [&](const std::string& symbol) {
    void* address = nullptr;
    size_t size = 0;
    return gpu_.driver.library_get_global(&address, &size, library_->handle, symbol.c_str()) == 0;
  };
  const std::lock_guard lock(mutex_);
  if (const auto known = variable_symbols_.find(name); known != variable_symbols_.end())
    return known->second;
  if (is_variable(name)) return name;
  const Candidate& loaded = current();
  std::set<std::string> symbols = symbols_named(name, loaded.archive->read(loaded.entry->blob));
  std::erase_if(symbols, std::not_fn(is_variable));
  if (symbols.size() > 1) {
    fail(CUBINET_INVALID_ARGUMENT, loaded.entry->variant.label(), " has several globals '", name,
         "'. Give a mangled name, such as ", *symbols.begin(), " or ", *symbols.rbegin(), '.');
  }
  return symbols.empty() ? name : variable_symbols_[name] = *symbols.begin();
}

std::pair<void*, size_t> cubinet_kernel::global(const char* name) {
  use();
  const Gpu::Scope scope(gpu_);
  std::pair<void*, size_t> found;
  if (const int result = gpu_.driver.library_get_global(
          &found.first, &found.second, library_->handle, variable_symbol(name).c_str())) {
    fail(CUBINET_INVALID_ARGUMENT, current().entry->variant.label(), " has no global '", name,
         "': ", gpu_.driver.error_text(result),
         ". Name a variable that this kernel uses, with its namespaces.");
  }
  return found;
}

void cubinet_kernel::check_arguments(const void* const* arguments,
                                     std::span<const size_t> sizes) const {
  const Entry& entry = *current().entry;
  if (!std::ranges::equal(sizes, entry.compiled.argument_sizes)) {
    fail(CUBINET_INVALID_ARGUMENT, entry.variant.label(), " takes ",
         size_list(entry.compiled.argument_sizes), ", but the launch gives ", size_list(sizes),
         ". Fix the call, or use the archive that this program was built with.");
  }
  const std::vector<uint32_t>& multiples = entry.compiled.argument_multiples;
  for (size_t i = 0; i < std::min(multiples.size(), sizes.size()); ++i) {
    uint32_t low = 0;
    std::memcpy(&low, arguments[i], std::min(sizes[i], sizeof low));
    if ((low & (multiples[i] - 1)) == 0) continue;
    fail(CUBINET_INVALID_ARGUMENT, entry.variant.label(), " was compiled for an argument ", i + 1,
         " that is a multiple of ", multiples[i],
         ", and the launch gives one that is not. Align it, or use a variant without that hint.");
  }
}

void cubinet_kernel::allow(uint32_t shared_memory, uint64_t cluster_size) {
  const bool large = cluster_size > kPortableClusterSize;
  if (shared_memory <= allowed_shared_memory_ && (!large || large_clusters_)) return;
  const std::lock_guard lock(mutex_);
  const Driver& driver = gpu_.driver;
  if (shared_memory > allowed_shared_memory_) {
    const uint32_t room = gpu_.device.shared_memory - current().entry->compiled.static_shared;
    if (shared_memory > room) {
      fail(CUBINET_INVALID_ARGUMENT, "the launch asks for ", shared_memory,
           " bytes of shared memory; the device leaves this kernel ", room);
    }
    driver.check(
        driver.kernel_set_attribute(KernelAttribute::max_dynamic_shared_memory,
                                    static_cast<int>(shared_memory), kernel_, gpu_.handle()),
        "raising the shared-memory limit");
    allowed_shared_memory_ = shared_memory;
  }
  if (large) {
    driver.check(driver.kernel_set_attribute(KernelAttribute::non_portable_cluster_size, 1, kernel_,
                                             gpu_.handle()),
                 "allowing clusters of more than 8 blocks");
    large_clusters_ = true;
  }
}

bool cubinet_kernel::can_be_dependent(void* stream) const {
  // Code for an older target cannot wait for its predecessor, even where the device could.
  if (current().target.capability < 90) return false;
  // Graphs have had an edge for such a dependency since CUDA 12.3. An ordinary launch is as right.
  constexpr uint32_t kProgrammaticEdges = 12030;
  return gpu_.device.driver >= kProgrammaticEdges || !gpu_.driver.may_be_capturing(stream);
}

void cubinet_kernel::launch(const cubinet_launch_config& config, const void* const* arguments,
                            std::span<const size_t> sizes) {
  use();
  check_arguments(arguments, sizes);
  const uint32_t threads = config.block[0] != 0 ? config.block[0] : default_threads_;
  if (config.grid[0] == 0 || threads == 0) {
    fail(CUBINET_INVALID_ARGUMENT, "the launch's grid[0] and block[0] must be at least 1");
  }
  LaunchAttribute attributes[3];
  LaunchConfig launch{{config.grid[0], or_one(config.grid[1]), or_one(config.grid[2])},
                      {threads, or_one(config.block[1]), or_one(config.block[2])},
                      config.shared_memory != 0 ? config.shared_memory : default_shared_memory_,
                      config.stream,
                      attributes,
                      0};
  const LaunchAttribute cluster{
      LaunchAttribute::cluster_dimension,
      {or_one(config.cluster[0]), or_one(config.cluster[1]), or_one(config.cluster[2])}};
  if (std::ranges::max(config.cluster) > kMaxClusterExtent) {
    fail(CUBINET_INVALID_ARGUMENT, "the launch's cluster is ", std::ranges::max(config.cluster),
         " blocks wide, more than any device allows. It counts blocks of the grid, and zero means "
         "none.");
  }
  const uint64_t cluster_size = uint64_t{cluster.value[0]} * cluster.value[1] * cluster.value[2];
  if (cluster_size > 1) attributes[launch.attribute_count++] = cluster;
  if (cooperative_) attributes[launch.attribute_count++] = {LaunchAttribute::cooperative, {1}};
  const Gpu::Scope scope(gpu_);
  if ((config.dependent != 0 || always_dependent_) && can_be_dependent(config.stream)) {
    attributes[launch.attribute_count++] = {LaunchAttribute::programmatic_stream_serialization,
                                            {1}};
  }
  allow(launch.shared_memory, cluster_size);
  std::vector<const void*> completed;
  if (const uint32_t hidden = current().entry->compiled.hidden_arguments) {
    static const void* const null_pointer = nullptr;
    completed.reserve(sizes.size() + hidden);
    completed.assign(arguments, arguments + sizes.size());
    completed.resize(sizes.size() + hidden, static_cast<const void*>(&null_pointer));
    arguments = completed.data();
  }
  if (const int result = gpu_.driver.launch(&launch, kernel_, arguments, nullptr)) {
    fail(CUBINET_DRIVER, "launching ", current().entry->variant.label(), " failed with ",
         gpu_.driver.error_text(result), ". Check the grid, block, cluster and stream.");
  }
  if (!launched_ && !launched_.exchange(true)) record_launch(current(), warnings_);
}
