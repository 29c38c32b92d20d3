# Adds <option><item> to given_OPTIONS for each item that <items> gives once its generator
# expressions are evaluated.
function(_cubinet_repeat option items)
  set(items "$<FILTER:${items},EXCLUDE,^$>")
  list(APPEND given_OPTIONS
    "$<$<NOT:$<STREQUAL:${items},>>:${option}$<JOIN:${items},$<SEMICOLON>${option}>>")
  set(given_OPTIONS "${given_OPTIONS}" PARENT_SCOPE)
endfunction()

# cubinet_add_archive(<name> MANIFEST <file> [EMBED] [STATIC] [HEADER] [TARGETS <target>...]
#   [INCLUDE_DIRS <folder>...] [EXTERNAL_INCLUDE_DIRS <folder>...] [DEFINES <macro>...]
#   [LIBRARIES <target>...] [OPTIONS <option>...])
#
# Builds <name>.cubinet in the current binary folder, and adds a static library <name> whose header
# <name>.h declares <name>_options(). See docs/guides/cmake.md.
function(cubinet_add_archive name)
  cmake_parse_arguments(PARSE_ARGV 1 given "EMBED;STATIC;HEADER" MANIFEST
    "TARGETS;INCLUDE_DIRS;EXTERNAL_INCLUDE_DIRS;DEFINES;LIBRARIES;OPTIONS")
  if(NOT given_MANIFEST OR given_UNPARSED_ARGUMENTS OR given_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "Usage: cubinet_add_archive(<name> MANIFEST <file> [EMBED] [STATIC] "
      "[HEADER] [TARGETS <target>...] [INCLUDE_DIRS <folder>...] "
      "[EXTERNAL_INCLUDE_DIRS <folder>...] [DEFINES <macro>...] [LIBRARIES <target>...] "
      "[OPTIONS <option>...])")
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
  foreach(kind INCLUDE_DIRS EXTERNAL_INCLUDE_DIRS)
    list(TRANSFORM given_${kind} PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" REGEX "^[^/$]")
  endforeach()
  foreach(library IN LISTS given_LIBRARIES)
    if(NOT TARGET ${library})
      message(FATAL_ERROR "cubinet_add_archive: LIBRARIES names '${library}', which is not a "
        "target. Define or import it first.")
    endif()
    # An installed library's headers are left out of the lock, like the toolkit's.
    get_target_property(imported ${library} IMPORTED)
    set(kind INCLUDE_DIRS)
    if(imported)
      set(kind EXTERNAL_INCLUDE_DIRS)
    endif()
    list(APPEND given_${kind} "$<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>")
    list(PREPEND given_DEFINES "$<TARGET_PROPERTY:${library},INTERFACE_COMPILE_DEFINITIONS>")
  endforeach()
  # As properties, the lists may hold commas and angle brackets, which would end an expression.
  foreach(pair INCLUDE_DIRS:include-dir EXTERNAL_INCLUDE_DIRS:external-include-dir DEFINES:define)
    string(REPLACE ":" ";" pair ${pair})
    list(POP_FRONT pair kind option)
    _cubinet_repeat(--${option}= "$<GENEX_EVAL:$<TARGET_PROPERTY:${name}_archive,CUBINET_${kind}>>")
  endforeach()
  set(loader cubinet::cubinet)
  if(given_STATIC)
    set(loader cubinet::static)
    if(NOT TARGET ${loader})
      message(FATAL_ERROR "cubinet_add_archive: this cubinet has no static loader. Build it where "
        "libzstd.a and libsodium.a are installed, or use its wheel.")
    endif()
  endif()

  # The command's cache knows every file that the compiler read, so it runs in each build. Results
  # are copied only if they differ, and an idle build compiles and links nothing.
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(private "${stem}_cubinet")
  set(header "")
  set(write_header "")
  if(given_HEADER)
    set(header "${private}/${name}.hpp")
    set(write_header
      COMMAND cubinet::command header "${stem}.cubinet" -o "${header}.new" --namespace ${name}
      COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${header}.new" "${header}")
  endif()
  add_custom_target(${name}_archive
    COMMAND cubinet::command build "${manifest}" -o "${private}/${name}.cubinet"
      --lock "${private}/${name}.lock" ${given_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different
      "${private}/${name}.cubinet" "${private}/${name}.lock" "${CMAKE_CURRENT_BINARY_DIR}"
    ${write_header}
    BYPRODUCTS "${stem}.cubinet" "${stem}.lock" ${header}
    COMMENT "Packing ${name}.cubinet"
    COMMAND_EXPAND_LISTS VERBATIM)
  foreach(kind INCLUDE_DIRS EXTERNAL_INCLUDE_DIRS DEFINES)
    set_property(TARGET ${name}_archive PROPERTY CUBINET_${kind} "${given_${kind}}")
  endforeach()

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
  target_link_libraries(${name} PUBLIC ${loader})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()
