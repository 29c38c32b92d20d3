add_library(cubinet_common STATIC
  archive/contents.cpp archive/layout.cpp archive/merge.cpp archive/recording.cpp archive/similarity.cpp archive/sizes.cpp
  archive/writer.cpp cache/store.cpp output/checksum.cpp output/destination.cpp output/kinds.cpp
  output/outputs.cpp signing/secret_key.cpp system/byte_progress.cpp system/child.cpp
  system/files.cpp system/jobs.cpp system/process.cpp system/resources.cpp system/text.cpp
  system/tree.cpp)
target_include_directories(cubinet_common PUBLIC ..)
target_link_libraries(cubinet_common PUBLIC cubinet_static nlohmann_json::nlohmann_json)

# A shared fmt would bring a second C++ library with it.
if(CUBINET_STATIC_LIBSTDCXX)
  target_link_libraries(cubinet_common PUBLIC fmt::fmt-header-only)
else()
  target_link_libraries(cubinet_common PUBLIC fmt::fmt)
endif()
