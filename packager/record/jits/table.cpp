#include <elf.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "common/system/text.hpp"
#include "record/jits/rows.hpp"

namespace cubinet {
namespace {

// Names an entry after the first __global__ function of a source.
void name_by_source(const fs::path& source, CacheEntry& entry) {
  const std::string text = try_read_file(source).value_or("");
  size_t at = text.find("__global__");
  while (at != std::string::npos && (at = text.find('(', at + 1)) != std::string::npos) {
    const std::string name = word_at(text, text.find_last_of(" \n)", at) + 1);
    if (name.starts_with("__")) continue;
    entry.kernel = name;
    return;
  }
}

Jit tilelang_jit() {
  const Describe describe = [](const fs::path& file, CacheEntry& entry, Installation&) {
    name_by_source(file.parent_path() / "device_kernel.cu", entry);
    return true;
  };
  return {"tilelang",
          "TILELANG_CACHE_DIR",
          {"tilelang", "Python"},
          {{"*/.staging/*", ""},
           {"*/tmp/*", ""},
           {"*/best_config.json", "tuning", describe, {"*"}},
           {"*/params.json", "kernel", describe, {"*"}},
           {"*/params.pkl", "kernel", describe, {"*"}}},
          nvcc_query()};
}

Jit tilus_jit() {
  const Describe kernel = [](const fs::path& file, CacheEntry& entry, Installation&) {
    name_by_source(file.parent_path() / "source.cu", entry);
    return is_whole_library(file);
  };
  const Describe tuning = [](const fs::path& file, CacheEntry& entry, Installation&) {
    entry.kernel = file.parent_path().parent_path().filename();
    return true;
  };
  return {"tilus",
          "TILUS_CACHE_DIR",
          {"tilus", "Python"},
          {{"/programs/*/module/lib.so", "kernel", kernel, {"program.txt", "options.txt"}, 2},
           {"/scripts/*/dispatch_table.pickle", "tuning", tuning}},
          nvcc_query()};
}

Jit cute_dsl_jit() {
  const Describe describe = [](const fs::path& file, CacheEntry& entry, Installation&) {
    const std::string bytecode = try_read_file(file).value_or("");
    entry.kernel = word_at(bytecode, bytecode.find("cutlass_")).substr(0, 80);
    return true;
  };
  return {.name = "cute_dsl",
          .variable = "CUTE_DSL_CACHE_DIR",
          .requirements = {"cutlass"},
          .rules = {{"*/tmp.pid_*/*", ""}, {"*.mlir", "kernel", describe}},
          .hashes_variable = true};
}

}  // namespace

const std::vector<Package>& known_packages() {
  static const std::vector<Package> packages{
      {"triton", {"triton"}, {"triton", "pytorch_triton"}},
      {"torch", {"torch"}, {"torch"}},
      {"vllm", {"vllm"}, {"vllm"}},
      // vLLM prefers an installed DeepGEMM to its own copy.
      {"deep_gemm", {"deep_gemm", "vllm/third_party/deep_gemm"}, {"deep_gemm"}, "include"},
      {"humming", {"humming"}, {"humming_kernels", "humming"}, "include"},
      {"flashinfer", {"flashinfer"}, {"flashinfer_python"}, "data/include"},
      {"tvm_ffi", {"tvm_ffi"}, {"apache_tvm_ffi"}},
      {"tilelang", {"tilelang"}, {"tilelang"}, "src/tl_templates"},
      {"tilus", {"tilus"}, {"tilus"}},
      {"cutlass", {"cutlass"}, {}}};
  return packages;
}

// DeepGEMM is first because its keys hold nvcc's answer, and the first answer given is used.
const std::vector<Jit>& known_jits() {
  static const std::vector<Jit> jits{deep_gemm_jit(), triton_jit(),     inductor_jit(),
                                     vllm_jit(),      flashinfer_jit(), humming_jit(),
                                     tilelang_jit(),  tilus_jit(),      cute_dsl_jit()};
  return jits;
}

Jit folder_jit(const std::string& variable) {
  const Describe describe = [](const fs::path&, CacheEntry& entry, Installation&) {
    entry.kernel = entry.files[0].path;
    return true;
  };
  // A lock file that a killed process left would make the next one wait for ever.
  return {"folder",
          variable,
          {},
          {{"*.tmp", ""}, {"*.lock", ""}, {"*/lock", ""}, {"*", "file", describe}}};
}

std::string folder_variable_fault(const std::string& variable) {
  if (!is_identifier(variable) || variable.size() > 100) return "it is not the name of a variable";
  for (const Jit& jit : known_jits()) {
    if (variable == jit.variable) return "cubinet records " + jit.name + " without it";
    if (variable == jit.name) return "it is the name of a JIT that cubinet records anyway";
  }
  // A recording must not be able to replace the command or its libraries.
  const std::set<std::string> reserved{"PATH", "PYTHONPATH", "PYTHONHOME"};
  if (reserved.contains(variable) || variable.starts_with("LD_") ||
      variable.starts_with("CUBINET_")) {
    return "it does not point at a cache";
  }
  return "";
}

std::vector<std::string> packages_of(const std::vector<const Jit*>& jits) {
  std::set<std::string> names;
  for (const Jit* jit : jits) names.insert(jit->requirements.begin(), jit->requirements.end());
  names.erase(std::string(kPython));
  return {names.begin(), names.end()};
}

bool is_whole_library(const fs::path& file) {
  Elf64_Ehdr header{};
  std::ifstream(file).read(reinterpret_cast<char*>(&header), sizeof header);
  std::error_code gone;
  return header.e_shoff != 0 && header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize <=
                                    fs::file_size(file, gone);
}

std::string word_at(std::string_view text, size_t at) {
  text.remove_prefix(std::min(at, text.size()));
  const auto end =
      std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return {text.begin(), end};
}

}  // namespace cubinet
