# cubinet_add_archive(<name> MANIFEST <file> [EMBED] [TARGETS <target>...] [OPTIONS <option>...])
#
# Builds <name>.cubinet in the current binary folder, and adds a static library <name> whose header
# <name>.h declares <name>_options(). See docs/cmake.md.
function(cubinet_add_archive name)
  cmake_parse_arguments(PARSE_ARGV 1 given EMBED MANIFEST "TARGETS;OPTIONS")
  if(NOT given_MANIFEST OR given_UNPARSED_ARGUMENTS OR given_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "Usage: cubinet_add_archive(<name> MANIFEST <file> [EMBED] "
      "[TARGETS <target>...] [OPTIONS <option>...])")
  endif()
  if(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "cubinet_add_archive: '${name}' starts the name of a C function, so it "
      "must be a C identifier. Use letters, digits and underscores.")
  endif()
  get_filename_component(manifest "${given_MANIFEST}" ABSOLUTE)
  if(given_TARGETS)
    list(JOIN given_TARGETS "," targets)
    list(APPEND given_OPTIONS --targets "${targets}")
  endif()
  if(CUBINET_NVCC)
    list(APPEND given_OPTIONS --nvcc "${CUBINET_NVCC}")
  endif()

  # The command's cache knows every file that the compiler read, so it runs in each build. Results
  # are copied only if they differ, and an idle build compiles and links nothing.
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(private "${stem}_cubinet")
  add_custom_target(${name}_archive
    COMMAND cubinet::command build "${manifest}" -o "${private}/${name}.cubinet"
      --lock "${private}/${name}.lock" ${given_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different
      "${private}/${name}.cubinet" "${private}/${name}.lock" "${CMAKE_CURRENT_BINARY_DIR}"
    BYPRODUCTS "${stem}.cubinet" "${stem}.lock"
    COMMENT "Packing ${name}.cubinet"
    VERBATIM)

  set(included "${stem}.lock")
  set(embed 0)
  if(given_EMBED)
    list(APPEND included "${stem}.cubinet")
    set(embed 1)
  endif()
  set(source "${private}/${name}.c")
  if(CMAKE_CXX_COMPILER_LOADED)
    string(APPEND source pp)
  endif()
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/archive.h.in" "${private}/${name}.h" @ONLY)
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/archive.c.in" "${source}" @ONLY)
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${included}")

  add_library(${name} STATIC "${source}")
  add_dependencies(${name} ${name}_archive)
  # Link-time optimisation may part the assembler's labels from the code that uses them.
  target_compile_options(${name} PRIVATE -fno-lto)
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${private}>")
  target_link_libraries(${name} PUBLIC cubinet::cubinet)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()
