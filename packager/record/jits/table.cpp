#include <elf.h>
#include <fnmatch.h>

#include <algorithm>
#include <fstream>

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

bool name_by_path(Finding& finding, Installation&) {
  finding.entry.kernel = finding.entry.files[0].path;
  return true;
}

// A lock file that a killed process left would make the next one wait for ever.
std::vector<Rule> with_common_rules(std::vector<Rule> rules, std::vector<const char*> unfinished) {
  unfinished.insert(unfinished.end(), {"*.tmp", "*.lock", "*/lock"});
  for (const char* pattern : unfinished) rules.insert(rules.begin(), {pattern, kLocal});
  rules.push_back({"*", "file", name_by_path});
  return rules;
}

void set_default(Environment& environment, const char* name, const char* value) {
  if (variable(name).empty()) environment[name] = value;
}

Jit tilelang_jit() {
  const Describe describe = [](Finding& finding, Installation&) {
    name_by_source(finding.file.parent_path() / "device_kernel.cu", finding.entry);
    return true;
  };
  return {"tilelang",
          "TILELANG_CACHE_DIR",
          {"tilelang", kPython, kNvccFlags},
          {{"*/best_config.json", "tuning", describe, {"*"}},
           {"*/params.json", "kernel", describe, {"*"}},
           {"*/params.pkl", "kernel", describe, {"*"}}}};
}

Jit tilus_jit() {
  const Describe kernel = [](Finding& finding, Installation&) {
    name_by_source(finding.file.parent_path() / "source.cu", finding.entry);
    return is_whole_library(finding.file);
  };
  const Describe tuning = [](Finding& finding, Installation&) {
    finding.entry.kernel = finding.file.parent_path().parent_path().filename();
    return true;
  };
  return {"tilus",
          "TILUS_CACHE_DIR",
          {"tilus", kPython, kNvccFlags},
          {{"/programs/*/module/lib.so", "kernel", kernel, {"program.txt", "options.txt"}, 2},
           {"/scripts/*/dispatch_table.pickle", "tuning", tuning},
           {"/programs/*", kData},
           {"/scripts/*", kData}}};
}

// The agent keeps each compile's result. The DSL's own cache and QuACK's are made from those.
Jit cute_dsl_jit() {
  const Describe describe = [](Finding& finding, Installation&) {
    finding.entry.kernel = finding.file.stem();
    return true;
  };
  return {"cute_dsl",
          "CUTE_DSL_CACHE_DIR",
          {"cutlass"},
          {{"*.mlirbc", "kernel", describe}, {"*.mlir", kData}, {"/quack/*.o", kData}},
          [](Environment& environment, Installation&) {
            environment["QUACK_CACHE_DIR"] = environment["CUTE_DSL_CACHE_DIR"] + "/quack";
          }};
}

Jit sglang_jit() {
  const Describe module = [](Finding& finding, Installation&) {
    finding.entry.kernel = finding.file.parent_path().parent_path().parent_path().filename();
    return true;
  };
  // It keeps downloaded weights, tables made of weights and facts of the machine there too.
  std::vector<Rule> rules{{"/model_streamer/*", kLocal},
                          {"/paged_experts/*", kLocal},
                          {"/ple/*", kLocal},
                          {"/gpu_p2p_access_cache_*", kLocal},
                          {"/jit/*/sgl_deps.json", "kernel", module, {"*.so"}},
                          {"/flashinfer/autotune/*", "tuning"}};
  for (Rule& rule : ninja_rules()) rules.push_back(std::move(rule));
  rules.push_back(server_file_rule());
  return {"sglang",
          "SGLANG_CACHE_DIR",
          {"sglang", "torch", kPython, kNvccFlags},
          rules,
          [](Environment& environment, Installation&) {
            environment["SGLANG_JIT_CACHE_DIR"] = environment["SGLANG_CACHE_DIR"] + "/jit";
            // SGLang copies this over DeepGEMM's own variable.
            environment["SGLANG_DG_CACHE_DIR"] = environment["DG_JIT_CACHE_DIR"];
            // By default this lies in its cache, and empty it turns that part off.
            if (!variable("SGLANG_CUTE_AOT_CACHE_DIR").empty())
              environment["SGLANG_CUTE_AOT_CACHE_DIR"] = "";
          }};
}

