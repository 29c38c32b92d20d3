# The extension module cubinet._native. It uses Python's limited API, and finds PyTorch's stable
# ABI at run time, so one file serves every Python from 3.10 and is built without PyTorch.
find_package(Python 3.10 QUIET COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "import sysconfig; print(sysconfig.get_path('include'), end='')" OUTPUT_VARIABLE python_include)
find_path(CUBINET_PYTHON_INCLUDE Python.h HINTS ${python_include} DOC "The folder of Python.h")
if(NOT CUBINET_PYTHON_INCLUDE)
  message(FATAL_ERROR "The Python bindings need the headers of Python 3.10 or later. Install "
    "python3-dev, or give -DCUBINET_PYTHON_INCLUDE=<folder of Python.h>.")
endif()

add_library(cubinet_python MODULE
  python/errors.cpp python/object.cpp
  torch/abi.cpp torch/gradients.cpp torch/library.cpp torch/tensor.cpp
  loader/arguments.cpp loader/dlpack.cpp loader/kernel.cpp loader/launch.cpp loader/set.cpp
  operators/checks.cpp operators/engine.cpp operators/gemm.cpp operators/layer.cpp
  operators/pack.cpp operators/steps.cpp
  module.cpp)
target_compile_definitions(cubinet_python PRIVATE Py_LIMITED_API=0x030a0000)
target_include_directories(cubinet_python PRIVATE .)
target_include_directories(cubinet_python SYSTEM PRIVATE ${CUBINET_PYTHON_INCLUDE})
target_link_libraries(cubinet_python PRIVATE cubinet cubinet_ops ${CMAKE_DL_LIBS})
# With an RPATH, unlike a RUNPATH, the wheel's libraries come before any on LD_LIBRARY_PATH.
set(map ${CMAKE_CURRENT_SOURCE_DIR}/module.map)
target_link_options(cubinet_python PRIVATE -Wl,--disable-new-dtags "-Wl,--version-script=${map}")
set_target_properties(cubinet_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  INSTALL_RPATH $ORIGIN/lib LINK_DEPENDS ${map})

# Outside a wheel, only `cmake --install --component python` installs it.
if(NOT SKBUILD)
  set(on_request EXCLUDE_FROM_ALL)
endif()
install(TARGETS cubinet_python LIBRARY DESTINATION . COMPONENT python ${on_request})
