# The script that drives Triton is compiled in.
file(READ compilers/triton/drive.py script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS compilers/triton/drive.py)
file(CONFIGURE OUTPUT triton_script.hpp @ONLY
  CONTENT "inline constexpr const char* kTritonScript = R\"script(@script@)script\";\n")

add_library(cubinet_build STATIC
  binary/elf.cpp binary/ptx.cpp binary/ptx_flow.cpp binary/ptx_interface.cpp binary/ptx_sharing.cpp
  compilers/nvcc/generated.cpp compilers/nvcc/input_cache.cpp compilers/nvcc/launcher.cpp
  compilers/nvcc/launching.cpp compilers/nvcc/lookups.cpp compilers/nvcc/nvcc.cpp
  compilers/nvcc/preprocessed.cpp compilers/nvcc/probe.cpp compilers/nvcc/scrub.cpp
  compilers/nvcc/steps.cpp compilers/nvcc/toolchain.cpp compilers/tools.cpp
  compilers/triton/triton.cpp compilers/triton/types.cpp header/launchers.cpp header/names.cpp
  import/containers.cpp import/fatbin.cpp import/folder.cpp import/triton_cache.cpp import/zip.cpp
  manifest/document.cpp manifest/flags.cpp manifest/limits.cpp manifest/manifest.cpp
  manifest/matrix.cpp manifest/placeholders.cpp manifest/spelling.cpp pipeline/artifacts.cpp
  pipeline/builder.cpp pipeline/history.cpp pipeline/progress.cpp pipeline/shard.cpp
  pipeline/sharing.cpp pipeline/work.cpp source/directives.cpp source/includes.cpp
  source/listings.cpp source/python_imports.cpp source/snapshot.cpp source/sources.cpp
  usage/record.cpp usage/tailor.cpp)
target_include_directories(cubinet_build PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cubinet_build PUBLIC cubinet_common PRIVATE PkgConfig::lz4 PkgConfig::zlib)
