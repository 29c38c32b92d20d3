# What the Blackwell launchers are built with: nvcc, as no other compiler can parse CUTLASS, and the
# headers that ci/setup or pip's build environment provides.
find_path(CUBINET_CUTLASS_INCLUDE cutlass/version.h HINTS ${PROJECT_SOURCE_DIR}/third_party/cutlass
  PATH_SUFFIXES include cutlass_library/source/include DOC "The headers of CUTLASS 4.2.0")
if(NOT CUBINET_CUTLASS_INCLUDE OR NOT CUBINET_CUDA_INCLUDE)
  message(FATAL_ERROR "The Blackwell launchers need nvcc and CUTLASS. Run ci/setup, give "
    "-DCUBINET_NVCC=<path> and -DCUBINET_CUTLASS_INCLUDE=<folder>, or leave them out with "
    "-DCUBINET_BLACKWELL=OFF.")
endif()

# cubinet_compile_with_cutlass(<source> <object>), both named within the current binary folder.
# nvcc hands its arguments to a shell, so it gets folders as links with plain names.
function(cubinet_compile_with_cutlass source object)
  set(folders ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_SOURCE_DIR}/kernels/include
    ${PROJECT_SOURCE_DIR}/runtime/include ${CUBINET_CUTLASS_INCLUDE})
  set(links of_kernels of_operators of_runtime of_cutlass)
  foreach(folder link IN ZIP_LISTS folders links)
    file(CREATE_LINK ${folder} ${CMAKE_CURRENT_BINARY_DIR}/${link} SYMBOLIC)
  endforeach()
  list(TRANSFORM links PREPEND -I)
  # A toolchain file names the host compiler as it would for CMake's CUDA language.
  if(CMAKE_CUDA_HOST_COMPILER)
    set(host -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  if(CMAKE_CROSSCOMPILING)
    # The toolkit's headers are the same for every CPU, so it need not have the target's copy.
    file(CREATE_LINK ${CUBINET_CUDA_INCLUDE} ${CMAKE_CURRENT_BINARY_DIR}/of_cuda SYMBOLIC)
    list(APPEND host -isystem of_cuda -isystem of_cuda/cccl)
  endif()
  add_custom_command(OUTPUT ${object}
    COMMAND ${CUBINET_NVCC} ${host} -std=c++20 --expt-relaxed-constexpr -DNDEBUG -O2 ${links}
      --diag-suppress=2908 -Xcompiler=-fPIC,-fvisibility=hidden
      -MD -MF ${object}.d -x cu -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${object}.d
    COMMENT "Compiling the host side of CUTLASS's kernels"
    VERBATIM)
endfunction()
