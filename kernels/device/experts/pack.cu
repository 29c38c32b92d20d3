// Repacks 4-bit matrices from a checkpoint's layout. A warp takes one slab of one expert.
#include "four_bit.cuh"

namespace cubinet::kernels::experts {

// One row of one expert in the checkpoint.
class SourceRow {
 public:
  __device__ SourceRow(const PackExperts& pack, int expert, int row)
      : pack_(pack), n_(pack.matrix.n), k_(pack.matrix.k), expert_(expert), row_(row) {}

  __device__ uint32_t value(int column) const {
    const uint32_t* values = pack_.values + expert_ * n_ * (k_ / 8);
    if (pack_.checkpoint == Checkpoint::awq) return of_row(values[column * (n_ / 8) + row_ / 8]);
    const uint32_t word =
        values[row_major() ? row_ * (k_ / 8) + column / 8 : column / 8 * n_ + row_];
    return word >> column % 8 * 4 & 15;
  }

  template <typename Scale>
  __device__ Scale scale(int column) const {
    return static_cast<const Scale*>(pack_.scales)[place_of(column, n_, row_)];
  }

  __device__ uint32_t zero_point(int column) const {
    const uint32_t stored = of_row(pack_.zero_points[place_of(column, n_ / 8, row_ / 8)]);
    return pack_.checkpoint == Checkpoint::gptq ? (stored + 1) % 16 : stored;
  }

 private:
  __device__ bool row_major() const { return pack_.checkpoint == Checkpoint::row_major; }

  __device__ int64_t place_of(int column, int64_t rows, int64_t row) const {
    const int64_t groups = k_ / pack_.group_size;
    const int64_t group = column / pack_.group_size;
    return expert_ * rows * groups + (row_major() ? row * groups + group : group * rows + row);
  }

  // From a word that holds eight rows. AWQ puts the even ones first.
  __device__ uint32_t of_row(uint32_t word) const {
    const int place = pack_.checkpoint == Checkpoint::awq ? row_ % 2 * 4 + row_ % 8 / 2 : row_ % 8;
    return word >> 4 * place & 15;
  }

  const PackExperts& pack_;
  int64_t n_;
  int64_t k_;
  int64_t expert_;
  int64_t row_;
};

// The largest scale of the row's groups. Groups of zeros may have any, and so do not count.
__device__ inline int top_exponent(const SourceRow& row, int k) {
  int top = 0;
  for (int start = in_quad() * kRunColumns; start < k; start += 4 * kRunColumns) {
    const int exponent = row.scale<uint8_t>(start);
    for (int i = 0; i < kRunColumns && exponent > top; ++i) {
      if (row.value(start + i) % 8 != 0) top = exponent;
    }
  }
  top = max(top, __shfl_xor_sync(kWholeWarp, top, 1));
  return max(top, __shfl_xor_sync(kWholeWarp, top, 2));
}

// The E2M1 magnitude that is nearest to `magnitude` over 2^shift.
__device__ inline uint32_t shrink(uint32_t magnitude, int shift) {
  if (shift == 0) return magnitude;
  const uint32_t halves = 0xc8643210 >> 4 * magnitude & 15;
  const int rest = __float2int_rn(ldexpf(halves, -shift));
  return rest == 6 ? 5 : rest;  // no code stands for 5, which cannot come up
}

// A lane's word of the run at `start`. `below` is how far MXFP4's scale lies below the row's.
__device__ inline uint32_t word_of(ExpertFormat format, const SourceRow& row, int start,
                                   int below) {
  uint32_t word = 0;
  for (int i = 0; i < 8; ++i) {
    if (format == ExpertFormat::mxfp4_fp8) {
      const uint32_t code = row.value(start + i / 4 * 16 + 4 * in_quad() + i % 4);
      word |= shrink(code % 8, max(below - kTopFp8Scale, 0)) << 4 * i;
      word |= code / 8 << mxfp4_sign_bit(i);
      continue;
    }
    const uint32_t code = row.value(start + i / 2 * 8 + 2 * in_quad() + i % 2);
    if (format == ExpertFormat::mxfp4_bf16) {
      for (int bit = 0; bit < 4; ++bit)
        word |= (code >> bit & 1) << (mxfp4_bit(i / 2, bit) + i % 2 * 16) % 32;
    } else {
      word |= code << (i / 2 * 4 + i % 2 * 16);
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
  const int top = mxfp4 ? top_exponent(row, matrix.k) : 0;
  if (mxfp4 && in_quad() == 0) {
    const float scale = ldexpf(1, top - 127 - (for_fp8 ? kTopFp8Exponent : 0));
    auto* scales = const_cast<float*>(&packed_row_scales(matrix, expert, slab)->x);
    scales[index] = top == 255 ? NAN : scale;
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
      block[matrix.packing.scales_at + 16 * quad() + 4 * run + index] =
          max((for_fp8 ? kTopFp8Scale : kTopBf16Scale) - below, 0);
    } else if (run % (1 << matrix.packing.group_shift) == 0) {
      const int place = ((run >> matrix.packing.group_shift) * 8 + quad()) * 4 + index;
      reinterpret_cast<uint16_t*>(block + matrix.packing.scales_at)[place] =
          inside ? row.scale<uint16_t>(start) : 0;
      if (pack.zero_points != nullptr)
        block[matrix.packing.zero_points_at + place] = inside ? row.zero_point(start) : 0;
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
