#include "ops/families/hopper/expert_maps.hpp"

#include <array>

#include "ops/core/driver.hpp"

namespace cubinet::ops::hopper {

using kernels::kStepBytes;
using kernels::kTileSlabs;
using kernels::TensorMap;

constexpr std::array<uint32_t, 5> kEveryElement{1, 1, 1, 1, 1};

void encode_tile(TensorMap& map, const kernels::ExpertMatrix& matrix, int bits, int experts,
                 int tile) {
  const auto pitch = static_cast<uint64_t>(matrix.k) * bits / 8;
  const std::array<uint64_t, 5> extents{pitch, 8, 2, static_cast<uint64_t>(matrix.slabs),
                                        static_cast<uint64_t>(experts)};
  const std::array<uint64_t, 4> pitches{matrix.order.quad * pitch, matrix.order.half * pitch,
                                        matrix.order.slab * pitch,
                                        static_cast<uint64_t>(matrix.expert_bytes)};
  constexpr std::array<uint32_t, 5> kBox{kStepBytes, 8, 2, kTileSlabs, 1};
  driver().encode_tensor_map(&map, MapElement::uint8, 5,
                             matrix.values + pitch * tile * matrix.order.tile, extents.data(),
                             pitches.data(), kBox.data(), kEveryElement.data(), MapInterleave::none,
                             MapSwizzle::bytes_128, MapL2Promotion::bytes_128, MapFill::zeros);
}

// A box's row has at most 256 elements, so a block counts as two rows.
void encode_blocks(TensorMap& map, const kernels::ExpertMatrix& matrix, int experts) {
  const auto half = static_cast<uint32_t>(matrix.packing.block_bytes / 2);
  const auto halves = 2 * static_cast<uint64_t>(matrix.steps);
  const std::array<uint64_t, 4> extents{half / 8, halves, static_cast<uint64_t>(matrix.slabs),
                                        static_cast<uint64_t>(experts)};
  const std::array<uint64_t, 3> pitches{half, static_cast<uint64_t>(matrix.packing.slab_bytes),
                                        static_cast<uint64_t>(matrix.expert_bytes)};
  const std::array<uint32_t, 4> box{half / 8, 2, kTileSlabs, 1};
  driver().encode_tensor_map(&map, MapElement::uint64, 4, matrix.values, extents.data(),
                             pitches.data(), box.data(), kEveryElement.data(), MapInterleave::none,
                             MapSwizzle::none, MapL2Promotion::bytes_128, MapFill::zeros);
}

void encode_activations(TensorMap& map, const kernels::ExpertGemm& down, uint64_t rows) {
  const auto pitch = static_cast<uint64_t>(down.in_pitch);
  const std::array<uint64_t, 3> extents{pitch, rows, 1};
  const std::array<uint64_t, 2> pitches{pitch, pitch};
  constexpr std::array<uint32_t, 3> kBox{kStepBytes, kernels::kActivationBoxRows, 1};
  driver().encode_tensor_map(&map, MapElement::uint8, 3, down.in, extents.data(), pitches.data(),
                             kBox.data(), kEveryElement.data(), MapInterleave::none,
                             MapSwizzle::bytes_128, MapL2Promotion::bytes_128, MapFill::zeros);
}

void encode_output(TensorMap& map, const kernels::ExpertGemm& gemm, uint64_t rows,
                   uint32_t height) {
  if (height == 0) return;
  const auto pitch = static_cast<uint64_t>(gemm.out_pitch);
  const std::array<uint64_t, 3> extents{pitch, height, rows + 1};
  const std::array<uint64_t, 2> pitches{pitch, pitch};
  const std::array<uint32_t, 3> box{kStepBytes, height, 1};
  driver().encode_tensor_map(&map, MapElement::uint8, 3, gemm.out - height * pitch, extents.data(),
                             pitches.data(), box.data(), kEveryElement.data(), MapInterleave::none,
                             MapSwizzle::bytes_128, MapL2Promotion::bytes_128, MapFill::zeros);
}

}  // namespace cubinet::ops::hopper
