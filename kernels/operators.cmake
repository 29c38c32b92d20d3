# cubinet_add_operators(<target> <manifest> <architecture header, or "" for no adapter> [<file>...])
# A libcubinet_ops for one manifest: it holds the lock, and a launcher for each of the adapter's
# variants. The files are further sources that the lock depends on.
function(cubinet_add_operators target manifest architecture)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(made ${CMAKE_CURRENT_BINARY_DIR}/${target})
  file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS ${here}/abi/* ${here}/device/*)
  add_custom_command(OUTPUT ${made}_lock.cpp
    COMMAND cubinet_command lock ${manifest} -o ${made}.lock
    COMMAND ${CMAKE_COMMAND} -DLOCK=${made}.lock -DOUTPUT=${made}_lock.cpp
      -P ${here}/quote_lock.cmake
    DEPENDS cubinet_command ${manifest} ${device_sources} ${ARGN}
    VERBATIM)
  add_custom_command(OUTPUT ${made}_launchers.cpp
    COMMAND ${CMAKE_COMMAND} -DMANIFEST=${manifest} -DARCHITECTURE=${architecture}
      -DOUTPUT=${made}_launchers.cpp -P ${here}/list_launchers.cmake
    DEPENDS ${manifest} ${here}/list_launchers.cmake
    VERBATIM)
  set(launchers ${made}_launchers.cpp)
  if(architecture)
    set(launchers ${made}_launchers.o)
    cubinet_compile_with_cutlass(${target}_launchers.cpp ${target}_launchers.o)
  endif()

  add_library(${target} SHARED ${made}_lock.cpp ${launchers})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${here}/include>)
  target_link_libraries(${target} PUBLIC cubinet PRIVATE cubinet_ops_objects)
  target_link_options(${target} PRIVATE -Wl,--no-undefined)
  cubinet_export_c_api(${target})
endfunction()
