# The scripts that drive Triton are compiled in, and so is the header that reads a struct's fields.
function(embed_text file constant header)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(CONFIGURE OUTPUT ${header} @ONLY
    CONTENT "#pragma once\ninline constexpr const char* @constant@ = R\"text(@text@)text\";\n")
endfunction()
embed_text(compilers/triton/drive.py kTritonScript triton_script.hpp)
embed_text(compilers/triton/cubinet_observe.py kObserverScript observer_script.hpp)
embed_text(${PROJECT_SOURCE_DIR}/runtime/include/cubinet_fields.hpp kFieldsSource fields_source.hpp)

add_library(cubinet_build STATIC
  binary/elf.cpp binary/ptx.cpp binary/ptx_flow.cpp binary/ptx_interface.cpp binary/ptx_sharing.cpp
  compilers/nvcc/generated.cpp compilers/nvcc/input_cache.cpp compilers/nvcc/launcher.cpp
  compilers/nvcc/launching.cpp compilers/nvcc/lookups.cpp compilers/nvcc/nvcc.cpp
  compilers/nvcc/preprocessed.cpp compilers/nvcc/probe.cpp compilers/nvcc/scrub.cpp
  compilers/nvcc/steps.cpp compilers/nvcc/toolchain.cpp compilers/nvcc/withheld.cpp
  compilers/tools.cpp
  compilers/triton/triton.cpp compilers/triton/types.cpp header/launchers.cpp header/names.cpp
  import/containers.cpp import/fatbin.cpp import/folder.cpp import/triton_cache.cpp import/zip.cpp
  manifest/document.cpp manifest/flags.cpp manifest/limits.cpp manifest/manifest.cpp
  manifest/matrix.cpp manifest/placeholders.cpp manifest/spelling.cpp pipeline/artifacts.cpp
  pipeline/builder.cpp pipeline/history.cpp pipeline/progress.cpp pipeline/shard.cpp
  pipeline/sharing.cpp pipeline/work.cpp source/directives.cpp source/external.cpp
  source/includes.cpp source/listings.cpp source/python_imports.cpp source/snapshot.cpp
  source/sources.cpp usage/record.cpp usage/tailor.cpp)
target_include_directories(cubinet_build PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cubinet_build PUBLIC cubinet_common PRIVATE PkgConfig::lz4 PkgConfig::zlib)