Jit jax_jit() {
  const Describe describe = [](Finding& finding, Installation&) {
    finding.entry.kernel = word_at(finding.file.filename().native(), 0);
    finding.needs_this_cpu = true;  // any of them may be compiled for the CPU
    return true;
  };
  return {.name = "jax",
          .variable = "JAX_COMPILATION_CACHE_DIR",
          .requirements = {"jax", "jaxlib"},
          .rules = {{"*-cache", "kernel", describe}, {"*-atime", kData}, {"*.lockfile", kLocal}},
          .configure =
              [](Environment& environment, Installation&) {
                // Otherwise it keeps only slow compiles, under keys that hold the cache's path.
                set_default(environment, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0");
                set_default(environment, "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none");
              },
          .depends_on_gpu_model = true};
}

// What the driver compiles from PTX, and what NVRTC compiles. Their keys hold their versions.
Jit driver_jit() { return {"driver", "CUDA_CACHE_PATH", {}, {{"/index", kData}, {"*", "kernel"}}}; }

// The agent names each file by its source, so none can be stale. The requirements only keep a
// machine from fetching the bytecode of releases that it does not have.
Jit bytecode_jit() {
  const Describe describe = [](Finding& finding, Installation&) {
    finding.entry.kernel = "bytecode";
    return true;
  };
  return {kBytecodeJit,
          "CUBINET_BYTECODE_CACHE",
          {kPython, "torch", "vllm", "sglang"},
          {{"*.pyc", kData, describe}}};
}

std::vector<Jit> make_table() {
  // DeepGEMM comes before SGLang, which is given its cache.
  std::vector<Jit> jits{
      deep_gemm_jit(),
      triton_jit(),
      inductor_jit(),
      vllm_jit(),
      sglang_jit(),
      flashinfer_jit(),
      {"flashinfer_deep_gemm",
       "TRTLLM_DG_CACHE_DIR",
       {"flashinfer", kNvccFlags},
       {{"*.cubin", "kernel", name_by_folder}}},
      {"torch_extensions", "TORCH_EXTENSIONS_DIR", {"torch", kPython}, ninja_rules()},
      {"tvm_ffi", "TVM_FFI_CACHE_DIR", {"tvm_ffi"}, ninja_rules()},
      humming_jit(),
      tilelang_jit(),
      tilus_jit(),
      cute_dsl_jit(),
      jax_jit(),
      driver_jit(),
      bytecode_jit()};
  for (Jit& jit : jits) {
    jit.rules = with_common_rules(
        jit.rules, {"*/tmp/*", "*/tmp.*/*", "*/.staging*/*", "*/locks/*", "*/__pycache__/*"});
  }
  return jits;
}

}  // namespace

const std::vector<Package>& known_packages() {
  static const std::vector<Package> packages{
      {"triton", {"triton"}, {"triton", "pytorch_triton"}},
      {"torch", {"torch"}, {"torch"}},
      {"vllm", {"vllm"}, {"vllm"}},
      {"sglang", {"sglang"}, {"sglang"}},
      // vLLM prefers an installed DeepGEMM to its own copy.
      {"deep_gemm", {"deep_gemm", "vllm/third_party/deep_gemm"}, {"deep_gemm"}, "include"},
      {"humming", {"humming"}, {"humming_kernels", "humming"}, "include"},
      {"flashinfer", {"flashinfer"}, {"flashinfer_python"}, "data/include"},
      {"tvm_ffi", {"tvm_ffi"}, {"apache_tvm_ffi"}},
      {"tilelang", {"tilelang"}, {"tilelang"}, "src/tl_templates"},
      {"tilus", {"tilus"}, {"tilus"}},
      {"cutlass", {"cutlass"}, {}},
      {"jax", {"jax"}, {"jax"}},
      {"jaxlib", {"jaxlib"}, {"jaxlib"}}};
  return packages;
}

const std::vector<Jit>& known_jits() {
  static const std::vector<Jit> jits = make_table();
  return jits;
}

Jit folder_jit(const std::string& variable) {
  return {.name = "folder",
          .variable = variable,
          .rules = with_common_rules({}, {}),
          .depends_on_gpu_model = true};
}

std::string folder_variable_fault(const std::string& variable) {
  if (!is_identifier(variable) || variable.size() > 100) return "it is not the name of a variable";
  if (std::ranges::count(known_jits(), variable, &Jit::name) > 0)
    return "it is the name of a JIT that cubinet records anyway";
  // A recording must not be able to replace the command, its libraries or its settings, or to
  // swallow what it writes.
  const auto matches = [&](const char* pattern) {
    return fnmatch(pattern, variable.c_str(), FNM_EXTMATCH | FNM_CASEFOLD) == 0;
  };
  const bool reserved =
      matches("@(PYTHON|LD_|CUBINET_|GLIBC_|PERL|RUBY|NODE_|JAVA|GIT_|SSL_|OPENSSL|SSH_)*") ||
      matches(
          "@(HOME|PWD|TMP|TEMP|TMPDIR|SHELL|ENV|BASH_ENV|ZDOTDIR|CC|CXX|VIRTUAL_ENV|CUDA_HOME)") ||
      (matches("@(*PATH|*PREFIX|*CONFIG*|*PLUGIN*|XDG_*)") && !matches("*CACHE*"));
  return reserved ? "it does not point at a cache" : "";
}

Rule server_file_rule() {
  const Describe describe = [](Finding& finding, Installation& installation) {
    constexpr uint64_t kLargest = 128 << 20;
    std::error_code gone;
    if (fs::file_size(finding.file, gone) > kLargest && !gone)
      finding.unusable = "it is of an unknown kind, and large enough to hold a model's weights";
    return name_by_path(finding, installation);
  };
  return {"*", "file", describe};
}

bool name_by_folder(Finding& finding, Installation&) {
  finding.entry.kernel = finding.file.parent_path().filename();
  return true;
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
