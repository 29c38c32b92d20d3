# Sourced by the scripts beside it: moves to the repository root and finds the tools.
# CUBINET_BUILD_DIR replaces build/, and CUBINET_JOBS the number of cores.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build=$(realpath -m "${CUBINET_BUILD_DIR:-build}")
jobs=${CUBINET_JOBS:-$(nproc)}
venv=$build/venv
PATH=$venv/bin:$PATH

# Prints the path of nvcc: a toolkit's if there is one, else that of NVIDIA's wheels.
find_nvcc() {
  local place
  for place in ${CUDA_HOME:+"$CUDA_HOME/bin/nvcc"} ${CUDA_PATH:+"$CUDA_PATH/bin/nvcc"} nvcc \
    /usr/local/cuda/bin/nvcc "$venv"/lib/python*/site-packages/nvidia/cu13/bin/nvcc; do
    if command -v "$place"; then return; fi
  done
  return 1
}

is_debian() { grep -qx ID=debian /etc/os-release; }

# Asks the driver, as the tests do.
has_gpu() {
  python3 -c 'import ctypes; raise SystemExit(ctypes.CDLL("libcuda.so.1").cuInit(0) != 0)' 2>/dev/null
}

configure() {
  cmake --preset release -B "$build" -DCUBINET_NVCC="$(find_nvcc)" --log-level=WARNING \
    -DCMAKE_UNITY_BUILD=ON -DCUBINET_GPU_TESTS="$(has_gpu && echo ON || echo OFF)"
}
