include(operators.cmake)

# Arguments, shapes and costs need no driver, so the tool that fits the costs links them too.
add_library(cubinet_ops_model OBJECT
  ops/core/validator.cpp ops/problem/arguments.cpp ops/problem/overlap.cpp ops/problem/scales.cpp
  ops/families/plan.cpp ops/families/hopper/cost.cpp ops/families/hopper/dense.cpp)
target_include_directories(cubinet_ops_model PUBLIC . include)
target_link_libraries(cubinet_ops_model PUBLIC cubinet)

add_library(cubinet_ops_objects OBJECT
  ops/core/device.cpp ops/core/queue.cpp
  ops/steps/route.cpp ops/steps/steps.cpp
  ops/problem/expert_matrix.cpp ops/problem/layer.cpp
  ops/families/family.cpp ops/families/sorted.cpp
  ops/families/blackwell/family.cpp ops/families/portable/family.cpp
  ops/families/hopper/expert_maps.cpp ops/families/hopper/experts.cpp
  ops/families/hopper/family.cpp ops/families/hopper/few_tokens.cpp
  ops/gemm/gemm.cpp ops/gemm/linear.cpp ops/gemm/planner.cpp
  ops/moe/catalog.cpp ops/moe/fp8_scales.cpp ops/moe/layer.cpp ops/moe/pack.cpp ops/moe/stepwise.cpp
  ops/selfcheck/problems.cpp ops/selfcheck/sandbox.cpp ops/selfcheck/selfcheck.cpp
  ops/api/entry_points.cpp ops/api/handle.cpp)
target_link_libraries(cubinet_ops_objects PUBLIC cubinet_ops_model Threads::Threads)
# Each has a `validate` of its own.
cubinet_compile_alone(
  ops/problem/layer.cpp ops/problem/overlap.cpp ops/problem/scales.cpp ops/moe/pack.cpp)

if(CUBINET_BLACKWELL)
  include(${PROJECT_SOURCE_DIR}/cmake/cutlass.cmake)
  target_sources(cubinet_ops_objects PRIVATE ops/families/blackwell/cutlass_cuda.cpp)
  target_include_directories(cubinet_ops_objects SYSTEM PRIVATE
    ${CUBINET_CUTLASS_INCLUDE} ${CUBINET_CUDA_INCLUDE})
  execute_process(COMMAND ${CUBINET_NVCC} --list-gpu-code OUTPUT_VARIABLE known_targets)
  if(known_targets MATCHES sm_100)
    set(launchers GPU_TARGET sm_100a
      ARCHITECTURE ${CMAKE_CURRENT_SOURCE_DIR}/device/gemm/blackwell/architecture.hpp)
  else()
    message(WARNING "${CUBINET_NVCC} does not know sm_100, so libcubinet_ops will run the portable "
      "kernels on Blackwell. Use CUDA 12.8 or later, or give -DCUBINET_BLACKWELL=OFF.")
  endif()
endif()
cubinet_add_operators(cubinet_ops MANIFEST ${PROJECT_SOURCE_DIR}/manifest/kernels.json ${launchers})
