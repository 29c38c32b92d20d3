#include "../adapter/gemm.cuh"
#include "architecture.hpp"
