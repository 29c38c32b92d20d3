# The toolchain of the manylinux wheels. ci/manylinux installs it in the folder `manylinux`, and
# writes a file for each CPU that sets `manylinux` and `cpu`, then includes this one.
if(NOT cpu STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${cpu})
  set(CMAKE_CROSSCOMPILING_EMULATOR ${manylinux}/${cpu}/run)
endif()
set(CMAKE_C_COMPILER ${manylinux}/compilers/bin/${cpu}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${manylinux}/compilers/bin/${cpu}-conda-linux-gnu-g++)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
set(CUBINET_STATIC_LIBSTDCXX ON CACHE BOOL "")
set(CUBINET_PYTHON_INCLUDE ${manylinux}/${cpu}/python/include/python3.10 CACHE PATH "")

# This machine's own libraries need a newer glibc, so they are kept out.
list(PREPEND CMAKE_PREFIX_PATH ${manylinux}/${cpu} ${manylinux}/headers)
set(CMAKE_IGNORE_PATH /lib /usr/lib /usr/lib/${cpu}-linux-gnu /lib/${cpu}-linux-gnu /usr/local/lib)
set(ENV{PKG_CONFIG_LIBDIR} ${manylinux}/${cpu}/lib/pkgconfig)
unset(ENV{PKG_CONFIG_PATH})
