// Repacks 4-bit matrices from a checkpoint's layout. A warp takes one slab of one expert.
#include <algorithm>

#include "formats/all.cuh"
#include "formats/checkpoint.cuh"

namespace cubinet::kernels::experts {

using Mxfp4Bf16 = Kind<ExpertFormat::mxfp4_bf16>;
using Mxfp4Fp8 = Kind<ExpertFormat::mxfp4_fp8>;

// One kernel packs every format, so the two functions below choose among the structs as they run.
static_assert(std::ranges::count_if(kExpertFormats, &ExpertTraits::packed) == 5,
              "they know two formats of MXFP4 and three of INT4: give a new one its branches");

// A lane's word of the run at `start`. `below` is how far MXFP4's scale lies below the row's.
__device__ inline uint32_t word_of(ExpertFormat format, const SourceRow& row, int start,
                                   int below) {
  static_assert(Mxfp4Fp8::adjacent == 4 && Mxfp4Bf16::adjacent == 2 && Int4::adjacent == 2);
  uint32_t word = 0;
  for (int i = 0; i < 8; ++i) {
    if (format == ExpertFormat::mxfp4_fp8) {
      Mxfp4Fp8::put(word, i, row.value(start + i / 4 * 16 + 4 * in_quad() + i % 4), below);
      continue;
    }
    const uint32_t code = row.value(start + i / 2 * 8 + 2 * in_quad() + i % 2);
    if (format == ExpertFormat::mxfp4_bf16) {
      Mxfp4Bf16::put(word, i, code);
    } else {
      Int4::put(word, i, code);
    }
  }
  return word;
}

// `index` is the row's among the lane's four.
__device__ inline void pack_row(const PackExperts& pack, int expert, int slab, int index) {
  const ExpertMatrix& matrix = pack.matrix;
  const SourceRow row(pack, expert, row_of(matrix, slab, quad(), index));
  const bool for_fp8 = pack.format == ExpertFormat::mxfp4_fp8;
  const bool mxfp4 = for_fp8 || pack.format == ExpertFormat::mxfp4_bf16;
  const int top = mxfp4 ? Mxfp4::top_exponent(row, matrix.k) : 0;
  if (mxfp4 && in_quad() == 0) {
    Mxfp4::pack_row_scale(matrix, expert, slab, index, top,
                          for_fp8 ? Mxfp4Fp8::kExcess : Mxfp4Bf16::kExcess);
  }

  for (int start = 0; start < matrix.steps * kRunsPerStep * kRunColumns; start += kRunColumns) {
    const int run = start / kRunColumns % kRunsPerStep;
    auto* block =
        const_cast<char*>(block_of(matrix, expert, slab, start / kRunColumns / kRunsPerStep));
    const bool inside = start < matrix.k;
    const int below = mxfp4 && inside ? max(top - row.scale<uint8_t>(start), 0) : 0;
    if (inside) {
      reinterpret_cast<uint32_t*>(block + words_at(run))[index] =
          word_of(pack.format, row, start, below);
    }
    if (in_quad() != 0) continue;
    if (mxfp4) {
      Mxfp4::pack_scale(matrix.packing, block, run, index,
                        (for_fp8 ? Mxfp4Fp8::kTopScale : Mxfp4Bf16::kTopScale) - below);
    } else if (run % (1 << matrix.packing.group_shift) == 0) {
      const int place = Int4::place_of(matrix.packing, run) * 4 + index;
      Int4::pack_scale(matrix.packing, block, place, inside ? row.scale<uint16_t>(start) : 0);
      if (pack.zero_points != nullptr)
        Int4::pack_zero_point(matrix.packing, block, place, inside ? row.zero_point(start) : 0);
    }
  }
}

__global__ void __launch_bounds__(1024) pack_experts(const __grid_constant__ PackExperts pack) {
  await_and_launch_dependents();
  const int64_t warps = gridDim.x * (blockDim.x / 32);
  const int64_t slabs = pack.matrix.slabs;
  for (int64_t job = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; job < pack.experts * slabs;
       job += warps) {
    for (int index = 0; index < 4; ++index) pack_row(pack, job / slabs, job % slabs, index);
  }
}

}  // namespace cubinet::kernels::experts
