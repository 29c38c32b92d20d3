add_executable(loader_bench main.cpp preload.cpp selecting.cpp signatures.cpp)
target_link_libraries(loader_bench PRIVATE cubinet_common)

cubinet_add_archive(launch_bench_kernels MANIFEST launch/manifest.json EMBED HEADER
  OPTIONS --cache-dir cache)
add_executable(launch_bench launch/main.cpp)
target_link_libraries(launch_bench PRIVATE launch_bench_kernels)
