# The command carries the watcher and the agent within itself.
add_library(cubinet_watcher MODULE watcher.cpp)
target_compile_options(cubinet_watcher PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(cubinet_watcher PRIVATE -s -fno-sanitize=all -Wl,--as-needed)
set_target_properties(cubinet_watcher PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(agent ${PROJECT_SOURCE_DIR}/wheels/cubinet/_agent)
file(GLOB_RECURSE agent_sources CONFIGURE_DEPENDS ${agent}/*.py)
add_custom_command(OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DAGENT=${agent} -DWATCHER=$<TARGET_FILE:cubinet_watcher>
    -DOUTPUT=embedded.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake cubinet_watcher ${agent_sources} VERBATIM)

add_library(cubinet_record STATIC
  capture.cpp distributions.cpp events.cpp fit.cpp gpu_model.cpp home.cpp installation.cpp
  migration.cpp misses.cpp origin.cpp python.cpp replay.cpp requirements.cpp scan.cpp secrets.cpp
  supply.cpp timeline.cpp tools.cpp usage.cpp wording.cpp
  fleet/address.cpp fleet/checkpoint.cpp fleet/learner.cpp fleet/mirror.cpp fleet/sources.cpp
  fleet/storage.cpp
  jits/deep_gemm.cpp jits/humming.cpp jits/ninja.cpp jits/table.cpp jits/torch_compile.cpp
  jits/triton.cpp ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
target_link_libraries(cubinet_record PUBLIC cubinet_common PRIVATE PkgConfig::md)
