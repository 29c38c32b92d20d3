# The library compiles in the lock of the shipped manifest, which takes no CUDA compiler.
set(manifest ${PROJECT_SOURCE_DIR}/manifest/kernels.json)
set(lock ${PROJECT_BINARY_DIR}/kernels.lock)
file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS abi/* device/*)
add_custom_command(OUTPUT ${lock} ${lock}.inc
  COMMAND cubinet_command lock ${manifest} -o ${lock}
  COMMAND ${CMAKE_COMMAND} -DLOCK=${lock} -P ${CMAKE_CURRENT_SOURCE_DIR}/quote_lock.cmake
  DEPENDS cubinet_command ${manifest} ${device_sources}
  VERBATIM)

add_library(cubinet_ops SHARED ${lock}.inc
  ops/api.cpp ops/card.cpp ops/cost.cpp ops/gemm.cpp ops/gemm_arguments.cpp ops/layer.cpp
  ops/plan.cpp ops/rules.cpp ops/steps.cpp ops/toolbox.cpp)
target_include_directories(cubinet_ops
  PRIVATE . ${PROJECT_BINARY_DIR}
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(cubinet_ops PUBLIC cubinet PRIVATE Threads::Threads)
cubinet_export_c_api(cubinet_ops)
