add_library(cubinet_test_main STATIC main.cpp)
target_include_directories(cubinet_test_main PUBLIC ..)
target_include_directories(cubinet_test_main SYSTEM PUBLIC ${CUBINET_CUDA_INCLUDE})
target_compile_definitions(cubinet_test_main PUBLIC CUBINET_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_compile_options(cubinet_test_main PRIVATE -O0)
target_link_libraries(cubinet_test_main PUBLIC Catch2::Catch2 ${CMAKE_DL_LIBS})

add_subdirectory(stand_in)

add_library(cubinet_forge STATIC forge.cpp)
target_include_directories(cubinet_forge PUBLIC ..)
target_compile_options(cubinet_forge PRIVATE -O0)
target_link_libraries(cubinet_forge PUBLIC cubinet_static)

cubinet_add_pytest(support.skips test_skips.py)
