find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
pkg_check_modules(md REQUIRED IMPORTED_TARGET libmd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

# The report's page, with its style and scripts, is compiled in.
foreach(file page.css page.js treemap.js page.html)
  string(MAKE_C_IDENTIFIER ${file} name)
  file(READ report/${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/${file})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT report_page.hpp @ONLY
  CONTENT "inline constexpr const char* kReportPage = R\"page(@page@)page\";\n")

# So is the script that drives Triton.
file(READ compilers/triton/drive.py script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS compilers/triton/drive.py)
file(CONFIGURE OUTPUT triton_script.hpp @ONLY
  CONTENT "inline constexpr const char* kTritonScript = R\"script(@script@)script\";\n")

add_library(cubinet_packager STATIC
  archive/contents.cpp archive/layout.cpp archive/merge.cpp archive/similarity.cpp
  archive/sizes.cpp archive/writer.cpp
  binary/elf.cpp binary/ptx.cpp binary/ptx_flow.cpp binary/ptx_interface.cpp binary/ptx_sharing.cpp
  cache/artifacts.cpp cache/store.cpp
  compilers/tools.cpp
  compilers/nvcc/generated.cpp compilers/nvcc/input_cache.cpp compilers/nvcc/launcher.cpp
  compilers/nvcc/launching.cpp compilers/nvcc/lookups.cpp
  compilers/nvcc/nvcc.cpp compilers/nvcc/preprocessed.cpp compilers/nvcc/probe.cpp
  compilers/nvcc/scrub.cpp compilers/nvcc/steps.cpp compilers/nvcc/toolchain.cpp
  compilers/triton/triton.cpp compilers/triton/types.cpp
  header/launchers.cpp header/names.cpp
  import/containers.cpp import/fatbin.cpp import/folder.cpp import/triton_cache.cpp import/zip.cpp
  manifest/document.cpp manifest/flags.cpp manifest/limits.cpp manifest/manifest.cpp
  manifest/matrix.cpp manifest/placeholders.cpp manifest/spelling.cpp
  output/checksum.cpp output/destination.cpp output/kinds.cpp output/outputs.cpp
  pipeline/builder.cpp pipeline/history.cpp pipeline/progress.cpp pipeline/shard.cpp
  pipeline/sharing.cpp pipeline/work.cpp
  recording/capture.cpp recording/fit.cpp recording/gpu_model.cpp recording/home.cpp
  recording/installation.cpp recording/misses.cpp recording/ninja.cpp recording/placeholders.cpp
  recording/python.cpp recording/replay.cpp recording/scan.cpp recording/tools.cpp
  recording/unpacked.cpp recording/wording.cpp recording/workspace.cpp
  recording/jits/deep_gemm.cpp recording/jits/flashinfer.cpp recording/jits/humming.cpp
  recording/jits/table.cpp recording/jits/torch_compile.cpp recording/jits/triton.cpp
  report/recorded.cpp report/render.cpp report/summary.cpp
  signing/secret_key.cpp
  source/directives.cpp source/includes.cpp source/listings.cpp source/python_imports.cpp
  source/snapshot.cpp source/sources.cpp
  system/byte_progress.cpp system/child.cpp system/tree.cpp
  system/files.cpp system/jobs.cpp system/process.cpp system/resources.cpp system/text.cpp
  usage/record.cpp usage/tailor.cpp)
target_include_directories(cubinet_packager PUBLIC . PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cubinet_packager PUBLIC cubinet_static fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::lz4 PkgConfig::md PkgConfig::zlib)

# A shared fmt would bring a second C++ library with it. Its functions are compiled here from its
# headers, so that the linker drops it.
if(CUBINET_STATIC_LIBSTDCXX)
  set(fmt_source ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp)
  file(CONFIGURE OUTPUT ${fmt_source} CONTENT "#define FMT_HEADER_ONLY\n#include <fmt/format.h>\n")
  set_source_files_properties(${fmt_source} PROPERTIES COMPILE_OPTIONS -fkeep-inline-functions)
  target_sources(cubinet_packager PRIVATE ${fmt_source})
endif()

add_executable(cubinet_command
  cli/build.cpp cli/cache_limit.cpp cli/command_line.cpp cli/diff.cpp cli/dump.cpp cli/extract.cpp
  cli/inspect.cpp cli/machine.cpp cli/main.cpp cli/output.cpp cli/packing.cpp cli/recorded.cpp
  cli/recording.cpp cli/repack.cpp cli/signing.cpp cli/start.cpp cli/wheels.cpp)
set_target_properties(cubinet_command PROPERTIES OUTPUT_NAME cubinet)
target_compile_definitions(cubinet_command PRIVATE CUBINET_VERSION="${PROJECT_VERSION}")
target_link_libraries(cubinet_command PRIVATE cubinet_packager CLI11::CLI11)
