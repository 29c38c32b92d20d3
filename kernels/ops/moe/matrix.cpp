#include "ops/moe/matrix.hpp"

namespace cubinet::ops {
namespace {

using namespace kernels;

constexpr int kStepColumns = kRunsPerStep * kRunColumns;

SlabOrder order_of(const MatrixShape& shape) {
  if (shape.gating == CUBINET_STACKED)
    return {.slab = 16, .quad = 2, .tile = shape.n / 2, .half = 1};
  if (shape.gating == CUBINET_INTERLEAVED) return {.slab = 32, .quad = 4, .tile = 1, .half = 2};
  return {.slab = 32, .quad = 4, .tile = 2, .half = 1};
}

Packing packing_of(const MatrixShape& shape) {
  Packing packing{.scales_at = -kMxfp4ScaleBytes};
  if (traits_of(shape.format).weights != Element::mxfp4) {
    // A longer group repeats its scale in each step.
    packing.group_shift = shape.group_size == 32 ? 0 : shape.group_size == 64 ? 1 : 2;
    const int scales = (kRunsPerStep >> packing.group_shift) * kSlabRows;
    packing.zero_points_at = shape.zero_points ? -scales : 0;
    packing.scales_at = packing.zero_points_at - 2 * scales;
  }
  packing.block_bytes = kBlockValueBytes - packing.scales_at;
  const auto steps = static_cast<int32_t>(ceil_div(shape.k, kStepColumns));
  packing.slab_bytes = shape.k / kRunColumns * kRunBytes - steps * packing.scales_at;
  return packing;
}

}  // namespace

ExpertFormat expert_format(const Validator& validate, cubinet_type type, cubinet_type rows_type,
                           bool zero_points) {
  const Element weights = validate.type(
      "type", type, {CUBINET_BF16, CUBINET_FP16, CUBINET_FP8, CUBINET_MXFP4, CUBINET_INT4});
  Element rows{};
  if (weights == Element::mxfp4) {
    rows = validate.type("rows_type", rows_type, {CUBINET_BF16, CUBINET_FP8});
  } else if (weights == Element::grouped_int4) {
    rows = validate.type("rows_type", rows_type, {CUBINET_BF16, CUBINET_FP16});
  } else {
    rows = validate.type("rows_type", rows_type, {in_api(weights)});
  }
  if (weights == Element::grouped_int4 && rows == Element::bf16 && zero_points)
    return ExpertFormat::int4_zeros_bf16;
  int index = 0;
  while (kExpertFormats[index].weights != weights || kExpertFormats[index].rows != rows) ++index;
  return ExpertFormat{index};
}

ExpertMatrix matrix_of(const MatrixShape& shape) {
  const ExpertTraits& traits = traits_of(shape.format);
  ExpertMatrix matrix{.expert_bytes = int64_t{shape.n} * shape.k * traits.bits / 8,
                      .n = shape.n,
                      .k = shape.k,
                      .slabs = shape.n / kSlabRows,
                      .steps = static_cast<int32_t>(ceil_div(shape.k, traits.step)),
                      .gated = shape.gating == CUBINET_UNGATED ? 0 : 1,
                      .order = order_of(shape)};
  if (!traits.packed()) return matrix;
  matrix.packing = packing_of(shape);
  const int32_t row_scales = traits.weights == Element::mxfp4 ? 4 * shape.n : 0;
  const int32_t overrun = matrix.steps * matrix.packing.block_bytes - matrix.packing.slab_bytes;
  matrix.expert_bytes =
      int64_t{matrix.slabs} * matrix.packing.slab_bytes + std::max(row_scales, overrun);
  return matrix;
}

int32_t checked_group_size(const Validator& validate, int64_t group_size) {
  if (group_size != 32 && group_size != 64 && (group_size <= 0 || group_size % kStepColumns != 0)) {
    validate.refuse("group_size is " + std::to_string(group_size) +
                    "; it must be 32, 64, a multiple of 128, or a whole row");
  }
  return validate.within("group_size", group_size, 1);
}

}  // namespace cubinet::ops
