#include "record/tools.hpp"

#include <fmt/ranges.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "common/system/failure.hpp"
#include "common/system/process.hpp"
#include "common/system/text.hpp"
#include "common/system/tree.hpp"
#include "record/embedded.hpp"

namespace cubinet {
namespace {

// No variable has such a name, so no cache does.
constexpr const char* kTools = "cubinet-tools";

// The key of Triton's host libraries holds what `file` says of Python, and slim images lack `file`.
constexpr const char* kFileScript = R"(#!/bin/sh
case "$# $1 $2" in
  "2 -b "*/python*) echo "ELF 64-bit LSB executable" ;;
  *) echo "file: not found" >&2; exit 127 ;;
esac
)";

// The end of a script whose program is missing. It uses only what a shell has built in.
constexpr const char* kRefusal = R"(source=
for word; do
  case $word in *.cu) while IFS= read -r line; do source="$source $line"; done <"$word" ;; esac
done
[ -e "$CUBINET_EVENTS" ] &&
  printf 'refused\t%s\t%s\t%s\t%s\n' "$PWD" "${0##*/}" "$*" "$source" >>"$CUBINET_EVENTS"
echo "cubinet: the recording lacks this kernel, and there is no ${0##*/} to compile it." \
  "Record it with 'cubinet record --base', or install ${0##*/}." >&2
exit 1
)";

// Under another replay, that one's script is not taken for the real program.
std::optional<fs::path> real_program(const std::string& name) {
  auto found = find_program(name);
  return found && contains(found->native(), kTools) ? std::nullopt : found;
}

std::string named_toolkit() {
  return variable(variable("CUDA_HOME").empty() ? "CUDA_PATH" : "CUDA_HOME");
}

// Where JITs look for it. If a variable names a toolkit, they look nowhere else.
std::optional<fs::path> toolkit_nvcc() {
  if (!named_toolkit().empty()) return real_program(named_toolkit() + "/bin/nvcc");
  const auto on_path = real_program("nvcc");
  return on_path ? on_path : real_program("/usr/local/cuda/bin/nvcc");
}

bool has_host_compiler() { return real_program("c++") || real_program("g++"); }

// SGLang brings a toolkit in wheels, and compiles with it on a machine that has no other.
std::optional<fs::path> wheels_nvcc(Installation& installation) {
  if (!named_toolkit().empty() || !has_host_compiler() || installation.folder("sglang").empty())
    return std::nullopt;
  std::error_code absent;
  const fs::path wheels = installation.folder("torch").parent_path() / "nvidia";
  for (const auto& entry : fs::directory_iterator(wheels, absent)) {
    if (auto nvcc = real_program(entry.path() / "bin/nvcc")) return nvcc;
  }
  return std::nullopt;
}

// A search path of this process, without the tools of a replay that it runs under.
std::vector<std::string> own_entries(const char* name) {
  std::vector<std::string> entries;
  const std::string value = variable(name);
  for (size_t at = 0, end = 0; !value.empty() && at <= value.size(); at = end + 1) {
    end = std::min(value.find(':', at), value.size());
    const std::string entry = value.substr(at, end - at);
    if (!contains(entry, kTools)) entries.push_back(entry);
  }
  return entries;
}

void prepend(Environment& environment, const char* name, const fs::path& entry) {
  std::vector<std::string> entries = own_entries(name);
  entries.insert(entries.begin(), entry);
  environment[name] = fmt::format("{}", fmt::join(entries, ":"));
}

// Gives the answers, and hands all else to `real`.
std::string stand_in(const std::string& program, const std::vector<Answer>& answers,
                     const std::optional<fs::path>& real) {
  std::string script = "#!/bin/sh\ncase $* in\n";
  for (const Answer& answer : answers) {
    if (answer.program != program) continue;
    script += fmt::format("  {}) printf %s {}; exit ;;\n", shell_quote(answer.argument),
                          shell_quote(answer.output));
  }
  return script + "esac\n" +
         (real ? fmt::format("exec {} \"$@\"\n", shell_quote(real->native())) : kRefusal);
}

bool has_nvcc(const std::vector<Answer>& answers) {
  return std::ranges::count(answers, "nvcc", &Answer::program) > 0;
}

