cmake_minimum_required(VERSION 3.25)
project(saxpy LANGUAGES CXX)

find_package(cubinet 0.1 REQUIRED)
cubinet_add_archive(saxpy_kernels MANIFEST manifest.json EMBED STATIC HEADER)

add_executable(saxpy main.cpp)
target_compile_features(saxpy PRIVATE cxx_std_17)
target_link_libraries(saxpy PRIVATE saxpy_kernels)
