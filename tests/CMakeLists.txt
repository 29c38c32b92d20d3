find_package(Catch2 REQUIRED)
find_package(fmt 9 REQUIRED)
find_program(CUBINET_PYTHON python3 HINTS ${PROJECT_BINARY_DIR}/venv/bin NO_CACHE REQUIRED)

# A program that has this folder on LD_LIBRARY_PATH gets the stand-in as its driver.
set(CUBINET_STAND_IN_DIR ${PROJECT_BINARY_DIR}/stand-in)

# cubinet_add_test(<name> [STAND_IN] COMMAND <target> <argument>...)
# Exit status 77 means skipped.
function(cubinet_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test STAND_IN "" COMMAND)
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
  if(test_STAND_IN)
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${CUBINET_STAND_IN_DIR})
  endif()
endfunction()

# cubinet_add_pytest(<name> <path> [<pytest argument>...])
function(cubinet_add_pytest name path)
  cmake_path(ABSOLUTE_PATH path)
  cubinet_add_test(${name} COMMAND ${CUBINET_PYTHON} -m pytest -q -p all_skipped ${path} ${ARGN})
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    CUBINET=$<TARGET_FILE:cubinet_command>
    CUBINET_NVCC=${CUBINET_NVCC}
    CUBINET_CUDA_INCLUDE=${CUBINET_CUDA_INCLUDE}
    CUBINET_STAND_IN_DIR=${CUBINET_STAND_IN_DIR}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/support
    PYTHONDONTWRITEBYTECODE=1)
endfunction()

foreach(folder support runtime fuzz packager kernels wheels recording cmake docs)
  add_subdirectory(${folder})
endforeach()
