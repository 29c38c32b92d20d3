#include "build/compilers/nvcc/steps.hpp"

#include <algorithm>

#include "build/binary/elf.hpp"
#include "build/binary/ptx_interface.hpp"
#include "build/compilers/nvcc/scrub.hpp"
#include "build/compilers/tools.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr const char* kSourceFile = "cubinet_batch.cu";
constexpr const char* kPreprocessedFile = "cubinet_inputs.cu";
constexpr const char* kDefinesFile = "cubinet_defines.h";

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
    return name.empty() || path == folder / kSourceFile || path == folder / kPreprocessedFile ||
           path == folder / kDefinesFile;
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
  return spill_bytes_in(outcome.log);
}

std::string portable_name(const Toolchain& toolchain, const fs::path& folder, std::string name) {
  replace_all(name, folder.native() + '/', "");
  return toolchain.system_name(name).value_or(name);
}

std::vector<std::string> files_read(const Toolchain& toolchain, const fs::path& folder,
                                    const std::string& log) {
  std::vector<std::string> names =
      parse_output(folder / "batch.d", log,
                   [&](const std::string& rule) { return prerequisites(rule, folder); });
  for (std::string& name : names) name = portable_name(toolchain, folder, name);
  return names;
}

// Lays out the folder in which nvcc runs, and returns the arguments that every run there has.
std::vector<std::string> prepare(const Toolchain& toolchain, const Recipe& recipe,
                                 const fs::path& folder) {
  write_file(folder / kDefinesFile, generated_defines(recipe));
  std::vector<std::string> arguments = recipe.flags;
  for (const Sources::Link& link : recipe.sources->links()) {
    fs::create_directory_symlink(link.folder, folder / link.name);
    if (link.searched) arguments.push_back("-I" + link.name);
  }
  std::ranges::copy(toolchain.reproducible_flags(), std::back_inserter(arguments));
  // The host preprocessor is told directly: its -include comes before CUDA's own headers, and its
  // -MD costs no second pass.
  arguments.insert(arguments.end(),
                   {fmt::format("-Xcompiler=-fmacro-prefix-map={}/=", folder.string()),
                    fmt::format("-Xcompiler=-include,{},-MD,-MF,batch.d", kDefinesFile),
                    "-arch=" + recipe.target.name()});
  return arguments;
}

Symbols symbols_of(const std::vector<Compiled>& kernels) {
  Symbols symbols;
  for (const Compiled& kernel : kernels) symbols.push_back(kernel.symbol);
  return symbols;
}

}  // namespace

bool stands_alone(const PtxModule& module, const std::vector<Compiled>& kernels,
                  const std::vector<std::string>& realigned) {
  const Symbols symbols = symbols_of(kernels);
  for (const std::string& array : module.dynamic_shared(symbols)) {
    // The array's symbol may be mangled.
    if (std::ranges::any_of(realigned, [&](const auto& name) { return contains(array, name); }))
      return false;
  }
  return module.is_independent(symbols) && !module.may_call_outside(symbols);
}

