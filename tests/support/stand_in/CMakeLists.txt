add_library(stand_in_driver SHARED
  devices.cpp image.cpp launch.cpp libraries.cpp machine.cpp tensor_map.cpp)
target_include_directories(stand_in_driver PUBLIC ../..)
target_include_directories(stand_in_driver SYSTEM PUBLIC ${CUBINET_CUDA_INCLUDE})
target_link_libraries(stand_in_driver PRIVATE cubinet_build)
target_link_options(stand_in_driver PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CUBINET_STAND_IN_DIR})
