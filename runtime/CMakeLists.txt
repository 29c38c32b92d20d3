# The command links this statically; programs link libcubinet, which exports only the C API.
add_library(cubinet_core OBJECT
  format/archive.cpp format/digest.cpp format/records.cpp format/signature.cpp format/storage.cpp
  select/catalog.cpp select/explain.cpp select/lock.cpp select/request.cpp select/selection.cpp
  select/target.cpp select/trust.cpp
  load/api.cpp load/device_set.cpp load/driver.cpp load/kernel.cpp load/library.cpp
  load/read_ahead.cpp load/supplements.cpp load/symbols.cpp load/tensor_map.cpp load/usage_log.cpp)
cubinet_compile_alone(format/digest.cpp)  # a fuzzer replaces it
target_include_directories(cubinet_core PUBLIC . include)
target_link_libraries(cubinet_core PUBLIC PkgConfig::zstd PkgConfig::sodium Threads::Threads
  ${CMAKE_DL_LIBS})

add_library(cubinet_static STATIC)
target_link_libraries(cubinet_static PUBLIC cubinet_core)

add_library(cubinet SHARED)
target_link_libraries(cubinet PRIVATE cubinet_core)
target_include_directories(cubinet PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
cubinet_export_c_api(cubinet)

# libcubinet.a is one object that holds zstd and libsodium too, so that a program needs neither. Their
# symbols become local, and cannot clash with the program's own copies.
find_library(CUBINET_ZSTD_ARCHIVE libzstd.a HINTS ${zstd_LIBRARY_DIRS})
find_library(CUBINET_SODIUM_ARCHIVE libsodium.a HINTS ${sodium_LIBRARY_DIRS})
if(CUBINET_ZSTD_ARCHIVE AND CUBINET_SODIUM_ARCHIVE)
  set(held ${CUBINET_ZSTD_ARCHIVE} ${CUBINET_SODIUM_ARCHIVE})
  set(localise --wildcard -G cubinet_* -G _Z* -G DW.ref.* -G __clang_*)
  if(CUBINET_STATIC_LIBSTDCXX)
    # The program's compiler may be older than ours, so C++'s symbols become local as well. For that
    # they must leave their COMDAT groups, and the unique ones must first become weak.
    list(TRANSFORM CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES PREPEND -L OUTPUT_VARIABLE folders)
    list(APPEND held ${folders} -l:libstdc++.a -l:libgcc.a --force-group-allocation --strip-debug)
    set(localise --wildcard -W _Z* loader.o COMMAND ${CMAKE_OBJCOPY} --wildcard -G cubinet_*)
  endif()
  add_custom_command(OUTPUT loader.o
    COMMAND ${CMAKE_LINKER} -r -o loader.o $<TARGET_OBJECTS:cubinet_core> ${held}
    COMMAND ${CMAKE_OBJCOPY} ${localise} loader.o
    DEPENDS cubinet_core $<TARGET_OBJECTS:cubinet_core>
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(cubinet_standalone STATIC ${CMAKE_CURRENT_BINARY_DIR}/loader.o)
  set_target_properties(cubinet_standalone PROPERTIES OUTPUT_NAME cubinet LINKER_LANGUAGE CXX
    ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  target_include_directories(cubinet_standalone
    INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(cubinet_standalone INTERFACE stdc++ m pthread ${CMAKE_DL_LIBS})
else()
  message(STATUS "cubinet::static is left out: it needs libzstd.a and libsodium.a")
endif()
