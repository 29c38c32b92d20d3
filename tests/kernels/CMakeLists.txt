# Packing also proves that every variant builds for every target, and that no Hopper GEMM spills.
function(add_packing name archives)
  cubinet_add_test(${name} COMMAND ${CUBINET_PYTHON}
    ${CMAKE_CURRENT_SOURCE_DIR}/make_archives.py ${PROJECT_BINARY_DIR} ${CUBINET_NVCC} ${archives})
  set_tests_properties(${name} PROPERTIES FIXTURES_SETUP kernel_archives COST 1000 TIMEOUT 3000)
endfunction()
add_packing(kernels.pack shipped)

add_executable(operator_tests host/arguments_test.cpp host/choice_test.cpp host/dense_test.cpp
  host/driver_test.cpp host/fit_test.cpp host/layer_test.cpp host/per_thread_test.cpp)
cubinet_compile_alone(host/per_thread_test.cpp)  # its macro changes the headers
target_compile_options(operator_tests PRIVATE -O0)
target_compile_definitions(operator_tests PRIVATE CUBINET_BLACKWELL=$<BOOL:${CUBINET_BLACKWELL}>)
target_link_libraries(operator_tests PRIVATE cubinet_test_main cubinet_ops cost_fitting)
cubinet_add_test(kernels.host STAND_IN COMMAND operator_tests)
cubinet_add_pytest(kernels.example test_example.py)
cubinet_add_pytest(kernels.machine_code test_machine_code.py)
cubinet_add_pytest(kernels.gpu gpu)

set(tests kernels.host kernels.example kernels.machine_code kernels.gpu)
set_tests_properties(${tests} PROPERTIES FIXTURES_REQUIRED kernel_archives)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT CUBINET_BUILD_DIR=${PROJECT_BINARY_DIR})

if(CUBINET_BLACKWELL)
  target_sources(operator_tests PRIVATE host/blackwell_test.cpp host/selfcheck_test.cpp)
endif()

# The Blackwell entries built for Hopper, and a library that launches those. They take minutes to
# compile, and only tests that need a GPU use them.
option(CUBINET_GPU_TESTS "Build what only the tests on a GPU use" ON)
if(CUBINET_BLACKWELL AND CUBINET_GPU_TESTS)
  set(sm90 ${CMAKE_CURRENT_SOURCE_DIR}/blackwell_on_hopper)
  set(manifest ${CMAKE_CURRENT_BINARY_DIR}/blackwell-on-hopper.json)
  add_custom_command(OUTPUT ${manifest}
    COMMAND ${CUBINET_PYTHON} ${sm90}/derive_manifest.py ${manifest}
    DEPENDS ${sm90}/derive_manifest.py ${PROJECT_SOURCE_DIR}/manifest/kernels.json
    VERBATIM)
  cubinet_add_operators(cubinet_ops_sm90 MANIFEST ${manifest}
    ARCHITECTURE ${sm90}/architecture.hpp GPU_TARGET sm_90a
    DEPENDS ${sm90}/architecture.hpp ${sm90}/gemm.cu)
  add_packing(kernels.pack_blackwell_on_hopper blackwell-on-hopper)
endif()

# The formats' device code for the CPU, which tests/wheels/pytorch drives.
add_library(emulated_formats MODULE emulated/formats.cpp)
target_include_directories(emulated_formats SYSTEM PRIVATE
  ${PROJECT_SOURCE_DIR}/kernels ${CUBINET_CUDA_INCLUDE})
target_compile_options(emulated_formats PRIVATE -O0 -fno-strict-aliasing -Wno-unknown-pragmas)
set_target_properties(emulated_formats PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CUBINET_STAND_IN_DIR})
