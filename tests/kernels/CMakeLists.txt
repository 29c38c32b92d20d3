# Packing also proves that every variant builds for every target, and that no Hopper GEMM spills.
function(add_packing name archives)
  cubinet_add_test(${name} COMMAND ${CUBINET_PYTHON}
    ${CMAKE_CURRENT_SOURCE_DIR}/make_archives.py ${PROJECT_BINARY_DIR} ${CUBINET_NVCC} ${archives})
  set_tests_properties(${name} PROPERTIES FIXTURES_SETUP kernel_archives COST 1000 TIMEOUT 3000)
endfunction()
add_packing(kernels.pack shipped)

add_executable(operator_tests host/arguments_test.cpp host/choice_test.cpp host/layer_test.cpp)
target_compile_options(operator_tests PRIVATE -O0)
target_compile_definitions(operator_tests PRIVATE CUBINET_BLACKWELL=$<BOOL:${CUBINET_BLACKWELL}>)
target_link_libraries(operator_tests PRIVATE cubinet_test_main cubinet_ops)
cubinet_add_test(kernels.host STAND_IN COMMAND operator_tests)
cubinet_add_pytest(kernels.example test_example.py)
cubinet_add_pytest(kernels.machine_code test_machine_code.py)
cubinet_add_pytest(kernels.gpu gpu)

set(tests kernels.host kernels.example kernels.machine_code kernels.gpu)
set_tests_properties(${tests} PROPERTIES FIXTURES_REQUIRED kernel_archives)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT CUBINET_BUILD_DIR=${PROJECT_BINARY_DIR})

if(CUBINET_BLACKWELL)
  target_sources(operator_tests PRIVATE host/blackwell_test.cpp host/trial_test.cpp)
  target_include_directories(operator_tests PRIVATE ${PROJECT_SOURCE_DIR}/kernels)

  # The Blackwell entries built for Hopper, and a library that launches those.
  set(adapter ${CMAKE_CURRENT_SOURCE_DIR}/adapter)
  set(manifest ${CMAKE_CURRENT_BINARY_DIR}/adapter.json)
  add_custom_command(OUTPUT ${manifest}
    COMMAND ${CUBINET_PYTHON} ${adapter}/derive_manifest.py ${manifest}
    DEPENDS ${adapter}/derive_manifest.py ${PROJECT_SOURCE_DIR}/manifest/kernels.json
    VERBATIM)
  cubinet_add_operators(cubinet_ops_adapter ${manifest} ${adapter}/architecture.hpp
    ${adapter}/architecture.hpp ${adapter}/gemm.cu)
  add_packing(kernels.pack_adapter adapter)
endif()
