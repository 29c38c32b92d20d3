add_executable(loader_bench main.cpp preload.cpp selecting.cpp)
target_link_libraries(loader_bench PRIVATE cubinet_packager)
