// The caches of torch.compile: Inductor's, and vLLM's, which holds Inductor caches of its own.
// Graphs are pickles, from which Inductor writes its generated sources again.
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

// AOTAutograd's entry only names the graph that has the kernels, which lies in the same cache.
std::string first_kernel_in(const fs::path& file) {
  const std::string bytes = try_read_file(file).value_or("");
  for (const char* start : {"def triton_", "cpp_fused"}) {
    const size_t at = bytes.find(start);
    if (at != std::string::npos) return word_at(bytes, bytes[at] == 'd' ? at + 4 : at);
  }
  const size_t folder = file.native().rfind("/aotautograd/");
  const size_t at = bytes.find(
      "\x8c\x34"
      "f");  // a pickled string of 52 letters
  if (folder == std::string::npos || at == std::string::npos) return "";
  const std::string key = word_at(bytes, at + 2);
  std::error_code absent;
  const fs::directory_iterator graphs(
      fmt::format("{}/fxgraph/{}/{}", file.native().substr(0, folder), key.substr(1, 2), key),
      absent);
  return graphs == fs::directory_iterator() ? "" : first_kernel_in(*graphs);
}

// A graph lists what its key was made of, in lines such as "[HASH] inductor_config[name]: value".
std::vector<Param> graph_settings(const std::string& content) {
  constexpr size_t kHashLength = 51;
  constexpr size_t kLongestShown = 40;
  std::vector<Param> settings;
  for (size_t at = 0; (at = content.find("] ", at + 1)) != std::string::npos;) {
    if (at <= kHashLength + 1 || content[at - kHashLength - 1] != '[') continue;
    // A short string has its length in the byte before it.
    const size_t start = at - kHashLength - 1;
    const bool is_short = content[start - 2] == '\x8c';
    const std::string line =
        content.substr(start, is_short ? static_cast<uint8_t>(content[start - 1]) : 255);
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string value = line.substr(colon + 2);
    const bool is_shown = !value.empty() && value.size() <= kLongestShown && !contains(value, "\n");
    settings.push_back({line.substr(kHashLength + 3, colon - kHashLength - 3),
                        is_shown ? value : '#' + line.substr(1, kHashLength), true});
  }
  return settings;
}

bool describe_graph(Finding& finding, Installation&) {
  finding.entry.kernel = first_kernel_in(finding.file);
  // Its loops are written for this CPU's width of vector, which is not in its key.
  finding.needs_this_cpu = contains(try_read_file(finding.file).value_or(""), "cpp_fused");
  return true;
}

// The result names the winner's folder in Triton's cache, which lies beside this JIT's.
bool describe_tuning(Finding& finding, Installation&) {
  const Json result = read_json(finding.file);
  if (!result.is_object()) return false;
  const Json hash = result.value("triton_cache_hash", Json());
  if (!hash.is_string()) return true;
  const std::string& file = finding.file.native();
  const std::string cache = file.substr(0, file.size() - finding.entry.files[0].path.size());
  std::error_code absent;
  for (const auto& each :
       fs::directory_iterator(cache + "../triton/" + hash.get<std::string>(), absent)) {
    if (each.path().extension() == ".cubin") finding.entry.kernel = each.path().stem();
  }
  return true;
}

bool describe_library(Finding& finding, Installation&) {
  const bool is_kernel = finding.file.stem().has_extension();  // as in KEY.main.so
  finding.entry.kernel = is_kernel ? "CPU kernel" : "probe of the CPU";
  finding.needs_this_cpu = is_kernel;
  if (is_kernel) finding.bound = "its key holds PyTorch's install path";
  return is_whole_library(finding.file);
}

std::vector<Rule> inductor_rules() {
  std::vector<Rule> rules;
  // A program may point Triton into this cache.
  for (const char* folder : {"*/triton/", "*/triton_cache/"}) {
    for (Rule rule : triton_jit().rules) {
      rule.pattern = folder + rule.pattern;
      rules.push_back(rule);
    }
  }
  rules.insert(rules.end(), {{"*/fxgraph/*", "graph", describe_graph},
                             {"*/aotautograd/*", "graph", describe_graph},
                             {"*.best_config", "tuning", describe_tuning},
                             {"*/cache/*", "tuning"},
                             {"*.so", "library", describe_library}});
  for (const char* pattern : {"*.py", "*.cpp", "*.h", "*.load_ok"})
    rules.push_back({pattern, kData});
  return rules;
}

