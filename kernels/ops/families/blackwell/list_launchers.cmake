# Writes OUTPUT, which defines launchers() for the "blackwell" variants that MANIFEST has for
# GPU_TARGET. The packager (CUBINET, with NVCC) lists the variants, and ARCHITECTURE is the header
# that their entries need. With no ARCHITECTURE, there are no launchers. In a cross build,
# EMULATOR runs the packager.
cmake_minimum_required(VERSION 3.25)

set(includes "#include \"ops/families/blackwell/launcher.hpp\"")
set(body "  return {};")
set(listed "")
if(ARCHITECTURE)
  # `plan` lists what the cache lacks, and nothing ever fills this one.
  execute_process(COMMAND ${EMULATOR} "${CUBINET}" plan "${MANIFEST}" --json --targets ${GPU_TARGET}
    --nvcc "${NVCC}" --cache-dir "${OUTPUT}.cache"
    OUTPUT_VARIABLE plan COMMAND_ERROR_IS_FATAL ANY)
  string(JSON count GET "${plan}" artifacts)
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    string(JSON artifact GET "${plan}" compile ${index})
    foreach(key kernel implementation params entry)
      string(JSON ${key} GET "${artifact}" ${key})
    endforeach()
    if(implementation STREQUAL "blackwell")
      # An entry is a function template whose one argument is the kernel's Config.
      string(REGEX REPLACE "^[^<]+" "CutlassLauncher" launcher "${entry}")
      string(APPEND lines "      ${launcher}::launcher(),\n")
      string(REGEX REPLACE "[ \n]" "" params "${params}")
      string(APPEND listed "{\"kernel\":\"${kernel}\",\"params\":${params}}\n")
    endif()
  endforeach()
  set(includes "#include \"${ARCHITECTURE}\"
#include \"ops/families/blackwell/cutlass_launcher.hpp\"")
  set(body "  using namespace kernels::blackwell;
  using enum kernels::Element;
  static constexpr Launcher kAll[] = {\n${lines}  };
  return kAll;")
endif()

# An unchanged file keeps its time, as it is slow to compile. nvcc's device pass has nothing to do.
# The section names the variants, a line of JSON for each, so that a release can be checked.
file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT [[#ifndef __CUDA_ARCH__
@includes@

extern "C" __attribute__((section(".cubinet.launchers"))) const char listed_launchers[] =
    R"json(@listed@)json";

std::span<const cubinet::ops::blackwell::Launcher> cubinet::ops::blackwell::launchers() {
@body@
}
#endif
]])
