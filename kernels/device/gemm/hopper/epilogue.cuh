// Each consumer warp writes its own 16 rows, with no barrier between warps.
#pragma once

#include "../../sm90/tma.cuh"
#include "../shared_tile.cuh"
#include "swapped.cuh"

namespace cubinet::kernels::hopper {

template <typename Config>
class Writer {
 public:
  using Sums = Fragment[Config::fragments];

  __device__ Writer(const HopperGemm& gemm, Shared<Config>& shared, int warp)
      : gemm_(gemm), shared_(shared), warp_(warp) {}

  __device__ void write(Sums& sums, const Tile& tile) {
    if (row() >= tile.rows) return;
    if constexpr (Config::stores_boxes) {
      if (is_swapped<Config>(gemm_)) return write_swapped(sums, tile);
    }
    const Output<Config> output(gemm_.problem, tile);
    output.activate(sums, 0);
    if (output.in_fp32()) {
      output.template write_fp32<Config::fragments>(sums, row(), 0);
    } else if (output.gated()) {
      write_first<Config::fragments / 2>(sums, tile, output);
    } else {
      write_first<Config::fragments>(sums, tile, output);
    }
  }

  // Shared memory must outlive the stores that read it.
  __device__ void finish() {
    if constexpr (Config::stores_boxes) await_stores<0>();
  }

 private:
  static constexpr int kPerBox = kStoreColumns / 8;

  __device__ int row() const { return kStoreRows * warp_; }

  template <int Count>
  __device__ void write_first(const Sums& sums, const Tile& tile, const Output<Config>& output) {
    if constexpr (!Config::stores_boxes || Count < kPerBox) {
#pragma unroll
      for (int i = 0; i < Count; ++i) output.write(sums[i], row(), 8 * i);
    } else {
      // TMA clips at the edge of the array, but knows nothing of where a group ends.
      const bool whole =
          !Config::grouped || (row() + kStoreRows <= tile.rows && !output.backward());
#pragma unroll
      for (int i = 0; i < Count; i += kPerBox) {
        // The last box may overlap the one before it, and then writes some values twice.
        const int first = min(i, Count - kPerBox);
        const uint32_t box = fill_box(sums + first);
        if (!whole) {
          copy_box(box, output, 8 * first);
        } else if (lane() == 0) {
          store_box(box, gemm_.d, tile.column + 8 * first, tile.row + row());
        }
        commit_stores();
      }
    }
  }

  // A transposed box has 32 bytes in a row, and no swizzle.
  __device__ void write_swapped(const Sums& sums, const Tile& tile) {
    const SwappedOutput<Config> output(gemm_.problem, tile, row());
    const int place = (lane() / 16 * 8 + lane() % 8) * 32 + lane() / 8 % 2 * 16;
#pragma unroll
    for (int i = 0; i < Config::fragments; i += kPerBox) {
      if (!uses_fragment<Config>(gemm_, i)) break;
      const uint32_t box = take_box();
#pragma unroll
      for (int j = 0; j < min(kPerBox, Config::fragments - i); j += 2) {
        const Fragment& left = sums[i + j];
        const Fragment& right = sums[i + j + 1];
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         box + place + j * 8 * 32),
                     "r"(output.word(left, 0)), "r"(output.word(left, 1)),
                     "r"(output.word(right, 0)), "r"(output.word(right, 1))
                     : "memory");
      }
      fence_for_tma();
      __syncwarp();
      const TensorMap& map = 8 * i + kStoreColumns <= gemm_.tiling.width ? gemm_.d : gemm_.d_rest;
      if (lane() == 0) store_box(box, map, tile.row + row(), tile.column + 8 * i);
      commit_stores();
    }
  }

  __device__ uint32_t take_box() {
    const uint32_t box = shared_.box(warp_, at_.stage);
    at_.advance();
    await_stores<Config::boxes - 1>();
    __syncwarp();
    return box;
  }

  __device__ uint32_t fill_box(const Fragment* fragments) {
    const uint32_t box = take_box();
#pragma unroll
    for (int i = 0; i < kPerBox; i += 2) {
      const auto word = [&](int fragment, int half) {
        return pack<Config::result>(fragments[fragment][2 * half],
                                    fragments[fragment][2 * half + 1]);
      };
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       box + swizzled(lane() % 16, i + lane() / 16)),
                   "r"(word(i, 0)), "r"(word(i, 1)), "r"(word(i + 1, 0)), "r"(word(i + 1, 1))
                   : "memory");
    }
    fence_for_tma();
    __syncwarp();
    return box;
  }

  __device__ void copy_box(uint32_t box, const Output<Config>& output, int column) const {
#pragma unroll 1
    for (int at = lane() / 8; at < kStoreRows; at += 4) {
      const void* chunk = __cvta_shared_to_generic(box + swizzled(at, lane() % 8));
      output.write(*static_cast<const Packed<4>*>(chunk), row() + at, column + lane() % 8 * 8);
    }
  }

  const HopperGemm& gemm_;
  Shared<Config>& shared_;
  Cursor<Config::boxes> at_;
  int warp_;
};

}  // namespace cubinet::kernels::hopper
