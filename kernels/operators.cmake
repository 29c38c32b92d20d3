# cubinet_add_operators(<target> MANIFEST <file> [ARCHITECTURE <header> GPU_TARGET <sm_...>]
#                       [DEPENDS <file>...])
# A libcubinet_ops for one manifest. It holds the manifest's lock and, given the header that names
# CUTLASS's schedules for a GPU, a launcher for each Blackwell variant of that target. DEPENDS are
# further sources that the lock covers.
function(cubinet_add_operators target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "MANIFEST;ARCHITECTURE;GPU_TARGET" DEPENDS)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(made ${CMAKE_CURRENT_BINARY_DIR}/${target})
  file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS ${here}/abi/* ${here}/device/*)
  add_custom_command(OUTPUT ${made}_lock.cpp
    COMMAND cubinet_command lock ${given_MANIFEST} -o ${made}.lock
    COMMAND ${CMAKE_COMMAND} -DLOCK=${made}.lock -DOUTPUT=${made}_lock.cpp
      -P ${here}/ops/api/quote_lock.cmake
    DEPENDS cubinet_command ${given_MANIFEST} ${device_sources} ${given_DEPENDS}
    VERBATIM)
  set(lister ${here}/ops/families/blackwell/list_launchers.cmake)
  add_custom_command(OUTPUT ${made}_launchers.cpp
    COMMAND ${CMAKE_COMMAND} -DCUBINET=$<TARGET_FILE:cubinet_command> -DNVCC=${CUBINET_NVCC}
      "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
      -DMANIFEST=${given_MANIFEST} -DARCHITECTURE=${given_ARCHITECTURE}
      -DGPU_TARGET=${given_GPU_TARGET} -DOUTPUT=${made}_launchers.cpp -P ${lister}
    DEPENDS cubinet_command ${given_MANIFEST} ${lister}
    VERBATIM)
  set(launchers ${made}_launchers.cpp)
  if(given_ARCHITECTURE)
    set(launchers ${made}_launchers.o)
    cubinet_compile_with_cutlass(${target}_launchers.cpp ${target}_launchers.o)
  endif()

  add_library(${target} SHARED ${made}_lock.cpp ${launchers})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${here}/include>)
  target_link_libraries(${target} PUBLIC cubinet PRIVATE cubinet_ops_objects cubinet_ops_model)
  # Nothing refers to the list of launchers, so --gc-sections would drop it.
  target_link_options(${target} PRIVATE -Wl,--no-undefined,--undefined=listed_launchers)
  cubinet_export_c_api(${target})
endfunction()
