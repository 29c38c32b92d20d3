add_executable(gemm_example gemm/main.cpp)
target_link_libraries(gemm_example PRIVATE cubinet_ops)
