#include "toolchain/generated.hpp"

namespace cubinet {
namespace {

// Every name here has the prefix, since the user's macros are in force.
constexpr const char* kSource = R"(#include "{source}"

template <typename cubinet_type>
constexpr long long cubinet_integer(cubinet_type cubinet_value) {{ return (long long)cubinet_value; }}
long long cubinet_integer(float) = delete;   // a constant must be an integer
long long cubinet_integer(double) = delete;  // a constant must be an integer
template <long long cubinet_number>
struct cubinet_constant {{ static const long long cubinet_value = cubinet_number; }};

extern "C" {{
__device__ const void* {entries_table}[] = {{
{entries}    0}};
__device__ long long {constants_table}[] = {{
{constants}    0}};
}}
)";

}  // namespace

// The blank line keeps a value that ends in a backslash from swallowing the next macro.
std::string generated_defines(const Recipe& recipe) {
  std::string text;
  for (const auto& [name, value] : recipe.defines) {
    text += fmt::format("#define {} {}\n\n", name, value);
  }
  return text;
}

std::string generated_source(const Recipe& recipe, std::span<const Instance> instances) {
  std::string entries;
  std::string constants;
  for (const Instance& instance : instances) {
    entries += fmt::format("    (const void*)({}),\n", instance.entry);
    for (const auto& [name, expression] : instance.constants) {
      constants +=
          fmt::format("    cubinet_constant<cubinet_integer(({}))>::cubinet_value,\n", expression);
    }
  }
  return fmt::format(kSource, fmt::arg("source", recipe.sources->source()),
                     fmt::arg("entries_table", kEntriesTable), fmt::arg("entries", entries),
                     fmt::arg("constants_table", kConstantsTable),
                     fmt::arg("constants", constants));
}

std::vector<Compiled> read_tables(const PtxModule& module, std::span<const Instance> instances) {
  const std::vector<std::string> symbols = module.initialiser(kEntriesTable);
  const std::vector<std::string> bytes = module.initialiser(kConstantsTable);
  std::vector<Compiled> kernels(instances.size());
  size_t next_byte = 0;
  for (size_t i = 0; i < instances.size(); ++i) {
    if (i >= symbols.size() || !module.has_kernel(symbols[i])) {
      throw CompileFailure{fmt::format(
          "its entry, {}, is not a __global__ function defined in the source", instances[i].entry)};
    }
    kernels[i].symbol = symbols[i];
    kernels[i].ptx_version = module.version();
    for (const auto& [name, expression] : instances[i].constants) {
      uint64_t value = 0;
      for (int shift = 0; shift < 64; shift += 8, ++next_byte) {
        if (next_byte < bytes.size()) value |= (std::stoull(bytes[next_byte]) & 0xff) << shift;
      }
      kernels[i].constants.push_back({name, static_cast<int64_t>(value)});
    }
    if (kernels[i].constant("shared_memory").value_or(0) < 0) {
      throw CompileFailure{"its shared_memory is negative"};
    }
  }
  return kernels;
}

}  // namespace cubinet
