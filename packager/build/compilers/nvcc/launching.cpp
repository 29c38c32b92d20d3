// Sends the two steps of a compile through --launcher. Where sccache is better given one of nvcc's
// tools than nvcc itself, nvcc only says what it would run.
#include <algorithm>

#include "build/compilers/nvcc/dry_run.hpp"
#include "build/compilers/nvcc/toolchain.hpp"
#include "build/compilers/tools.hpp"
#include "common/system/failure.hpp"

namespace cubinet {
namespace {

// nvcc writes a tool as `ptxas` or as `"$CICC_PATH/cicc"`.
auto find_step(const DryRun& plan, std::string_view tool, const std::string& log) {
  const auto step = std::ranges::find_if(plan.commands, [&](const std::string& line) {
    return fs::path(split(line, " \"").at(0)).filename() == tool;
  });
  if (step == plan.commands.end())
    stop("this nvcc shows no {} command, so --launcher cannot be used with it.\n{}", tool, log);
  return step;
}

// No argument has a space: the manifest's flags and the working folder are safe for a shell.
std::vector<std::string> words_of(const std::string& step, const fs::path& tool) {
  std::vector<std::string> words = split(step, " \"");
  words[0] = tool;
  return words;
}

Command with_variables(Command command, const DryRun& plan) {
  std::erase_if(command.environment, [&](const std::string& setting) {
    return plan.variables.contains(setting.substr(0, setting.find('=')));
  });
  for (const auto& [name, value] : plan.variables)
    command.environment.push_back(fmt::format("{}={}", name, value));
  return command;
}

}  // namespace

// Given nvcc, sccache preprocesses the source twice, and that is most of what a hit costs.
Outcome Toolchain::run_front_end(std::vector<std::string> arguments, const fs::path& folder) const {
  if (!has_launcher()) return run_nvcc(std::move(arguments), folder);
  if (!launcher_->is_sccache())
    return launcher_->run(command(nvcc_words(std::move(arguments)), folder, true));

  // --keep gives the files between the steps the same names in every run, as the key needs.
  arguments.insert(arguments.end(), {"--dryrun", "--keep"});
  Outcome shown = run_nvcc(std::move(arguments), folder);
  if (!shown.succeeded()) return shown;
  const DryRun plan(shown.log);
  const auto cicc = find_step(plan, "cicc", shown.log);
  std::string log = plan.remarks;
  for (auto step = plan.commands.begin(); step != cicc; ++step) {
    Outcome outcome = run_tool(with_variables(command({"/bin/sh", "-c", *step}, folder), plan));
    log += outcome.log;
    if (outcome.succeeded()) continue;
    outcome.log = log;
    return outcome;
  }
  Outcome outcome =
      launcher_->run(with_variables(command(words_of(*cicc, cicc_), folder, true), plan));
  outcome.log.insert(0, log);
  return outcome;
}

// sccache knows ptxas, but not an nvcc that is given PTX.
Outcome Toolchain::run_ptxas(std::vector<std::string> arguments, const fs::path& folder) const {
  if (!has_launcher()) return run_nvcc(std::move(arguments), folder);
  arguments.emplace_back("--dryrun");
  Outcome shown = run_nvcc(std::move(arguments), folder);
  if (!shown.succeeded()) return shown;
  const DryRun plan(shown.log);
  return launcher_->run(
      command(words_of(*find_step(plan, "ptxas", shown.log), ptxas_), folder, true));
}

}  // namespace cubinet
