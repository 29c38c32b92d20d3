// DeepGEMM keeps each kernel in a folder of its own, which it renames into place.
//
// Before 2.8 that folder is "kernel.NAME.HASH", and the hash covers nvcc's flags, among them the
// path of DeepGEMM's headers. It does not keep the hashed text, so this rebuilds it and believes it
// only if it gives the same hash. From 2.8 on, no path is hashed.
#include <fmt/format.h>

#include "common/system/text.hpp"
#include "record/jits/rows.hpp"
#include "record/placeholders.hpp"

namespace cubinet {
namespace {

// Two seeds of FNV-1a, each finished by SplitMix64's mixer.
std::string folder_hash(std::string_view text) {
  std::string hex;
  for (uint64_t state : {0xc6a4a7935bd1e995, 0x9e3779b97f4a7c15}) {
    for (const unsigned char byte : text) state = (state ^ byte) * 0x100000001b3;
    for (const auto& [shift, factor] :
         {std::pair{30, 0xbf58476d1ce4e5b9}, {27, 0x94d049bb133111eb}}) {
      state = (state ^ state >> shift) * factor;
    }
    hex += fmt::format("{:016x}", state ^ state >> 31);
  }
  return hex;
}

std::string folder_name(std::string key, Installation& installation) {
  replace_all(key, package_placeholder("deep_gemm"), installation.folder("deep_gemm").native());
  return fmt::format("kernel.{}.{}", key.substr(0, key.find("$$")), folder_hash(key));
}

// The compilers and flags that DeepGEMM could have used, with its default settings.
std::vector<std::string> possible_settings() {
  std::vector<std::string> all;
  for (const char* release : {"13.0", "12.9", "12.8", "12.6", "12.5", "12.4", "12.3", "13.1",
                              "13.2", "13.3", "13.4", "13.5", "13.6", "13.7", "13.8", "13.9"}) {
    for (const char* arch : {"90a", "100f", "100a", "103a", "120f", "120a", "121a"}) {
      for (const char* option :
           {"--gpu-architecture=sm_{0}", "-gencode=arch=compute_{0},code=sm_{0}"}) {
        all.push_back(fmt::format(
            "NVCC{}$$-std=c++20 --diag-suppress=39,161,174,177,186,940 "
            "--ptxas-options=--register-usage-level=10 -I{}/include {} "
            "--compiler-options=-fPIC,-O3,-fconcepts,-Wno-deprecated-declarations,-Wno-abi -O3 "
            "--expt-relaxed-constexpr --expt-extended-lambda",
            release, package_placeholder("deep_gemm"), fmt::format(fmt::runtime(option), arch)));
      }
    }
  }
  return all;
}

// The source takes the address of one instance: "(&sm90_fp8_gemm_1d2d_impl<128, 0, ...>)".
void describe_source(const std::string& source, CacheEntry& entry) {
  const size_t start = source.find("(&");
  if (start == std::string::npos) return;
  entry.kernel = word_at(source, start + 2);
  const size_t open = source.find('<', start);
  const size_t close = source.rfind('>');
  if (open == std::string::npos || close < open) return;
  for (const std::string& argument : split(source.substr(open + 1, close - open - 1), ", \n")) {
    entry.traits.push_back(
        {fmt::format("template argument {}", entry.traits.size() + 1), argument, true});
  }
}

bool describe_kernel(Finding& finding, Installation& installation) {
  const fs::path& cubin = finding.file;
  CacheEntry& entry = finding.entry;
  const auto source = try_read_file(cubin.parent_path() / "kernel.cu");
  if (!source) return true;
  describe_source(*source, entry);
  const std::string folder = cubin.parent_path().filename();
  const std::vector<std::string> pieces = split(folder, ".");
  if (pieces.size() != 3 || pieces[0] != "kernel") return true;
  static const std::vector<std::string> candidates = possible_settings();
  for (const std::string& settings : candidates) {
    std::string key = fmt::format("{}$${}$${}", pieces[1], settings, *source);
    if (folder_name(key, installation) != folder) continue;
    entry.key = std::move(key);
    return true;
  }
  finding.bound = "DeepGEMM before 2.8 hashes its install path, and its flags are not the defaults";
  return true;
}

std::vector<std::string> rename(const CacheEntry& entry, Installation& installation) {
  if (entry.key.empty()) return {};
  return {folder_name(entry.key, installation)};
}

}  // namespace

Jit deep_gemm_jit() {
  return {.name = "deep_gemm",
          .variable = "DG_JIT_CACHE_DIR",
          .requirements = {"deep_gemm", kNvccFlags},
          .rules = {{"/cache/*/kernel.cubin", "kernel", describe_kernel, {"*"}}},
          .rename = rename,
          .describe_source = describe_source,
          .nvcc_variable = "DG_JIT_NVCC_COMPILER"};
}

}  // namespace cubinet
