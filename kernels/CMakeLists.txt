include(operators.cmake)

add_library(cubinet_ops_objects OBJECT
  ops/adapter.cpp ops/api.cpp ops/card.cpp ops/cost.cpp ops/gemm.cpp ops/gemm_arguments.cpp
  ops/layer.cpp ops/plan.cpp ops/rules.cpp ops/sandbox.cpp ops/steps.cpp ops/toolbox.cpp
  ops/trial.cpp ops/variants.cpp)
target_include_directories(cubinet_ops_objects PUBLIC . include)
target_link_libraries(cubinet_ops_objects PUBLIC cubinet Threads::Threads)

if(CUBINET_BLACKWELL)
  include(${PROJECT_SOURCE_DIR}/cmake/cutlass.cmake)
  target_sources(cubinet_ops_objects PRIVATE ops/cutlass/cuda.cpp)
  target_include_directories(cubinet_ops_objects SYSTEM PRIVATE
    ${CUBINET_CUTLASS_INCLUDE} ${CUBINET_CUDA_INCLUDE})
  set(architecture ${CMAKE_CURRENT_SOURCE_DIR}/device/gemm/blackwell/architecture.hpp)
endif()
cubinet_add_operators(cubinet_ops ${PROJECT_SOURCE_DIR}/manifest/kernels.json "${architecture}")
