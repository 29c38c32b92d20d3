// One of a layer's GEMMs over sorted rows, for any GPU from 8.0. Each warp streams a slab, and the
// block gathers its tokens into shared memory a step ahead.
#include "activation.cuh"
#include "row_terms.cuh"
#include "schedule.cuh"
#include "stream.cuh"

namespace cubinet::kernels::experts {

inline constexpr int kPortableTokens = 32;
inline constexpr int kPortableThreads = 32 * kTileSlabs;

template <ExpertFormat Format>
class StagedTokens {
 public:
  using Kind = experts::Kind<Format>;
  static constexpr int kPitch = Kind::step + 8;  // which spreads the rows over the banks
  using Buffers = uint16_t[2][kPortableTokens][kPitch];

  // Eight threads copy each row.
  __device__ StagedTokens(const PortableExperts& experts, const Job& job, Buffers& buffers)
      : buffers_(buffers), k_(experts.gemm.matrix.k) {
    const int row = job.row + min(int(threadIdx.x / 8), job.rows - 1);
    source_ =
        experts.gemm.in + source_of(experts.sorted, experts.is_down, row) * experts.gemm.in_pitch;
  }

  __device__ void fetch(int step) const {
#pragma unroll
    for (int column = threadIdx.x % 8 * 8; column < Kind::step; column += 64) {
      const int k = step * Kind::step + column;
      copy_chunk(shared_address(&buffers_[step % 2][threadIdx.x / 8][column]), source_ + 2 * k,
                 k < k_);
    }
  }

  __device__ const uint16_t* row(int step, int token) const { return buffers_[step % 2][token]; }

 private:
  Buffers& buffers_;
  const char* source_;
  int k_;
};

template <ExpertFormat Format>
__global__ void __launch_bounds__(kPortableThreads)
    portable_experts(const __grid_constant__ PortableExperts experts) {
  using Kind = Kind<Format>;
  constexpr int kFragments = kPortableTokens / 8;
  __shared__ __align__(16) typename StagedTokens<Format>::Buffers buffers;
  const ExpertGemm& gemm = experts.gemm;
  const ExpertMatrix& matrix = gemm.matrix;
  await_and_launch_dependents();

  Schedule schedule(experts.sorted, matrix);
  for (int index = blockIdx.x; index < schedule.size(); index += gridDim.x) {
    const Job job = schedule[index];
    const int slab = min(job.slab + warp_in_block(), matrix.slabs - 1);
    const StagedTokens<Format> staged(experts, job, buffers);
    Fragment sums[2][kFragments] = {};
    SlabStep<Format> next;
    __syncthreads();
    staged.fetch(0);
    next.load(matrix, job.expert, slab, 0);
#pragma unroll 1
    for (int step = 0; step < matrix.steps; ++step) {
      const SlabStep<Format> weights = next;
      asm volatile("cp.async.wait_all;" ::: "memory");
      __syncthreads();
      if (step + 1 < matrix.steps) {
        staged.fetch(step + 1);
        next.load(matrix, job.expert, slab, step + 1);
      }
      TokenStep<Format> tokens[kFragments];
#pragma unroll
      for (int i = 0; i < kFragments; ++i)
        tokens[i].load(staged.row(step, 8 * i + quad()), Kind::step);
      weights.multiply(tokens, sums);
    }
    if (slab != job.slab + warp_in_block()) continue;

    RowTerms<Format> terms;
    terms.load(matrix, job.expert, slab);
#pragma unroll
    for (int i = 0; i < kFragments; ++i) {
      terms.apply(sums[0][i], 0);
      terms.apply(sums[1][i], 1);
      if (!experts.is_down)
        activate<Kind::wide>(experts.activation, matrix.gated, sums[0][i], sums[1][i]);
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const int token = 8 * i + 2 * in_quad() + j;
        if (token >= job.rows) continue;
        auto* row = reinterpret_cast<uint16_t*>(gemm.out + (job.row + token) * gemm.out_pitch);
        store_results<Kind::wide>(row + column_of(matrix, slab), matrix.gated, sums[0][i],
                                  sums[1][i], j);
      }
    }
  }
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
using cubinet::kernels::ExpertFormat;