// What agent/command.py reads: where each package lies, and which caches were filled for it.
std::string package_settings(const std::vector<Jit>& jits, const Fit& fit, bool is_recording,
                             Installation& installation) {
  std::string lines;
  for (const Package& package : known_packages()) {
    const auto folder = installation.python().folders.find(package.name);
    if (folder == installation.python().folders.end()) continue;
    lines += fmt::format("package\t{}\t{}", package.name, folder->second.string());
    for (const Jit& jit : jits) {
      const bool is_filled = !is_recording || std::ranges::any_of(fit.parts, [&](const auto& part) {
        return part.part->jit == jit.name;
      });
      if (is_filled && std::ranges::count(jit.requirements, package.name) > 0)
        lines += '\t' + jit.variable;
    }
    lines += '\n';
  }
  return lines;
}

// The files of the tools' folder, and its links to other folders.
struct Layout {
  std::map<std::string, std::string> files;
  std::map<std::string, fs::path> links;

  fs::path publish(const fs::path& root) const {
    Hasher hasher;
    for (const auto& [path, content] : files) hasher.add(path).add(content);
    for (const auto& [path, target] : links) hasher.add(path).add(target.native());
    fs::path folder = root / kTools / to_hex(hasher.finish()).substr(0, 12);
    const auto is_whole = [&](const auto& file) {
      std::error_code absent;
      return fs::file_size(folder / file.first, absent) == file.second.size();
    };
    if (std::ranges::all_of(files, is_whole)) return folder;
    fs::create_directories(folder);
    for (const auto& [path, target] : links) {
      if (symlink(target.c_str(), (folder / path).c_str()) != 0 && errno != EEXIST)
        io_failure("write", folder / path);
    }
    for (const auto& [path, content] : files) {
      NewFile file(folder / path);
      file.append(content);
      fchmod(file.descriptor(), 0700);
      file.publish(false);
    }
    return folder;
  }
};

// Makes the tools' folder pass for a toolkit, with all but the programs of the one that is named or
// that lies in wheels.
void add_toolkit(const std::vector<Answer>& answers, const std::optional<fs::path>& in_wheels,
                 Layout& layout) {
  layout.files["bin/nvcc"] =
      stand_in("nvcc", answers, in_wheels ? in_wheels : real_program("nvcc"));
  const fs::path root =
      in_wheels ? in_wheels->parent_path().parent_path() : fs::path(named_toolkit());
  std::error_code absent;
  for (const char* name : {"include", "lib", "lib64", "nvvm"}) {
    const fs::path real = fs::canonical(root / name, absent);
    if (!absent && !root.empty()) layout.links[name] = real;
  }
  // PyTorch names "lib" in its build files unless this exists.
  if (!layout.links.contains("lib64") && !layout.links.contains("lib"))
    layout.links["lib64"] = "bin";
}

}  // namespace

std::vector<Answer> ask_compilers(const Observations& seen) {
  std::vector<Answer> answers;
  auto queries = seen.queries;
  // PyTorch asks more of a compiler whose real name it does not know.
  for (const auto& [question, path] : seen.queries) {
    if (question.first.ends_with("nvcc") || question.first.ends_with("ninja")) continue;
    for (const char* more : {"--version", "-v"}) queries.insert({{question.first, more}, path});
  }
  // vLLM turns its JITs off unless it finds these two.
  if (const auto nvcc = toolkit_nvcc()) queries[{"nvcc", "--version"}] = *nvcc;
  if (const auto ninja = real_program("ninja")) queries.insert({{"ninja", "--version"}, *ninja});
  for (const auto& [question, path] : queries) {
    const auto& [called, arguments] = question;
    const std::string program = fs::path(called).filename();
    // Triton brings its own ptxas.
    if (program == "ptxas" || !real_program(path)) continue;
    // g++ repeats the name that it was called by, and Inductor hashes its untranslated answer.
    Command command{split(arguments, " "), current_environment()};
    command.arguments.insert(command.arguments.begin(), path);
    command.environment.insert(command.environment.begin(), "LC_ALL=C");
    Outcome outcome = run(command);
    replace_all(outcome.log, path.native(), called);
    const Answer answer{program, arguments, outcome.log};
    if (outcome.succeeded() && std::ranges::count(answers, answer) == 0) answers.push_back(answer);
  }
  // The first of nvcc's answers stands for its version.
  std::ranges::stable_partition(answers,
                                [](auto& answer) { return answer.argument == "--version"; });
  return answers;
}

