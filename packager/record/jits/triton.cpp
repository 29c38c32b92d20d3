// Triton keeps one folder for each kernel, host library and tuning result. It writes a kernel's
// group file last, with the paths of the others.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "common/system/text.hpp"
#include "record/jits/rows.hpp"

namespace cubinet {
namespace {

// From "tt.func public @scale(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32} loc(...), %n: ...".
void add_arguments(const std::string& code, CacheEntry& entry) {
  const size_t start = code.find("tt.func public");
  if (start == std::string::npos) return;
  const auto pieces = split(code.substr(start, code.find('\n', start) - start), "%");
  for (size_t i = 1; i < pieces.size(); ++i) {
    const std::string name = word_at(pieces[i], 0);
    std::string type = pieces[i].substr(0, pieces[i].find(" loc("));
    type.erase(0, name.size() + 2);
    replace_all(type, "!tt.", "");
    replace_all(type, " {tt.divisibility = 16 : i32}", " (a multiple of 16)");
    entry.traits.push_back({"argument " + name, type, true});
  }
}

bool describe_kernel(Finding& finding, Installation&) {
  const fs::path& group = finding.file;
  CacheEntry& entry = finding.entry;
  entry.kernel = group.stem().string().substr(sizeof "__grp__" - 1);
  const std::string stem = group.parent_path() / entry.kernel;
  const auto metadata =
      nlohmann::json::parse(try_read_file(stem + ".json").value_or(""), nullptr, false);
  if (!metadata.is_object()) return true;
  // These follow from the others, or hold a path.
  const std::set<std::string> skipped{"hash", "name", "shared", "extern_libs", "target"};
  for (const auto& [name, value] : metadata.items()) {
    if (skipped.contains(name) || contains(value.dump(), "/")) continue;
    entry.traits.push_back(
        {name, value.is_string() ? value.get<std::string>() : value.dump(), true});
  }
  add_arguments(try_read_file(stem + ".ttir").value_or(""), entry);
  return true;
}

bool name_by_file(Finding& finding, Installation&) {
  finding.entry.kernel = word_at(finding.file.filename().native(), 0);
  return true;
}

void configure(Environment& environment, Installation& installation) {
  // Every key holds the version of the first ptxas that the process used. Inductor switches to
  // PyTorch's at its first compile, which comes earlier, later or never in a replay; vLLM's loading
  // threads even race for it. It leaves a chosen one alone. Before Triton had a second ptxas for
  // Blackwell, some GPUs needed PyTorch's.
  const fs::path own = installation.folder("triton") / "backends/nvidia/bin/ptxas";
  if (variable("TRITON_PTXAS_PATH").empty() && own.is_absolute() &&
      fs::exists(installation.folder("torch") / "bin/ptxas") &&
      fs::exists(own.native() + "-blackwell")) {
    environment["TRITON_PTXAS_PATH"] = own;
  }
}

}  // namespace

Jit triton_jit() {
  std::vector<Rule> rules{{"*/__grp__*.json", "kernel", describe_kernel, {"*"}},
                          {"*.autotune.json", "tuning", name_by_file},
                          {"*.so", "launcher", name_by_file}};
  // A compile that is under way has written these. It is reported once it has its group.
  for (const char* pattern : {"*.source", "*.ttir", "*.ttgir", "*.llir", "*.ptx"})
    rules.push_back({pattern, kData});
  return {"triton", "TRITON_CACHE_DIR", {"triton", kPython}, rules, configure};
}

}  // namespace cubinet
