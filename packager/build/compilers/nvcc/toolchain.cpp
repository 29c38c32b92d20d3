#include "build/compilers/nvcc/toolchain.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <regex>
#include <set>

#include "build/compilers/nvcc/dry_run.hpp"
#include "build/compilers/nvcc/preprocessed.hpp"
#include "build/compilers/tools.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr uint32_t kOldestToolkit = 12000;

fs::path find_nvcc(const std::string& given) {
  std::vector<std::string> places;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const char* home = std::getenv(variable);
    if (home == nullptr || *home == '\0' || !given.empty()) continue;
    if (!find_program(places.emplace_back(fmt::format("{}/bin/nvcc", home)))) {
      warn(fmt::format("{} is {}, which has no bin/nvcc; looking elsewhere", variable, home));
    }
  }
  places.insert(places.end(), {"nvcc", "/usr/local/cuda/bin/nvcc"});
  if (!given.empty()) places = {given};
  for (const std::string& place : places) {
    // nvcc finds the rest of the toolkit beside the name it is run by, so a link is followed.
    const auto found = find_program(place);
    if (!found) continue;
    const fs::path real = fs::canonical(*found);
    return real.filename() == "nvcc" ? real : *found;
  }
  stop("nvcc was not found{}. Install a CUDA toolkit, {} or later, and give its nvcc with --nvcc.",
       given.empty() ? " in CUDA_HOME, CUDA_PATH, PATH or /usr/local/cuda" : " at " + given,
       version_text(kOldestToolkit));
}

fs::path require_program(const std::string& name, std::string_view role, std::string_view option) {
  const auto found = find_program(name);
  if (!found)
    stop("the {} '{}' was not found. Install it, or give its path with {}.", role, name, option);
  return *found;
}

// A launcher also gets its settings and its storage's credentials, and a TMPDIR that outlasts this
// compile, since it may start a server.
std::vector<std::string> tool_environment(const fs::path& folder, bool launched) {
  std::vector<std::string> variables{"LC_ALL=C", "SOURCE_DATE_EPOCH=0",
                                     "TMPDIR=" + (launched ? temporary_root() : folder).string()};
  std::vector<std::string_view> passed{"PATH=", "HOME=", "LD_LIBRARY_PATH="};
  if (launched) passed.insert(passed.end(), {"SCCACHE_", "CCACHE_", "XDG_", "AWS_", "ACTIONS_"});
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (std::ranges::any_of(passed,
                            [&](std::string_view start) { return text.starts_with(start); }))
      variables.emplace_back(text);
  }
  return variables;
}

// nvcc puts the toolchain's own paths in double quotes on a shell command line.
void expect_quotable(const fs::path& path) {
  if (path.native().find_first_of("$`\"\\") == std::string::npos) return;
  stop(
      "nvcc would run part of the path {} as a command. Move the toolchain to a path without "
      "$, `, \" or \\.",
      path.string());
}

// Where separate packages leave the runtime's headers: CUDA 12's wheels, and conda.
std::vector<fs::path> runtime_headers_near(const fs::path& toolkit) {
  std::vector<fs::path> homes{toolkit.parent_path() / "cuda_runtime"};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    const char* home = std::getenv(variable);
    if (home != nullptr && *home != '\0') homes.emplace_back(home);
  }
  for (const fs::path& home : homes) {
    for (const char* below :
         {"include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"}) {
      if (access((home / below / "cuda_runtime.h").c_str(), F_OK) == 0) return {home / below};
    }
  }
  return {};
}

}  // namespace

Toolchain::Toolchain(const ToolchainOptions& options)
    : nvcc_(find_nvcc(options.nvcc)),
      host_compiler_(require_program(options.host_compiler.empty() ? "gcc" : options.host_compiler,
                                     "host compiler", "--host-compiler")),
      timeout_(options.timeout_seconds),
      passed_variables_(values_of_variables(options.variables)) {
  const fs::path launcher =
      options.launcher.empty() ? "" : require_program(options.launcher, "launcher", "--launcher");
  expect_quotable(nvcc_);
  expect_quotable(host_compiler_);
  const Scratch scratch;
  write_file(scratch.path() / "empty.cu", "");
  inspect_host_compiler(scratch.path());
  inspect_nvcc(scratch.path());
  add_cuda_headers({options.cuda_include_dirs.begin(), options.cuda_include_dirs.end()});
  for (const fs::path& folder : system_folders_)
    real_system_folders_.push_back(fs::weakly_canonical(folder));
  if (launcher.empty()) return;
  launcher_ =
      std::make_unique<Launcher>(launcher, command({nvcc_, "--version"}, scratch.path(), true));
}

