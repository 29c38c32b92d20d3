#include "build/compilers/nvcc/withheld.hpp"

#include <algorithm>

#include "common/system/child.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

// Conda and CI images set some flags for every nvcc, but these change no device code.
void refuse_flags_in(const std::string& name) {
  constexpr std::string_view kWithValue = " -ccbin --compiler-bindir -t --threads ";
  constexpr std::string_view kAlone =
      " -allow-unsupported-compiler --allow-unsupported-compiler -w --disable-warnings -v "
      "--verbose -Wno-deprecated-gpu-targets --Wno-deprecated-gpu-targets ";
  const std::vector<std::string> words = split(variable(name), " \t\r\n");
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string option = words[i].substr(0, words[i].find('='));
    if (contains(kWithValue, ' ' + option + ' ')) {
      if (option == words[i]) ++i;
    } else if (!contains(kAlone, ' ' + option + ' ')) {
      stop(
          "{} holds {}, but a build takes no flags from the environment. Unset it, and put those "
          "that you want in the manifest's `flags`.",
          name, option);
    }
  }
}

bool is_header(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

}  // namespace

WithheldVariables::WithheldVariables(const ToolchainOptions& options, const Toolchain& toolchain)
    : toolchain_(toolchain) {
  const auto is_passed = [&](const char* name) {
    return std::ranges::count(options.variables, name) > 0;
  };
  for (const char* name : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS",
                           "PTXAS_FLAGS", "OCG_FLAGS"}) {
    if (!is_passed(name)) refuse_flags_in(name);
  }
  for (const char* name : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
    if (is_passed(name)) continue;
    for (const std::string& folder : split(variable(name), ":")) {
      // A system folder keeps its place in the search, even if it is named again.
      const auto known = toolchain.system_name(fs::absolute(folder) / "x");
      if (!known || !known->ends_with(">/x")) folders_.emplace_back(name, folder);
    }
  }
}

void WithheldVariables::check_header(const std::string& name, const Sources* sources) const {
  const auto found = std::ranges::find_if(
      folders_, [&](const auto& each) { return is_header(each.second / name); });
  if (found == folders_.end() || name.starts_with('/')) return;
  // The manifest's folders and the toolkit's own come before those of a variable.
  const auto holds = [&](const Sources::Link& link) {
    return link.searched && is_header(link.folder / name);
  };
  if (sources != nullptr && std::ranges::any_of(sources->links(), holds)) return;
  const auto runtime = toolchain_.system_header("cuda_runtime.h");
  if (runtime && is_header(runtime->parent_path() / name)) return;
  const auto& [variable_name, folder] = *found;
  const auto used = toolchain_.system_header(name);
  if (used && try_read_file(*used) == try_read_file(folder / name)) return;
  stop(
      "nvcc would take {0} from {1}, which is in {2}, but a build does not get that variable. Give "
      "--external-include-dir {1} or --pass-env {2}, or unset it.",
      name, folder.string(), variable_name);
}

void WithheldVariables::check_includes(const Sources& sources, Snapshot& snapshot) const {
  if (folders_.empty()) return;
  for (const std::string& spelt : sources.pre_includes()) {
    if (spelt.starts_with('<')) check_header(spelt.substr(1, spelt.size() - 2), &sources);
  }
  for (const auto& [file, digest] : sources.closure()) {
    for (const Include& include : snapshot.source(file)->includes) {
      if (!include.quoted || !is_header(file.parent_path() / include.name))
        check_header(include.name, &sources);
    }
  }
}

void WithheldVariables::check_reads(const std::vector<std::string>& files) const {
  if (folders_.empty()) return;
  for (const std::string& file : files) {
    if (file.starts_with('<')) check_header(file.substr(file.find('/') + 1), nullptr);
  }
}

}  // namespace cubinet
