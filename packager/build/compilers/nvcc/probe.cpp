// Finds out whether the toolchain works at all, so that one error can name the part at fault.
#include <regex>

#include "build/compilers/nvcc/toolchain.hpp"
#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

std::string first_match(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  std::smatch parts;
  for (const std::string& line : split(text, "\n")) {
    if (line.size() < 200 && std::regex_search(line, parts, expression)) return parts[1];
  }
  return "";
}

// CCCL alone insists on headers of nvcc's own version.
constexpr const char* kLibraryProbe = R"(#if __has_include(<cuda/std/type_traits>)
#include <cuda/std/type_traits>
#endif
)";

}  // namespace

std::string Toolchain::parts() const {
  const Scratch scratch;
  const auto known = [](const std::string& text) { return text.empty() ? "unknown" : text; };
  const char* const release = R"(, V(\d+\.\d+\.\d+))";
  // cicc has no --version, but signs what it writes. Without the headers it cannot stumble on them.
  write_file(scratch.path() / "bare.cu", "");
  run_nvcc({"-ptx", "-D__CUDA_RUNTIME_H__", "bare.cu"}, scratch.path());
  const std::string ptx = try_read_file(scratch.path() / "bare.ptx").value_or("");
  std::string text = fmt::format(
      "  nvcc {}: {}\n  nvvm {}: {}\n  ptxas {}: {}\n", release_, nvcc_.string(),
      known(first_match(ptx, release)), cicc_.lexically_normal().string(),
      ptxas_.empty()
          ? "missing"
          : known(first_match(run(command({ptxas_, "--version"}, scratch.path())).log, release)),
      ptxas_.string());
  if (const auto header = system_header("cuda_runtime_api.h")) {
    const std::string number =
        first_match(read_file(*header), R"(define\s+CUDART_VERSION\s+(\d{1,6}))");
    text += fmt::format("  runtime headers {}: {}\n",
                        number.empty() ? "unknown" : version_text(std::stoul(number)),
                        header->parent_path().string());
  }
  const std::string glibc =
      first_match(try_read_file(system_header("features.h").value_or("")).value_or(""),
                  R"(define\s+__GLIBC_MINOR__\s+(\d+))");
  return text +
         fmt::format("  host compiler {}{}: {}\n", first_match(host_version_, R"(version (\S+))"),
                     glibc.empty() ? "" : ", with glibc 2." + glibc, host_compiler_.string());
}

void Toolchain::stop_if_mixed(const std::string& log) const {
  if (contains(log, "toolkit headers are incompatible")) mismatched(log);
}

void Toolchain::mismatched(const std::string& log) const {
  stop(
      "the toolchain's parts do not work together:\n{}Install CUDA's parts in one version; with "
      "pip these are nvidia-cuda-nvcc, nvidia-nvvm, nvidia-cuda-crt and nvidia-cuda-runtime. If "
      "the errors below are in the C library's headers, use a newer toolkit, or give a compiler "
      "with an older C library with --host-compiler.\n{}",
      parts(), log);
}

void Toolchain::probe(const Target& target, const std::vector<std::string>& flags,
                      Depth depth) const {
  const Scratch scratch;
  write_file(scratch.path() / "probe.cu", depth == Depth::libraries ? kLibraryProbe : "");
  const auto attempt = [&](std::vector<std::string> arguments, Target wanted, bool compile) {
    wanted.ptx &= !compile;
    arguments.insert(arguments.end(), {compile ? "-cubin" : "-E", "-arch=" + wanted.name(),
                                       "probe.cu", "-o", "probe.out"});
    return run_nvcc(arguments, scratch.path());
  };
  const Outcome outcome = attempt(flags, target, depth != Depth::options);
  if (outcome.succeeded()) return;
  stop_if_mixed(outcome.log);
  std::string advice = "Check the manifest's flags.";
  if (outcome.timed_out || outcome.signal != 0) {
    advice = "It hung or was killed on an empty source.";
  } else if (contains(outcome.log, "gpu architecture")) {
    advice = target.first_toolkit() > version_
                 ? fmt::format("{} needs CUDA {} or later.", target.name(),
                               version_text(target.first_toolkit()))
                 : "`nvcc --list-gpu-code` shows the targets that this toolkit has.";
  } else if (contains(outcome.log, "host_config.h") && contains(outcome.log, "#error")) {
    advice = fmt::format("Its host compiler is {}; give one that it supports with --host-compiler.",
                         host_compiler_.string());
  } else if (contains(outcome.log, ".h: No such file") || contains(outcome.log, "file not found")) {
    advice =
        "A header of the toolkit is missing. Install CUDA's runtime and crt headers, or name their "
        "folders with --cuda-include-dir.";
  } else if (flags.empty() || !attempt({"-allow-unsupported-compiler"}, target, true).succeeded()) {
    mismatched(outcome.log);
  }
  stop("nvcc {} cannot build for {}. {}\n{}", release_, target.name(), advice, outcome.log);
}

}  // namespace cubinet