void Toolchain::inspect_host_compiler(const fs::path& folder) {
  const Outcome outcome = run_tool(command(
      {host_compiler_, "-E", "-dM", "-v", "-x", "c++", "empty.cu", "-o", "macros"}, folder));
  if (!outcome.succeeded()) {
    stop(
        "the host compiler {} cannot preprocess C++. Install g++, or give another with "
        "--host-compiler. If it needs a variable of your environment, name that with "
        "--pass-env.\n{}",
        host_compiler_.string(), outcome.log);
  }
  host_macros_ = read_file(folder / "macros");
  host_setup_ = outcome.log;
  for (const std::string& line : split(outcome.log, "\n")) {
    if (host_version_.empty() && contains(line, " version ")) host_version_ = line;
  }
  for (const std::string& found : search_folders_in(outcome.log, false))
    system_folders_.emplace_back(found);
}

// `--dryrun` shows where the real tools are, even when nvcc is a wrapper script.
void Toolchain::inspect_nvcc(const fs::path& folder) {
  const Outcome version = run(command({nvcc_, "--version"}, folder));
  static const std::regex pattern(R"(, V((\d\d?)\.(\d\d?)\.\d+))");
  std::smatch parts;
  if (!version.succeeded() || !std::regex_search(version.log, parts, pattern)) {
    stop("{} does not answer as nvcc does. Give a CUDA toolkit's with --nvcc.\n{}", nvcc_.string(),
         version.log);
  }
  release_ = parts[1];
  version_ = 1000 * std::stoi(parts[2]) + 10 * std::stoi(parts[3]);
  if (version_ < kOldestToolkit) {
    stop("{} is CUDA {}; cubinet needs {} or later. Give a newer one with --nvcc.", nvcc_.string(),
         release_, version_text(kOldestToolkit));
  }

  const Outcome plan = run_nvcc({"--dryrun", "-ptx", "empty.cu"}, folder);
  std::map<std::string, std::string> settings = DryRun(plan.log).variables;
  if (!plan.succeeded() || !settings.contains("_HERE_")) {
    stop("nvcc {} does not work with the host compiler {}. Give another with --host-compiler.\n{}",
         release_, host_compiler_.string(), plan.log);
  }
  for (const std::string& word : split(plan.log, " \n")) {
    if (word[0] == '-' && !contains(word, "/")) implied_options_ += word + ' ';
  }
  tools_folder_ = settings["_HERE_"];
  expect_quotable(tools_folder_);
  binaries_ = {nvcc_, tools_folder_ / "nvcc", tools_folder_ / "nvcc.profile",
               fs::path(settings["NVVMIR_LIBRARY_DIR"]) / "libdevice.10.bc"};
  for (const char* name : {"cicc", "ptxas"}) {
    for (const std::string& place : split(settings["CICC_PATH"] + ':' + settings["PATH"], ":")) {
      if (!find_program(place + '/' + name)) continue;
      binaries_.push_back(fs::path(place) / name);
      (name == std::string_view("ptxas") ? ptxas_ : cicc_) = binaries_.back();
      break;
    }
  }
  std::vector<fs::path> toolkit_folders;
  for (const std::string& word : split(settings["INCLUDES"] + settings["SYSTEM_INCLUDES"], "\"")) {
    const size_t slash = word.find('/');
    if (slash != std::string::npos) toolkit_folders.emplace_back(word.substr(slash));
  }
  system_folders_.insert(system_folders_.begin(), toolkit_folders.begin(), toolkit_folders.end());
}

void Toolchain::add_cuda_headers(std::vector<fs::path> folders) {
  if (const auto runtime = system_header("cuda_runtime.h"); folders.empty() && !runtime) {
    folders = runtime_headers_near(fs::weakly_canonical(tools_folder_).parent_path());
  } else if (folders.empty() && !system_header("cuda/std/version") &&
             fs::is_directory(runtime->parent_path() / "cccl")) {
    // The host compiler finds the runtime's headers by itself, but not the CCCL among them.
    folders = {runtime->parent_path()};
  }
  for (const fs::path& given : folders) {
    if (!fs::is_directory(given))
      misuse("--cuda-include-dir names {}, which is not a folder.", given.string());
    const fs::path folder = fs::canonical(given);
    if (!is_shell_safe(folder.native()) ||
        folder.native().find_first_of(",=") != std::string::npos) {
      stop(
          "nvcc cannot be given the folder {}. Move it to a path of letters, digits and _+./- "
          "only.",
          folder.string());
    }
    added_folders_.push_back(folder);
    // From CUDA 13 on, CCCL has a folder of its own.
    if (fs::is_directory(folder / "cccl")) added_folders_.push_back(folder / "cccl");
  }
  system_folders_.insert(system_folders_.begin(), added_folders_.begin(), added_folders_.end());
}