// vLLM lists what its key was made of, among that the value of each of its variables. Those may be
// secret, so a trait keeps one byte of each value's digest: enough to name what differs.
void add_factors(const std::string& name, const Json& value, CacheEntry& entry) {
  if (value.is_object()) {
    for (const auto& [key, member] : value.items())
      add_factors(name.empty() ? key : name + '.' + key, member, entry);
  } else if (!value.is_null()) {
    entry.traits.push_back({name, fmt::format("#{:02x}", digest_of(value.dump())[0]), true});
  }
}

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
  add_factors("", factors.value("env", Json()), entry);
  // Earlier releases give only the digest of these.
  const char* arguments = "the model's name or the engine's arguments";
  factors.contains("config") ? add_factors("", factors["config"], entry)
                             : add_factors(arguments, factors.value("config_hash", Json()), entry);
  add_factors("Inductor's settings", factors.value("compiler_hash", Json()), entry);
}

bool describe_model(Finding& finding, Installation&) {
  constexpr std::string_view kModels = "vllm.model_executor.models.";
  const std::string bytes = try_read_file(finding.file).value_or("");
  // The pickle names the modules that were traced, in no fixed order. A model's own name tends to
  // sort after that of the one it builds on, as qwen3 does after qwen2.
  for (size_t at = bytes.find(kModels); at != std::string::npos; at = bytes.find(kModels, at + 1)) {
    const std::string name = word_at(bytes, at + kModels.size());
    if (name != "utils" && !name.starts_with("interfaces"))
      finding.entry.kernel = std::max(finding.entry.kernel, name);
  }
  finding.needs_this_cpu = contains(bytes, "cpp_fused");
  add_key_factors(finding.file, finding.entry);
  return true;
}

// Without this, the graphs lie in a second folder, whose name hashes the paths of vLLM's sources.
// It is possible from PyTorch 2.10 on, and vLLM's default from 2.12 on.
void ask_for_one_file(Environment& environment, Installation& installation) {
  const std::string torch = installation.version("torch");
  if (!installation.folder("vllm").empty() &&
      (torch.starts_with("2.10.") || torch.starts_with("2.11.")) &&
      variable("VLLM_USE_MEGA_AOT_ARTIFACT").empty() && variable("VLLM_USE_AOT_COMPILE") != "0" &&
      variable("VLLM_USE_STANDALONE_COMPILE") != "0" &&
      variable("VLLM_DISABLE_COMPILE_CACHE") != "1" && variable("VLLM_BATCH_INVARIANT") != "1") {
    environment["VLLM_USE_MEGA_AOT_ARTIFACT"] = "1";
  }
}

}  // namespace

Jit inductor_jit() {
  return {.name = "inductor",
          .variable = "TORCHINDUCTOR_CACHE_DIR",
          .requirements = {"torch", "triton", kPython},
          .rules = inductor_rules(),
          .settings = graph_settings,
          .depends_on_gpu_model = true};
}

Jit vllm_jit() {
  // The first lists the values of variables, and the second says which GPUs can reach each other.
  std::vector<Rule> rules{{"*/cache_key_factors.json", kLocal},
                          {"/gpu_p2p_access_cache_*", kLocal},
                          {"/torch_compile_cache/*/model", "model", describe_model},
                          {"/torch_compile_cache/*/artifact_*", "graph", describe_graph},
                          {"/flashinfer_autotune_cache/*", "tuning"},
                          {"/modelinfos/*", kData},
                          {"/startup_plan/*", kData},
                          {"/graph_plans/*", kData}};
  for (Rule& rule : inductor_rules()) rules.push_back(std::move(rule));
  rules.push_back(server_file_rule());
  return {.name = "vllm",
          .variable = "VLLM_CACHE_ROOT",
          .requirements = {"vllm", "torch", "triton", kPython},
          .rules = rules,
          .configure = ask_for_one_file,
          .settings = graph_settings,
          .depends_on_gpu_model = true};
}

}  // namespace cubinet