void add_new_answers(const std::vector<Answer>& from, std::vector<Answer>& into) {
  for (const Answer& answer : from) {
    const auto is_it = [&](const Answer& known) {
      return known.program == answer.program && known.argument == answer.argument;
    };
    if (std::ranges::none_of(into, is_it)) into.push_back(answer);
  }
}

void install_tools(const fs::path& root, const std::vector<Jit>& jits, const Fit& fit,
                   const ToolOptions& options, Installation& installation,
                   Environment& environment) {
  Layout layout;
  for (const auto& [path, content] : embedded_files()) layout.files.emplace(path, content);
  layout.files["bin/file"] = kFileScript;
  std::string settings = package_settings(jits, fit, options.is_recording, installation);

  const auto nvcc = toolkit_nvcc();
  const auto in_wheels = nvcc ? std::nullopt : wheels_nvcc(installation);
  std::vector<Answer> answers;
  std::map<std::string, std::string> scripts;  // by the variable that names them
  for (const FittingPart& each : fit.parts) {
    const Part& part = *each.part;
    add_new_answers(part.answers, answers);
    const Jit& jit = *std::ranges::find(jits, label_of(part), &Jit::label);
    if (jit.nvcc_variable.empty() || !has_nvcc(part.answers) || scripts.contains(jit.nvcc_variable))
      continue;
    auto chosen = real_program(variable(jit.nvcc_variable));
    if (!chosen) chosen = nvcc ? nvcc : in_wheels;
    scripts[jit.nvcc_variable] = jit.name + "/nvcc";
    layout.files.emplace(jit.name + "/nvcc", stand_in("nvcc", part.answers, chosen));
  }
  const bool lacks_toolkit = has_nvcc(answers) && !nvcc;
  if (lacks_toolkit) add_toolkit(answers, in_wheels, layout);
  bool lacks_compiler = lacks_toolkit;
  for (const Answer& answer : answers) {
    // The name comes from the archive, so it must not be a path.
    const bool is_name = !answer.program.empty() && answer.program[0] != '.' &&
                         answer.program.find_first_of({'/', '\0'}) == std::string::npos;
    if (!is_name || answer.program == "nvcc" || real_program(answer.program)) continue;
    layout.files.emplace("bin/" + answer.program, stand_in(answer.program, answers, {}));
    lacks_compiler |= answer.program != "ninja";
  }
  if (lacks_compiler || !has_host_compiler()) settings += "lacks\tcompiler\n";
  if (options.is_recording) settings += "record\n";
  if (options.explains) settings += "explain\n";
  layout.files["settings"] = settings;

  const fs::path folder = layout.publish(root);
  environment["CUBINET_TOOLS"] = folder;
  for (const auto& [name, script] : scripts) environment[name] = folder / script;
  if (lacks_toolkit)
    environment[variable("CUDA_HOME").empty() ? "CUDA_PATH" : "CUDA_HOME"] = folder;
  // Last on PATH, so that these scripts are found only where the real program is not.
  const std::string path = fmt::format("{}", fmt::join(own_entries("PATH"), ":"));
  environment["PATH"] = (path.empty() ? "/usr/bin:/bin" : path) + ':' + (folder / "bin").native();
  prepend(environment, "PYTHONPATH", folder / "python");
  if (options.watches_compilers) {
    std::vector<std::string> libraries = own_entries("LD_PRELOAD");
    libraries.push_back(folder / "watcher.so");
    environment["LD_PRELOAD"] = fmt::format("{}", fmt::join(libraries, ":"));
  }
  // PyTorch asks for the user's name, which an arbitrary ID in a container lacks.
  if (variable("USER").empty() && variable("LOGNAME").empty() && getpwuid(getuid()) == nullptr)
    environment["USER"] = fmt::format("user{}", getuid());
}

}  // namespace cubinet