// __DATE__ and __TIME__ follow SOURCE_DATE_EPOCH; this covers __TIMESTAMP__, and __FILE__ in the
// toolkit's headers.
std::vector<std::string> Toolchain::reproducible_flags() const {
  std::vector<std::string> flags{
      "-Xcompiler=-Wno-builtin-macro-redefined,-D__TIMESTAMP__=__DATE__"};
  if (is_shell_safe(tools_folder_.native()) &&
      tools_folder_.native().find_first_of(",=") == std::string::npos) {
    flags.push_back(
        fmt::format("-Xcompiler=-fmacro-prefix-map={0}=cuda,-fmacro-prefix-map={1}/..=cuda",
                    tools_folder_.parent_path().string(), tools_folder_.string()));
  }
  for (const fs::path& folder : added_folders_)
    flags.push_back(fmt::format("-Xcompiler=-fmacro-prefix-map={}=cuda", folder.string()));
  return flags;
}

// The innermost folder wins, so the rest of the name is what an #include says. The path is tried as
// it stands first, since a link inside a system folder may lead out of it.
std::optional<std::string> Toolchain::system_name(const fs::path& path) const {
  if (!path.is_absolute()) return std::nullopt;
  std::optional<std::string> name;
  size_t shortest = SIZE_MAX;
  const auto match = [&](const std::string& spelling, const std::vector<fs::path>& folders) {
    for (size_t i = 0; i < folders.size(); ++i) {
      const std::string prefix = folders[i] / "";
      if (!spelling.starts_with(prefix) || spelling.size() - prefix.size() >= shortest) continue;
      shortest = spelling.size() - prefix.size();
      name = fmt::format("<{}>/{}", i, spelling.substr(prefix.size()));
    }
  };
  match(path, system_folders_);
  match(path, real_system_folders_);
  std::error_code ignored;
  if (!name)
    match(fs::weakly_canonical(path.parent_path(), ignored) / path.filename(),
          real_system_folders_);
  return name;
}

std::vector<std::string> Toolchain::system_folder_names() const {
  std::vector<std::string> names(system_folders_.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("<{}>/", i);
  return names;
}

std::optional<fs::path> Toolchain::system_header(const std::string& included) const {
  for (const fs::path& folder : system_folders_) {
    if (access((folder / included).c_str(), F_OK) == 0)
      return fs::weakly_canonical(folder / included);
  }
  return std::nullopt;
}

std::optional<fs::path> Toolchain::system_path(std::string_view name) const {
  size_t index = SIZE_MAX;
  if (name.starts_with('<')) std::from_chars(name.data() + 1, name.data() + name.size(), index);
  if (index >= system_folders_.size() || !contains(name, "/")) return std::nullopt;
  return real_system_folders_[index].string() + std::string(name.substr(name.find('/')));
}

Command Toolchain::command(std::vector<std::string> arguments, const fs::path& folder,
                           bool through_launcher) const {
  std::vector<std::string> environment = tool_environment(folder, through_launcher);
  environment.insert(environment.end(), passed_variables_.begin(), passed_variables_.end());
  return {std::move(arguments), std::move(environment), folder, timeout_};
}

std::vector<std::string> Toolchain::nvcc_words(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {nvcc_, "-ccbin", host_compiler_});
  for (const fs::path& added : added_folders_) arguments.push_back("-I" + added.string());
  return arguments;
}

Outcome Toolchain::run_nvcc(std::vector<std::string> arguments, const fs::path& folder) const {
  return run_tool(command(nvcc_words(std::move(arguments)), folder));
}

fs::path Toolchain::tool(const std::string& name) const {
  for (const std::string& place : {(tools_folder_ / name).string(), name}) {
    if (const auto found = find_program(place)) return *found;
  }
  stop(
      "{0} was not found in {1} or on PATH. Install the package cuda-{0}, or nvidia-cuda-{0} "
      "with pip.",
      name, tools_folder_.string());
}

}  // namespace cubinet
