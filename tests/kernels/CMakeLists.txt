# Packing also proves that every variant builds for every target, and that no Hopper GEMM spills.
cubinet_add_test(kernels.pack COMMAND ${CUBINET_PYTHON}
  ${CMAKE_CURRENT_SOURCE_DIR}/make_archives.py ${PROJECT_BINARY_DIR} ${CUBINET_NVCC})
set_tests_properties(kernels.pack PROPERTIES FIXTURES_SETUP kernel_archives COST 1000)

add_executable(operator_tests host/arguments_test.cpp host/choice_test.cpp host/layer_test.cpp)
target_compile_options(operator_tests PRIVATE -O0)
target_link_libraries(operator_tests PRIVATE cubinet_test_main cubinet_ops)
cubinet_add_test(kernels.host STAND_IN COMMAND operator_tests)
cubinet_add_pytest(kernels.example test_example.py)
cubinet_add_pytest(kernels.gpu gpu)

set(tests kernels.host kernels.example kernels.gpu)
set_tests_properties(${tests} PROPERTIES FIXTURES_REQUIRED kernel_archives)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT CUBINET_BUILD_DIR=${PROJECT_BINARY_DIR})
