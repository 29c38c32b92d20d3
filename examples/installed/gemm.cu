#include <deep_gemm/impls/sm90_bf16_gemm.cuh>
