// The caches of torch.compile: Inductor's, and vLLM's, which holds Inductor caches of its own.
// Graphs are pickles. Inductor writes its generated Python again from those, so that is left out.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "common/system/text.hpp"
#include "record/jits/rows.hpp"

namespace cubinet {
namespace {

using Json = nlohmann::json;

Json read_json(const fs::path& file) {
  return Json::parse(try_read_file(file).value_or(""), nullptr, false);
}

std::string first_kernel_in(const fs::path& file) {
  const std::string bytes = try_read_file(file).value_or("");
  for (const char* start : {"def triton_", "cpp_fused"}) {
    const size_t at = bytes.find(start);
    if (at != std::string::npos) return word_at(bytes, bytes[at] == 'd' ? at + 4 : at);
  }
  return "";
}

bool describe_graph(const fs::path& file, CacheEntry& entry, Installation&) {
  entry.kernel = first_kernel_in(file);
  return true;
}

// The result names the winner's folder in Triton's cache, which lies beside this JIT's.
bool describe_tuning(const fs::path& file, CacheEntry& entry, Installation&) {
  const Json result = read_json(file);
  if (!result.is_object()) return false;
  const Json hash = result.value("triton_cache_hash", Json());
  if (!hash.is_string()) return true;
  const std::string cache =
      file.native().substr(0, file.native().size() - entry.files[0].path.size());
  std::error_code absent;
  for (const auto& each :
       fs::directory_iterator(cache + "../triton/" + hash.get<std::string>(), absent)) {
    if (each.path().extension() == ".cubin") entry.kernel = each.path().stem();
  }
  return true;
}

bool describe_library(const fs::path& file, CacheEntry& entry, Installation&) {
  entry.kernel = "CPU kernel";
  return is_whole_library(file);
}

std::vector<Rule> inductor_rules() {
  std::vector<Rule> rules;
  for (const char* pattern : {"*.tmp", "*.lock", "*/locks/*", "*/precompiled_headers/*"}) {
    rules.push_back({pattern, ""});
  }
  // A program may point Triton into this cache.
  for (const char* folder : {"*/triton/", "*/triton_cache/"}) {
    for (Rule rule : triton_jit().rules) {
      rule.pattern = folder + rule.pattern;
      rules.push_back(rule);
    }
    rules.push_back({folder + std::string("*"), ""});
  }
  rules.insert(rules.end(), {{"*/fxgraph/*", "graph", describe_graph},
                             {"*/aotautograd/*", "graph", describe_graph},
                             {"*.best_config", "tuning", describe_tuning},
                             {"*/cache/*", "tuning"},
                             {"*.so", "library", describe_library}});
  return rules;
}

// vLLM lists what its key was made of, among that the value of each of its variables. One of those
// is the API key, so a trait keeps one byte of each value's digest: enough to name what differs.
void add_key_factors(const fs::path& model, CacheEntry& entry) {
  const fs::path rank = model.parent_path().filename();
  const fs::path all = model.parent_path().parent_path().parent_path().parent_path();
  std::map<fs::file_time_type, fs::path> earlier;
  std::error_code absent;
  for (const auto& compiled : fs::directory_iterator(all, absent)) {
    for (const auto& prefix : fs::directory_iterator(compiled.path() / rank, absent)) {
      const fs::path factors = prefix.path() / "cache_key_factors.json";
      const auto time = fs::last_write_time(factors, absent);
      if (!absent && time <= fs::last_write_time(model, absent)) earlier[time] = factors;
    }
  }
  const Json factors = earlier.empty() ? Json() : read_json(earlier.rbegin()->second);
  if (!factors.is_object()) return;
  const auto add = [&](const std::string& name, const Json& value) {
    if (value.is_null()) return;
    entry.traits.push_back({name, fmt::format("#{:02x}", digest_of(value.dump())[0]), true});
  };
  add("the model's name or the engine's arguments", factors.value("config_hash", Json()));
  add("Inductor's settings", factors.value("compiler_hash", Json()));
  const Json variables = factors.value("env", Json::object());
  for (const auto& [name, value] : variables.items()) add(name, value);
}

bool describe_model(const fs::path& file, CacheEntry& entry, Installation&) {
  constexpr std::string_view kModels = "vllm.model_executor.models.";
  const std::string bytes = try_read_file(file).value_or("");
  // The pickle names the modules that were traced, in no fixed order. A model's own name tends to
  // sort after that of the one it builds on, as qwen3 does after qwen2.
  for (size_t at = bytes.find(kModels); at != std::string::npos; at = bytes.find(kModels, at + 1)) {
    const std::string name = word_at(bytes, at + kModels.size());
    if (name != "utils" && !name.starts_with("interfaces"))
      entry.kernel = std::max(entry.kernel, name);
  }
  add_key_factors(file, entry);
  return true;
}

bool before_torch_2_10(const std::string& version) {
  const std::vector<std::string> numbers = split(version, ".");
  return numbers.size() < 2 || (numbers[0] == "2" && numbers[1].size() == 1);
}

// vLLM hashes nearly all of its variables into its key, with their defaults. These are the ones
// that differ between machines without changing what is compiled.
void steady_key(Environment& environment, Installation& installation) {
  if (installation.folder("vllm").empty()) return;
  const auto unless_set = [&](const char* name, const char* value) {
    if (variable(name).empty()) environment[name] = value;
  };
  unless_set("VLLM_XLA_CACHE_PATH", "/dev/null/xla");
  unless_set("VLLM_CONFIG_ROOT", "/dev/null/vllm");
  // That folder held the user's opt-out from usage statistics, and their log.
  if (environment.contains("VLLM_CONFIG_ROOT")) environment["VLLM_NO_USAGE_STATS"] = "1";
  // The JITs take the toolkit from CUDA_PATH just as well.
  if (!variable("CUDA_HOME").empty()) {
    environment["CUDA_PATH"] = variable("CUDA_HOME");
    environment["CUDA_HOME"] = "";
  }
  // Without this, the graphs lie in a second folder, whose name hashes the paths of vLLM's sources.
  // It is the default from PyTorch 2.12 on.
  if (!before_torch_2_10(installation.version("torch")) &&
      variable("VLLM_USE_AOT_COMPILE") != "0" && variable("VLLM_USE_STANDALONE_COMPILE") != "0" &&
      variable("VLLM_DISABLE_COMPILE_CACHE") != "1" && variable("VLLM_BATCH_INVARIANT") != "1") {
    unless_set("VLLM_USE_MEGA_AOT_ARTIFACT", "1");
  }
}

}  // namespace

Jit inductor_jit() {
  return {.name = "inductor",
          .variable = "TORCHINDUCTOR_CACHE_DIR",
          .requirements = {"torch", "triton", "Python"},
          .rules = inductor_rules(),
          .compiler = {"g++", {"--version", "-v"}, "", "library"}};
}

Jit vllm_jit() {
  // What else lies there describes the machine, such as which of its GPUs can reach each other.
  std::vector<Rule> rules = inductor_rules();
  rules.insert(rules.end(), {{"/torch_compile_cache/*/model", "model", describe_model},
                             {"/torch_compile_cache/*/artifact_*", "graph", describe_graph},
                             {"/torch_compile_cache/*/vllm_compile_cache.py", kData},
                             {"/flashinfer_autotune_cache/*.json", "tuning"},
                             {"/modelinfos/*.json", kData}});
  // It turns FlashInfer off where it finds no nvcc, which would change its graphs.
  return {.name = "vllm",
          .variable = "VLLM_CACHE_ROOT",
          .requirements = {"vllm", "torch", "triton", "Python"},
          .rules = rules,
          .compiler = nvcc_query(),
          .configure = steady_key};
}

}  // namespace cubinet
