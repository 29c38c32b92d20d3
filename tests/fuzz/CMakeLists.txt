# With CUBINET_FUZZ these are libFuzzer programs (see ci/fuzz). Otherwise each is a test that replays
# its seeds and its corpus/ folder, which holds every input that once found a fault.
set(seeds ${PROJECT_BINARY_DIR}/seeds)
set(source ${PROJECT_SOURCE_DIR}/tests/runtime/kernels/kernels.cu)
set(small ${CMAKE_CURRENT_SOURCE_DIR}/seed.cu)
file(MAKE_DIRECTORY ${seeds}/archive ${seeds}/container ${seeds}/elf ${seeds}/manifest ${seeds}/ptx)

add_library(fuzz_zero_digest OBJECT zero_digest.cpp)
add_executable(fuzz_archive_seeds archive_seeds.cpp)
target_link_libraries(fuzz_archive_seeds PRIVATE fuzz_zero_digest cubinet_forge cubinet_build)
add_custom_command(OUTPUT ${seeds}/archive/pages-of-1
  COMMAND fuzz_archive_seeds ${seeds}
  COMMAND ${CUBINET_NVCC} -cubin -arch=sm_80 ${source} -o ${seeds}/elf/sm_80
  COMMAND ${CUBINET_NVCC} -cubin -arch=sm_90a ${source} -o ${seeds}/elf/sm_90a
  COMMAND ${CUBINET_NVCC} -ptx -arch=sm_90a ${source} -o ${seeds}/ptx/sm_90a
  COMMAND ${CUBINET_NVCC} -fatbin -arch=sm_80 --compress-mode=speed ${small} -o lz4.fatbin
  COMMAND ${CUBINET_NVCC} -c -arch=sm_80 ${small} -o zstd.o
  COMMAND ${CMAKE_AR} rc library.a zstd.o
  COMMAND ${CMAKE_COMMAND} -E tar cf wheel.whl --format=zip lz4.fatbin
  COMMAND ${CMAKE_COMMAND} -E copy lz4.fatbin zstd.o library.a wheel.whl ${seeds}/container
  DEPENDS fuzz_archive_seeds ${source} ${small} VERBATIM)
add_custom_target(fuzzers ALL DEPENDS ${seeds}/archive/pages-of-1)

if(CUBINET_FUZZ)
  add_library(fuzz_main OBJECT entry.cpp)
  target_link_options(fuzz_main INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_main OBJECT replay.cpp)
endif()
target_link_libraries(fuzz_main PUBLIC cubinet_build)

foreach(name archive container elf manifest ptx recording)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_main)
  add_dependencies(fuzzers fuzz_${name})
  if(NOT CUBINET_FUZZ)
    file(GLOB corpus corpus/${name})
    cubinet_add_test(fuzz.${name} COMMAND fuzz_${name} ${seeds}/${name} ${corpus})
  endif()
endforeach()
target_link_libraries(fuzz_archive PRIVATE fuzz_zero_digest)
target_link_libraries(fuzz_recording PRIVATE fuzz_zero_digest cubinet_record)
