#include "toolchain/compiler.hpp"

#include <algorithm>
#include <csignal>
#include <regex>

#include "system/text.hpp"
#include "toolchain/elf.hpp"
#include "toolchain/scrub.hpp"

namespace cubinet {
namespace {

constexpr const char* kSourceFile = "cubinet_batch.cu";
constexpr const char* kDefinesFile = "cubinet_defines.h";

[[noreturn]] void failed(std::string summary, std::string log = "") {
  throw CompileFailure{std::move(summary), std::move(log)};
}

void expect_success(const Outcome& outcome) {
  if (outcome.succeeded()) return;
  if (outcome.timed_out)
    failed("the compiler hung and was stopped; --timeout sets the limit", outcome.log);

  if (outcome.signal == SIGKILL || outcome.exit_code == 128 + SIGKILL ||
      contains(outcome.log, "signal 9 ") || outcome.log.ends_with("Killed\n")) {
    failed("the compiler was killed, probably for lack of memory; try a lower -j", outcome.log);
  }
  if (contains(outcome.log, "out of memory") ||
      contains(outcome.log, "Memory allocation failure") || contains(outcome.log, "bad_alloc")) {
    failed("the compiler ran out of memory; try a lower -j", outcome.log);
  }
  const bool crashed =
      outcome.signal != 0 || outcome.exit_code > 128 || contains(outcome.log, "died due to");
  failed(crashed ? "the compiler crashed" : "it does not compile", outcome.log);
}

// Hands the compiler's output to `parse`. An exit status of 0 proves nothing.
template <typename Parse>
auto parse_output(const fs::path& file, const std::string& log, const Parse& parse) {
  std::string output = try_read_file(file).value_or("");
  if (output.empty()) failed("the compiler reported success, but its output is empty", log);
  try {
    return parse(std::move(output));
  } catch (const Error& error) {
    failed(fmt::format("the compiler reported success, but its output is {}", error.what()), log);
  }
}

// The prerequisites in a make rule, as the preprocessor escapes them.
std::vector<std::string> prerequisites(std::string_view rule, const fs::path& folder) {
  std::vector<std::string> names(1);
  for (size_t i = rule.find(':') + 1; i < rule.size(); ++i) {
    const char next = i + 1 < rule.size() ? rule[i + 1] : '\0';
    if ((rule[i] == '\\' && (next == ' ' || next == '#')) || (rule[i] == '$' && next == '$')) {
      names.back() += rule[++i];
    } else if (rule[i] == ' ' || rule[i] == '\n' || (rule[i] == '\\' && next == '\n')) {
      names.emplace_back();
    } else {
      names.back() += rule[i];
    }
  }
  std::erase_if(names, [&](const std::string& name) {
    const fs::path path = (folder / name).lexically_normal();
    return name.empty() || path == folder / kSourceFile || path == folder / kDefinesFile;
  });
  // A launcher may have made the source's path absolute.
  for (std::string& name : names) replace_all(name, folder.native() + '/', "");
  return names;
}

std::string with_real_paths(std::string log, const Sources& sources) {
  for (const Sources::Link& link : sources.links()) {
    replace_all(log, link.name + '/', (link.folder / "").lexically_normal().native());
  }
  return log;
}

// A debugger started in the manifest's folder finds the sources by these names.
std::string debug_name(const std::string& name, const Sources& sources,
                       const Toolchain& toolchain) {
  for (const Sources::Link& link : sources.links()) {
    if (!name.starts_with(link.name + '/') || link.written.is_absolute()) continue;
    return (link.written / name.substr(link.name.size() + 1)).lexically_normal();
  }
  return toolchain.system_name(name).value_or(name);
}

// Asked for apart, because ptxas stores its options in the cubin.
uint32_t spill_bytes(const Toolchain& toolchain, std::vector<std::string> arguments,
                     const fs::path& folder) {
  arguments.emplace_back("-Xptxas=-v");
  const Outcome outcome = toolchain.run_ptxas(arguments, folder);
  expect_success(outcome);
  static const std::regex pattern(R"((\d{1,9}) bytes spill stores)");
  uint32_t total = 0;
  for (std::sregex_iterator at(outcome.log.begin(), outcome.log.end(), pattern), end; at != end;
       ++at) {
    total += std::stoul((*at)[1]);
  }
  return total;
}

}  // namespace

bool can_batch(const Recipe& recipe) {
  return !recipe.line_info && !recipe.sources->hides_alignment_warning() &&
         std::ranges::none_of(recipe.flags, [](const std::string& flag) {
           return contains(flag, kAlignmentWarning);
         });
}

Translation translate(const Toolchain& toolchain, const Recipe& recipe,
                      std::span<const Instance> instances, uint64_t& peak_memory) {
  const Sources& sources = *recipe.sources;
  const std::string defines = generated_defines(recipe);
  const std::string source = generated_source(recipe, instances);
  // The source's absolute path is part of sccache's key.
  Hasher name;
  name.add(defines).add(source).add(recipe.target.name()).add(sources.fingerprint());
  name.add(recipe.debug ? "debug" : "release");
  const Scratch scratch(toolchain.has_launcher() ? to_hex(name.finish()) : "");
  const fs::path& folder = scratch.path();
  write_file(folder / kDefinesFile, defines);
  write_file(folder / kSourceFile, source);
  std::vector<std::string> arguments = recipe.flags;
  // Variants that give one `extern __shared__` array different alignments would all get the
  // first's. Made an error, the compiler's warning splits such a batch; -w would hide it.
  bool quiet = false;
  if (instances.size() > 1) {
    quiet = std::erase(arguments, "-w") + std::erase(arguments, "--disable-warnings") > 0;
    arguments.push_back(fmt::format("--diag-error={}", kAlignmentWarning));
  }
  for (const Sources::Link& link : sources.links()) {
    fs::create_directory_symlink(link.folder, folder / link.name);
    if (&link != sources.links().data()) arguments.push_back("-I" + link.name);
  }
  std::ranges::copy(toolchain.reproducible_flags(), std::back_inserter(arguments));
  arguments.push_back(fmt::format("-Xcompiler=-fmacro-prefix-map={}/=", folder.string()));
  // The host preprocessor is told directly: its -include comes before CUDA's own headers, and its
  // -MD costs no second pass.
  arguments.insert(arguments.end(),
                   {"-ptx", "-arch=" + recipe.target.name(), kSourceFile, "-o", "batch.ptx",
                    fmt::format("-Xcompiler=-include,{},-MD,-MF,batch.d", kDefinesFile)});
  Outcome outcome = toolchain.run_nvcc(arguments, folder, true);
  peak_memory = outcome.peak_memory;
  replace_all(outcome.log, folder.native() + '/', "");
  outcome.log = with_real_paths(std::move(outcome.log), sources);
  expect_success(outcome);

  Translation translation = parse_output(folder / "batch.ptx", outcome.log, [&](std::string ptx) {
    scrub_path_hashes(ptx);
    if (recipe.line_info) {
      scrub_debug_paths(ptx, folder, [&](const std::string& name) {
        return debug_name(name, sources, toolchain);
      });
    }
    const auto module = std::make_shared<const PtxModule>(std::move(ptx));
    if (module->has_debug_info() && !recipe.line_info) {
      failed(
          "the compiler added debug information unasked. If nvcc is a wrapper that adds -G or "
          "-lineinfo, move that flag to the manifest");
    }
    return Translation{module, read_tables(*module, instances), {}, quiet ? "" : outcome.log};
  });
  translation.reads = parse_output(folder / "batch.d", outcome.log, [&](const std::string& rule) {
    return prerequisites(rule, folder);
  });
  return translation;
}

std::string ptx_of(const Recipe& recipe, const PtxModule& module, const std::string& symbol) {
  return recipe.line_info ? module.without_initialisers({kEntriesTable, kConstantsTable})
                          : module.slice(symbol);
}

Artifact assemble(const Toolchain& toolchain, const Recipe& recipe, const std::string& ptx,
                  const Compiled& kernel, std::string& log) {
  const Scratch scratch;
  write_file(scratch.path() / "kernel.ptx", ptx);
  Target real = recipe.target;
  real.ptx = false;
  std::vector<std::string> arguments = recipe.flags;
  arguments.insert(arguments.end(),
                   {"-cubin", "-arch=" + real.name(), "kernel.ptx", "-o", "kernel.cubin"});
  const Outcome outcome = toolchain.run_ptxas(arguments, scratch.path());
  expect_success(outcome);
  log += outcome.log;

  Artifact artifact =
      parse_output(scratch.path() / "kernel.cubin", outcome.log, [&](const std::string& cubin) {
        const std::vector<Compiled> found = read_cubin(cubin);
        const auto own = std::ranges::find(found, kernel.symbol, &Compiled::symbol);
        if (own == found.end()) stop("a cubin without {}", kernel.symbol);
        return Artifact{*own, recipe.target.ptx ? ptx : cubin};
      });
  Compiled& compiled = artifact.compiled;
  compiled.constants = kernel.constants;
  compiled.ptx_version = kernel.ptx_version;
  compiled.toolkit = toolchain.version();
  compiled.debug = recipe.debug;
  if (compiled.stack_bytes > 0)
    compiled.spill_bytes = spill_bytes(toolchain, arguments, scratch.path());
  return artifact;
}

}  // namespace cubinet
