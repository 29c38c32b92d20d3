cubinet_add_pytest(cmake.package .)
set_property(TEST cmake.package APPEND PROPERTY ENVIRONMENT CUBINET_BUILD=${PROJECT_BINARY_DIR})

# The test builds the example against the installed package. This puts it before clang-tidy.
set(example ${PROJECT_SOURCE_DIR}/examples/saxpy)
cubinet_add_archive(saxpy_kernels MANIFEST ${example}/manifest.json EMBED HEADER
  OPTIONS --cache-dir cache)
add_executable(saxpy ${example}/main.cpp)
target_link_libraries(saxpy PRIVATE saxpy_kernels)
set_target_properties(saxpy saxpy_kernels PROPERTIES EXCLUDE_FROM_ALL ON)
