add_executable(host_time host_time.cpp)
target_include_directories(host_time SYSTEM PRIVATE ${CUBINET_CUDA_INCLUDE})
target_link_libraries(host_time PRIVATE cubinet_ops)
