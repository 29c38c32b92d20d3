# Writes OUTPUT, which defines launchers() for the "blackwell" variants of MANIFEST. Their entries
# are gemm<CONFIG>, over the axes `tile` and perhaps `type`. With no ARCHITECTURE, it lists none.
cmake_minimum_required(VERSION 3.25)

function(indices_of result array)
  string(JSON count LENGTH "${array}")
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    list(APPEND indices ${index})
  endforeach()
  set(${result} ${indices} PARENT_SCOPE)
endfunction()

function(append_launchers kernel)
  string(JSON entry GET "${kernel}" entry)
  string(REGEX REPLACE "^[^<]*<(.*)>$" "Adapter<\\1>::launcher()" launcher "${entry}")
  string(JSON tiles GET "${kernel}" matrix tile)
  string(JSON types ERROR_VARIABLE untyped GET "${kernel}" matrix type)
  if(untyped)
    set(types "[0]")
  endif()
  indices_of(tile_indices "${tiles}")
  indices_of(type_indices "${types}")
  foreach(type_index IN LISTS type_indices)
    string(JSON type GET "${types}" ${type_index})
    foreach(tile_index IN LISTS tile_indices)
      string(REPLACE "{type}" ${type} line "${launcher}")
      foreach(field rows columns)
        string(JSON value GET "${tiles}" ${tile_index} ${field})
        string(REPLACE "{tile.${field}}" ${value} line "${line}")
      endforeach()
      string(APPEND lines "      ${line},\n")
    endforeach()
  endforeach()
  set(lines "${lines}" PARENT_SCOPE)
endfunction()

set(includes "#include \"ops/launcher.hpp\"")
set(body "  return {};")
if(ARCHITECTURE)
  file(READ "${MANIFEST}" manifest)
  string(JSON kernels GET "${manifest}" kernels)
  indices_of(kernel_indices "${kernels}")
  foreach(index IN LISTS kernel_indices)
    string(JSON kernel GET "${kernels}" ${index})
    string(JSON implementation ERROR_VARIABLE absent GET "${kernel}" implementation)
    if(implementation STREQUAL "blackwell")
      append_launchers("${kernel}")
    endif()
  endforeach()
  set(includes "#include \"${ARCHITECTURE}\"\n#include \"ops/cutlass/launch.hpp\"")
  set(body "  using namespace kernels::adapter;
  using enum kernels::Element;
  static constexpr Launcher kAll[] = {\n${lines}  };
  return kAll;")
endif()
# An unchanged file keeps its time, as it is slow to compile. nvcc's device pass has nothing to do.
file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT "#ifndef __CUDA_ARCH__
@includes@

std::span<const cubinet::ops::Launcher> cubinet::ops::launchers() {
@body@
}
#endif\n")
