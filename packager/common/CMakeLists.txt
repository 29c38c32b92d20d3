add_library(cubinet_common STATIC
  archive/contents.cpp archive/layout.cpp archive/merge.cpp archive/recording.cpp archive/similarity.cpp archive/sizes.cpp
  archive/writer.cpp cache/store.cpp output/checksum.cpp output/destination.cpp output/kinds.cpp
  output/outputs.cpp signing/secret_key.cpp system/byte_progress.cpp system/child.cpp
  system/files.cpp system/jobs.cpp system/process.cpp system/resources.cpp system/text.cpp
  system/tree.cpp)
target_include_directories(cubinet_common PUBLIC ..)
target_link_libraries(cubinet_common PUBLIC cubinet_static fmt::fmt nlohmann_json::nlohmann_json)

# A shared fmt would bring a second C++ library with it. Its functions are compiled here from its
# headers, so that the linker drops it.
if(CUBINET_STATIC_LIBSTDCXX)
  set(fmt_source ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp)
  file(CONFIGURE OUTPUT ${fmt_source} CONTENT "#define FMT_HEADER_ONLY\n#include <fmt/format.h>\n")
  set_source_files_properties(${fmt_source} PROPERTIES COMPILE_OPTIONS -fkeep-inline-functions)
  target_sources(cubinet_common PRIVATE ${fmt_source})
endif()
