#include "record/tools.hpp"

#include <fmt/format.h>

#include "common/system/process.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

std::string in_tools(const std::string& path) {
  return fmt::format("{}/{}/{}", root_placeholder(), kTools, path);
}

// Where the JITs look. Under another replay, that one's script is not taken for the real program.
std::optional<fs::path> real_program(const VersionQuery& compiler) {
  std::vector<std::string> places{variable(compiler.variable)};
  const bool nvcc = compiler.program == "nvcc";
  for (const char* home : {"CUDA_HOME", "CUDA_PATH"}) {
    if (nvcc && !variable(home).empty()) places.push_back(variable(home) + "/bin/nvcc");
  }
  places.push_back(compiler.program);
  if (nvcc) places.emplace_back("/usr/local/cuda/bin/nvcc");
  for (const std::string& place : places) {
    auto found = find_program(place);
    if (found && !contains(found->native(), kTools)) return found;
  }
  return std::nullopt;
}

// The end of a script. It uses only what a shell has built in.
std::string hand_over(const std::string& program) {
  return fmt::format(R"({{
  echo "$PWD {0} $*"
  for word; do
    case $word in *.cu) while IFS= read -r line; do printf '%s\n' "$line"; done <"$word" ;; esac
  done
}} >{1}/{2}/$$
echo "cubinet: the recording lacks this kernel, and there is no {0} to compile it." \
  "Record it with 'cubinet record --base', or install {0}." >&2
exit 1
)",
                     program, root_placeholder(), kRefused);
}

std::string hand_over(const std::string& program, const std::optional<fs::path>& real) {
  return real ? fmt::format("exec {} \"$@\"\n", shell_quote(real->native())) : hand_over(program);
}

}  // namespace

std::vector<Answer> ask_compiler(const VersionQuery& compiler) {
  const auto program = compiler.program.empty() ? std::nullopt : real_program(compiler);
  if (!program) return {};
  std::vector<Answer> answers;
  for (const std::string& argument : compiler.arguments) {
    // g++ repeats the name that it was called by, and Inductor hashes its untranslated answer.
    Command command{{*program, argument}, current_environment()};
    command.environment.insert(command.environment.begin(), "LC_ALL=C");
    Outcome outcome = run(command);
    replace_all(outcome.log, program->native(), compiler.program);
    if (outcome.succeeded()) answers.push_back({compiler.program, argument, outcome.log});
  }
  return answers;
}

Tools::Tools(WorkspacePlan& plan, Environment& environment)
    : plan_(plan), environment_(environment) {
  plan_.folders.insert({kTools, kRefused});
  // Last on PATH, so that these scripts are found only where the real program is not.
  const std::string path = variable("PATH");
  environment_["PATH"] = (path.empty() ? "/usr/bin:/bin" : path) + ':' + in_tools("bin");
  // The key of Triton's launchers holds what `file` says of Python, and slim images lack `file`.
  add_script("bin/file", R"(case "$# $1 $2" in
  "2 -b "*/python*) echo "ELF 64-bit LSB executable" ;;
  *) echo "file: not found" >&2; exit 127 ;;
esac
)");
}

std::string Tools::add_script(const std::string& path, const std::string& body) {
  plan_.files.try_emplace(fmt::format("{}/{}", kTools, path),
                          WorkspacePlan::File{.script = "#!/bin/sh\n" + body});
  return in_tools(path);
}

void Tools::add_compiler(const VersionQuery& compiler, const std::vector<Answer>& answers) {
  if (answers.empty() || compiler.program.empty()) return;
  const auto real = real_program(compiler);
  if (real && compiler.variable.empty()) return;
  std::string body = "case $* in\n";
  for (const Answer& answer : answers) {
    body += fmt::format("  {}) printf %s {}; exit ;;\n", shell_quote(answer.argument),
                        shell_quote(answer.output));
  }
  body += "esac\n" + hand_over(compiler.program, real);
  // A real toolkit stays the one that `which nvcc` finds, since JITs take their headers from it.
  const std::string script = add_script((real ? "recorded/" : "bin/") + compiler.program, body);
  if (!compiler.variable.empty()) environment_[compiler.variable] = script;
  if (!real && compiler.program == "nvcc" && !fs::exists(variable("CUDA_HOME")) &&
      !fs::exists(variable("CUDA_PATH"))) {
    environment_["CUDA_HOME"] = "";
    environment_["CUDA_PATH"] = fmt::format("{}/{}", root_placeholder(), kTools);
  }
}

void Tools::add_ninja(const std::map<std::string, std::string>& inputs) {
  if (inputs.empty()) return;
  std::string body = "case $PWD in\n";
  for (const auto& [folder, digest] : inputs) {
    body += fmt::format("  {}/{}) recorded={} ;;\n", root_placeholder(), shell_quote(folder),
                        shell_quote(digest));
  }
  // Once Ninja has built there, the library is no longer the recorded one.
  body += fmt::format(R"sh(  *) recorded= ;;
esac
[ -n "$recorded" ] && [ ! -e .ninja_log ] && [ "$({} ninja-inputs)" = "$recorded" ] && exit
)sh",
                      shell_quote(fs::read_symlink("/proc/self/exe").native()));
  add_script("first/ninja", body + hand_over("ninja", real_program({"ninja"})));
  environment_["PATH"] = in_tools("first") + ':' + environment_["PATH"];
}

}  // namespace cubinet
