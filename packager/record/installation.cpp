#include "record/installation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>

#include "common/system/jobs.hpp"
#include "common/system/resources.hpp"
#include "common/system/text.hpp"
#include "common/system/tree.hpp"
#include "record/distributions.hpp"
#include "record/gpu_model.hpp"

namespace cubinet {
namespace {

// The rest of the first line that starts with `start`, without spaces, quotes and "=".
std::string value_after(const fs::path& file, const std::string& start) {
  const std::string text = '\n' + try_read_file(file).value_or("");
  const size_t at = text.find('\n' + start);
  if (at == std::string::npos) return "";
  const size_t from = at + 1 + start.size();
  const auto words = split(text.substr(from, text.find('\n', from) - from), " \r='\"");
  return words.empty() ? "" : words[0];
}

// A digest that takes long to make is kept for as long as its files' statuses stay the same.
template <typename Make>
std::string remembered(const Store& store, const std::string& statuses, const Make& make) {
  const Digest key = Hasher().add("package").add(statuses).finish();
  if (auto known = store.get(key)) return std::move(*known);
  std::string digest = to_hex(make());
  store.put(key, digest);
  return digest;
}

// RECORD lists each installed file with its hash. Only the package's own files count: bytecode,
// scripts and the order of the lines differ between two installs of one wheel.
Digest digest_of_record(const fs::path& record, const std::string& prefix) {
  const std::string text = try_read_file(record).value_or("");
  std::vector<std::string_view> lines;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    const std::string_view line(&text[at], end - at);
    if (line.starts_with(prefix) && contains(line, ",sha256=") && !contains(line, ".pyc,")) {
      lines.push_back(line.substr(0, line.rfind(',')));
    }
  }
  std::ranges::sort(lines);
  return digest_of(fmt::format("{}", fmt::join(lines, "\n")));
}

std::string digest_of_headers(const fs::path& folder, const Store& store) {
  std::vector<std::string> files;
  std::string statuses = folder;
  for (const auto& [path, status] : list_tree(folder)) {
    if (S_ISDIR(status.st_mode) || contains(path, "__pycache__")) continue;
    files.push_back(path);
    (statuses += path) += status_text(status);
  }
  return remembered(store, statuses, [&] {
    std::vector<Digest> digests(files.size());
    parallel_for(files.size(), available_cores(), [&](size_t i) {
      digests[i] = digest_of(try_read_file(folder / files[i]).value_or(""));
    });
    Hasher all;
    for (size_t i = 0; i < files.size(); ++i) all.add(files[i]).add(digests[i]);
    return all.finish();
  });
}

// A digest of the instruction sets that a compiler may use. PyTorch's variable narrows those.
std::string cpu_features() {
  std::ifstream info("/proc/cpuinfo");
  std::string line;
  while (std::getline(info, line) && !line.starts_with("flags") && !line.starts_with("Features")) {
  }
  Hasher hasher;
  for (const std::string& flag : split(line, " \t")) {
    for (const char* family : {"sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "gfni", "vaes",
                               "vpclmul", "asimd", "sve", "sme", "bf16", "i8mm"}) {
      if (flag.starts_with(family)) hasher.add(flag);
    }
  }
  return to_hex(hasher.add(variable("ATEN_CPU_CAPABILITY")).finish()).substr(0, 8);
}

}  // namespace

const Python& Installation::python() {
  if (python_) return *python_;
  std::vector<std::string> names;
  for (const Package& package : packages_) {
    for (const std::string& path : package.folders) names.push_back(path.substr(0, path.find('/')));
  }
  return python_.emplace(interpreter_ ? ask_python(*interpreter_, search_path_, names, store_)
                                      : Python{});
}

void Installation::use_python(const fs::path& interpreter, const std::string& search_path) {
  interpreter_ = interpreter;
  search_path_ = search_path;
  python_.reset();
  states_.clear();
}

const Package* Installation::find(const std::string& name) const {
  const auto found = std::ranges::find(packages_, name, &Package::name);
  return found == packages_.end() ? nullptr : &*found;
}

fs::path Installation::folder(const std::string& package) {
  for (const std::string& path : find(package)->folders) {
    const auto top = python().folders.find(path.substr(0, path.find('/')));
    if (top == python().folders.end()) continue;
    fs::path found = top->second.string() + path.substr(top->first.size());
    if (fs::exists(found / "__init__.py")) return found;
  }
  return {};
}

// It lies beside the package, so a checkout on PYTHONPATH is not taken for an installed copy.
fs::path Installation::metadata_folder(const Package& package) {
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder(package.name).parent_path(), unreadable)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".dist-info") &&
        std::ranges::count(package.distributions, name.substr(0, name.find('-'))) > 0) {
      return entry.path();
    }
  }
  return {};
}

std::string Installation::version(const std::string& package) {
  const fs::path path = folder(package);
  if (path.empty()) return "";
  const fs::path metadata = metadata_folder(*find(package));
  std::string found = metadata.empty() ? "" : value_after(metadata / "METADATA", "Version:");
  for (const char* file : {"_version.py", "version.py", "__init__.py"}) {
    if (found.empty()) found = value_after(path / file, "__version__ ");
  }
  return found.empty() ? "unknown" : found;
}

std::string Installation::build_of(const Package& package) {
  const fs::path path = folder(package.name);
  if (path.empty()) return "";
  Hasher build;
  build.add(read_file(path / "__init__.py"));
  if (const fs::path metadata = metadata_folder(package); !metadata.empty()) {
    const fs::path record = metadata / "RECORD";
    build.add(remembered(store_, record.native() + status_text(record),
                         [&] { return digest_of_record(record, path.filename().string() + '/'); }));
  }
  if (!package.headers.empty()) build.add(digest_of_headers(path / package.headers, store_));
  return to_hex(build.finish()).substr(0, 32);
}

std::vector<std::string> Installation::readers_of(const std::string& cache_variable) {
  return cubinet::readers_of(cache_variable, python(), store_);
}

const Requirement& Installation::state(const std::string& name) {
  if (const auto known = states_.find(name); known != states_.end()) return known->second;
  Requirement found{name};
  if (name == kGpu) {
    found.version = gpu_model();
  } else if (name == kCapability) {
    found.version = compute_capability(store_);
  } else if (name == kPython) {
    found.version = python().abi;
  } else if (name == kProcessor) {
    utsname system{};
    uname(&system);
    found.version = system.machine;
  } else if (name == kCpuFeatures) {
    found.version = cpu_features();
  } else if (name == kNvccFlags) {
    const std::string flags = variable("NVCC_PREPEND_FLAGS") + '\n' + variable("NVCC_APPEND_FLAGS");
    if (flags.size() > 1) found.version = to_hex(digest_of(flags)).substr(0, 8);
  } else if (name.starts_with(kDistribution)) {
    found.version = distribution_version(name, python());
  } else if (const Package* package = find(name)) {
    found.version = version(name);
    found.build = build_of(*package);
  }
  return states_[name] = found;
}

Digest Installation::digest() {
  std::vector<std::string> names{kGpu, kPython, kProcessor, kCpuFeatures, kNvccFlags};
  for (const Package& package : packages_) names.push_back(package.name);
  Hasher hasher;
  for (const std::string& name : names) hasher.add(state(name).version).add(state(name).build);
  return hasher.finish();
}

}  // namespace cubinet
