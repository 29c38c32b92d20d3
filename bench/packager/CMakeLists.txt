add_executable(fetch_bench fetch.cpp)
target_link_libraries(fetch_bench PRIVATE cubinet_common)
