// Humming names a kernel's folder by the MD5 of a signature, which it writes there too:
//
//   compiler$$version$$['flag', ..., '-I/headers', '-I/toolkit/include']$$kernel$$code$${times}
//
// The times are those of its own headers, by path, so no other install has the same signature. The
// key has placeholders for those three things; the package's identity covers the headers' content.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <md5.h>

#include <algorithm>
#include <set>

#include "common/system/text.hpp"
#include "common/system/tree.hpp"
#include "record/jits/rows.hpp"
#include "record/placeholders.hpp"

namespace cubinet {
namespace {

constexpr std::string_view kTimes = "@cubinet-times@";
constexpr std::string_view kToolkit = "@cubinet-toolkit@";

// As Python's json.dumps() gives them.
std::string header_times(const fs::path& headers) {
  std::vector<std::string> members;
  for (const auto& [path, status] : list_tree(headers)) {
    if (!path.ends_with(".cuh")) continue;
    std::string time = fmt::format("{}", status.st_mtim.tv_sec + 1e-9 * status.st_mtim.tv_nsec);
    if (!contains(time, ".")) time += ".0";
    members.push_back(fmt::format("\"{}\": {}", (headers / path).string(), time));
  }
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

std::string include_flags(const fs::path& toolkit) {
  std::string flags;
  for (const fs::path& folder : {toolkit / "include", toolkit / "include/cccl"}) {
    if (fs::is_directory(folder)) flags += fmt::format(", '-I{}'", folder.string());
  }
  return flags;
}

// Humming takes one toolkit of those it finds. An entry is offered under the name for each.
std::set<std::string> possible_toolkit_flags(Installation& installation) {
  std::set<std::string> all;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator("/usr/local", absent)) {
    if (entry.path().filename().native().starts_with("cuda")) all.insert(include_flags(entry));
  }
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    if (!variable(name).empty()) all.insert(include_flags(variable(name)));
  }
  for (const fs::path& site : installation.python().search_path) {
    all.insert(include_flags(site / "nvidia/cu13"));
    // CUDA 12's wheels have a folder for each component.
    if (!fs::exists(site / "nvidia/cuda_runtime")) continue;
    std::set<fs::path> components(fs::directory_iterator(site / "nvidia"), {});
    components.erase(site / "nvidia/cu13");
    std::string flags;
    for (const fs::path& component : components) flags += include_flags(component);
    all.insert(flags);
  }
  all.erase("");
  return all;
}

bool describe_kernel(Finding& finding, Installation& installation) {
  CacheEntry& entry = finding.entry;
  finding.bound = "its signature is not one that cubinet can compute anew";
  std::string key = try_read_file(finding.file.parent_path() / "signature.txt").value_or("");
  const size_t flags_end = key.find("]$$");
  if (flags_end == std::string::npos) return true;
  entry.kernel = word_at(key, key.find_first_not_of(" \n", flags_end + 3));
  for (const std::string& line : split(key, "\n")) {
    const std::vector<std::string> words = split(line, " ");
    if (words.size() == 3 && words[0] == "#define")
      entry.traits.push_back({words[1], words[2], true});
  }

  const std::string package = installation.folder("humming");
  const std::string own = fmt::format("'-I{}/include'", package);
  const size_t own_at = key.find(own);
  if (package.empty() || own_at > flags_end) return true;
  if (key.starts_with("NVRTC"))
    key.replace(own_at + own.size(), flags_end - own_at - own.size(), kToolkit);
  replace_all(key, header_times(package + "/include"), kTimes);
  replace_all(key, package, package_placeholder("humming"));
  if (!contains(key, kTimes)) return true;
  entry.key = std::move(key);
  finding.bound.clear();
  return true;
}

std::vector<std::string> rename(const CacheEntry& entry, Installation& installation) {
  if (entry.key.empty()) return {};
  // A process has one installation.
  static const fs::path package = installation.folder("humming");
  static const std::string times = header_times(package / "include");
  static const std::set<std::string> toolkits = possible_toolkit_flags(installation);
  std::set<std::string> names;
  for (const std::string& toolkit :
       contains(entry.key, kToolkit) ? toolkits : std::set<std::string>{""}) {
    std::string signature = entry.key;
    replace_all(signature, package_placeholder("humming"), package.native());
    replace_all(signature, kToolkit, toolkit);
    replace_all(signature, kTimes, times);
    char hex[MD5_DIGEST_STRING_LENGTH];
    names.insert(
        MD5Data(reinterpret_cast<const uint8_t*>(signature.data()), signature.size(), hex));
  }
  return {names.begin(), names.end()};
}

// It keeps its locks in HOME, which a server may lack.
void move_locks(Environment& environment, Installation&) {
  if (variable("HUMMING_TMP_DIR").empty()) {
    environment["HUMMING_TMP_DIR"] = environment["HUMMING_CACHE_DIR"] + "/tmp";
  }
}

}  // namespace

Jit humming_jit() {
  return {.name = "humming",
          .variable = "HUMMING_CACHE_DIR",
          .requirements = {"humming"},
          .rules = {{"*/kernel.cubin", "kernel", describe_kernel},
                    {"*/kernel.cu", kData},
                    {"*/shims/*", kData},
                    {"*/signature.txt", kData},
                    {"*/cmdline.json", kData},
                    {"*/kernel_tmp.cubin", kLocal},
                    {"*.log", kData}},
          .configure = move_locks,
          .rename = rename};
}

}  // namespace cubinet