Preprocessed preprocess(const Toolchain& toolchain, const Recipe& recipe) {
  const Scratch scratch;
  const fs::path& folder = scratch.path();
  write_file(folder / kPreprocessedFile, generated_source(recipe, {}));
  std::vector<std::string> arguments = prepare(toolchain, recipe, folder);
  // -dD keeps the macros, which a variant's entry and constants may use. -v lists the folders.
  arguments.insert(arguments.end(),
                   {"-E", kPreprocessedFile, "-o", "inputs.ii", "-Xcompiler=-dD,-v"});
  Outcome outcome = toolchain.run_nvcc(arguments, folder);
  if (!outcome.succeeded()) {
    constexpr std::string_view kListEnd = "End of search list.\n";
    if (const size_t at = outcome.log.find(kListEnd); at != std::string::npos)
      outcome.log.erase(0, at + kListEnd.size());
    outcome.log = with_real_paths(std::move(outcome.log), *recipe.sources);
    toolchain.stop_if_mixed(outcome.log);
    expect_success(outcome);
  }
  const std::vector<std::string> reads = files_read(toolchain, folder, "");
  return parse_output(folder / "inputs.ii", "", [&](const std::string& text) {
    return read_preprocessed(text, outcome.log, reads, [&](const std::string& name) {
      return portable_name(toolchain, folder, name);
    });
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
  write_file(folder / kSourceFile, source);
  std::vector<std::string> arguments = prepare(toolchain, recipe, folder);
  // This warning, that an array's alignments differ, would be of the batch's own making.
  if (instances.size() > 1) arguments.emplace_back("--diag-suppress=1886");
  arguments.insert(arguments.end(), {"-ptx", kSourceFile, "-o", "batch.ptx"});
  Outcome outcome = toolchain.run_front_end(arguments, folder);
  peak_memory = outcome.peak_memory;
  replace_all(outcome.log, folder.native() + '/', "");
  outcome.log = with_real_paths(std::move(outcome.log), sources);
  suggest_exact_target(outcome, recipe.target);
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
    return Translation{module, read_tables(*module, instances), {}, outcome.log};
  });
  translation.reads = files_read(toolchain, folder, outcome.log);
  return translation;
}

std::string ptx_of(const Recipe& recipe, const PtxModule& module,
                   const std::vector<Compiled>& kernels) {
  const Symbols symbols = symbols_of(kernels);
  if (module.may_call_outside(symbols)) {
    failed(
        "it calls a virtual function or a function pointer that may come from another kernel. Each "
        "artifact is a module of its own, and cannot call into another. Give one `module` to this "
        "kernel and to all in its source that make such objects or take such addresses; or pass an "
        "index and choose the function here");
  }
  if (!recipe.line_info) return module.slice(symbols);
  return module.describes_variables() ? module.without_initialisers(table_names(kernels.size()))
                                      : module.slice_with_lines(symbols);
}

Artifact assemble(const Toolchain& toolchain, const Recipe& recipe, const PtxModule& module,
                  const std::vector<Compiled>& kernels, std::string& log) {
  const std::string ptx = ptx_of(recipe, module, kernels);
  const Scratch scratch;
  write_file(scratch.path() / "kernel.ptx", ptx);
  Target real = recipe.target;
  real.ptx = false;
  std::vector<std::string> arguments = recipe.flags;
  arguments.insert(arguments.end(),
                   {"-cubin", "-arch=" + real.name(), "kernel.ptx", "-o", "kernel.cubin"});
  const Outcome outcome = toolchain.run_ptxas(arguments, scratch.path());
  suggest_exact_target(outcome, recipe.target);
  expect_success(outcome);
  log += outcome.log;

  Artifact artifact =
      parse_output(scratch.path() / "kernel.cubin", outcome.log, [&](const std::string& cubin) {
        const std::vector<Compiled> found = read_cubin(cubin);
        Artifact made{{}, recipe.target.ptx ? ptx : cubin, module.globals(symbols_of(kernels))};
        for (const Compiled& kernel : kernels) {
          const auto own = std::ranges::find(found, kernel.symbol, &Compiled::symbol);
          if (own == found.end()) stop("a cubin without {}", kernel.symbol);
          made.kernels.push_back(*own);
        }
        return made;
      });
  std::optional<uint32_t> spilled;  // by the whole module
  for (size_t i = 0; i < kernels.size(); ++i) {
    Compiled& compiled = artifact.kernels[i];
    compiled.constants = kernels[i].constants;
    compiled.ptx_version = kernels[i].ptx_version;
    compiled.toolkit = toolchain.version();
    compiled.debug = recipe.debug;
    if (kernels[i].argument_types.size() == compiled.argument_sizes.size()) {
      compiled.argument_types = kernels[i].argument_types;
      compiled.argument_fields = kernels[i].argument_fields;
    }
    add_argument_flags(compiled, module);
    if (compiled.stack_bytes == 0) continue;
    if (!spilled) spilled = spill_bytes(toolchain, arguments, scratch.path());
    compiled.spill_bytes = *spilled;
  }
  return artifact;
}

}  // namespace cubinet
