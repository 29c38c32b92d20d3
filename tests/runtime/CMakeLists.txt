set(built ${CMAKE_CURRENT_BINARY_DIR}/kernels)
set(fixtures ${PROJECT_SOURCE_DIR}/tests/fixtures)
add_custom_command(OUTPUT ${built}.cubinet ${built}.lock
  COMMAND cubinet_command build ${CMAKE_CURRENT_SOURCE_DIR}/kernels/manifest.json
    -o ${built}.cubinet --lock ${built}.lock --nvcc ${CUBINET_NVCC} --cache-dir cache -j 1
  DEPENDS cubinet_command kernels/manifest.json kernels/kernels.cu VERBATIM)
set_source_files_properties(embedded.cpp PROPERTIES
  COMPILE_DEFINITIONS "BUILT_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\";FIXTURE_FOLDER=\"${fixtures}\""
  OBJECT_DEPENDS "${built}.cubinet;${fixtures}/format-1.cubinet;${fixtures}/format-1.lock")

add_library(runtime_cases OBJECT
  embedded.cpp hopper.cpp per_thread.cpp program.cpp
  api_test.cpp device_test.cpp fallback_test.cpp format_test.cpp launch_test.cpp process_test.cpp
  round_trip_test.cpp search_test.cpp selection_test.cpp signature_test.cpp)
cubinet_compile_alone(per_thread.cpp)  # its macro changes the headers
target_compile_options(runtime_cases PRIVATE -O0)
target_link_libraries(runtime_cases PUBLIC cubinet_test_main cubinet_forge cubinet_build)

add_executable(runtime_tests)
target_link_libraries(runtime_tests PRIVATE runtime_cases)
cubinet_add_test(runtime STAND_IN COMMAND runtime_tests "~[gpu]~[.]")
cubinet_add_test(runtime.gpu COMMAND runtime_tests "[driver]")

# Apart from the others, since it would take minutes under the sanitisers.
add_executable(runtime_tampering tampering.cpp)
target_link_libraries(runtime_tampering PRIVATE cubinet_test_main cubinet_forge cubinet_common)
target_compile_options(runtime_tampering PRIVATE -O0)
cubinet_add_test(runtime.tampering COMMAND runtime_tampering)

# The same cases, linked to a sanitised copy of the runtime. Its objects come first, so they also
# supply the inline functions that both have.
get_target_property(runtime_sources cubinet_core SOURCES)
list(TRANSFORM runtime_sources PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
function(add_sanitised name sanitisers)
  set(target runtime_tests_${name})
  add_executable(${target} ${runtime_sources})
  target_compile_options(${target} PRIVATE -O0 -g1 -fsanitize=${sanitisers}
    -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  target_link_options(${target} PRIVATE -fsanitize=${sanitisers})
  target_link_libraries(${target} PRIVATE $<TARGET_OBJECTS:runtime_cases> runtime_case_libraries)
  add_dependencies(${target} runtime_cases)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  cubinet_add_test(runtime.${name} STAND_IN COMMAND ${ARGN} $<TARGET_FILE:${target}> "~[gpu]~[.]")
  # When a library's thread-local block lies 16 bytes into a page, GCC 12's sanitisers take the heap
  # bytes before it for its bounds, and may crash. They see the block through malloc all the same.
  string(TOUPPER ${name}_OPTIONS options)
  set_property(TEST runtime.${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    ${options}=path_list_prepend:intercept_tls_get_addr=0)
endfunction()
add_library(runtime_case_libraries INTERFACE)
target_link_libraries(runtime_case_libraries INTERFACE
  cubinet_test_main cubinet_forge cubinet_build)

# GCC 12's sanitisers cannot cope with the address randomisation of newer kernels.
execute_process(COMMAND setarch -R true RESULT_VARIABLE refused ERROR_QUIET)
if(NOT refused)
  set(fixed_addresses setarch -R)
endif()
add_sanitised(asan address,undefined ${fixed_addresses})
add_sanitised(tsan thread ${fixed_addresses})

enable_language(C)
add_executable(runtime_probe probe.c)
set_target_properties(runtime_probe PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(runtime_probe PRIVATE -pedantic-errors)
target_link_libraries(runtime_probe PRIVATE cubinet)
cubinet_add_pytest(runtime.library test_library.py)

cubinet_add_pytest(runtime.any_kernel any_kernel)
set_tests_properties(runtime.any_kernel PROPERTIES FIXTURES_REQUIRED site
  ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/tests/wheels/site)
