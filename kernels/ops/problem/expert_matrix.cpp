#include "ops/problem/expert_matrix.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace cubinet::ops {
namespace {

using kernels::ExpertTraits;
using kernels::kExpertFormats;

constexpr int kStepColumns = kernels::kRunsPerStep * kernels::kRunColumns;

// Checks a type against those that the `wanted` formats have in one column of their table.
template <typename Wanted>
Element listed_type(const Validator& validate, const char* name, cubinet_type given,
                    Element ExpertTraits::*column, const Wanted& wanted) {
  std::array<cubinet_type, std::size(kExpertFormats)> types{};
  auto end = types.begin();
  for (const ExpertTraits& format : kExpertFormats) {
    const cubinet_type type = in_api(format.*column);
    if (wanted(format) && std::find(types.begin(), end, type) == end) *end++ = type;
  }
  return validate.type(name, given, std::span(types.begin(), end));
}

kernels::SlabOrder order_of(const MatrixShape& shape) {
  if (shape.gating == CUBINET_STACKED)
    return {.slab = 16, .quad = 2, .tile = shape.n / 2, .half = 1};
  if (shape.gating == CUBINET_INTERLEAVED) return {.slab = 32, .quad = 4, .tile = 1, .half = 2};
  return {.slab = 32, .quad = 4, .tile = 2, .half = 1};
}

kernels::Packing packing_of(const MatrixShape& shape) {
  const kernels::GroupScales& groups = traits_of(shape.format).groups;
  const int columns = groups.columns != 0 ? groups.columns : shape.group_size;
  // A longer group repeats its scale in each step.
  kernels::Packing packing{.group_shift = columns == 32 ? 0 : columns == 64 ? 1 : 2};
  const int scales = (kernels::kRunsPerStep >> packing.group_shift) * kernels::kSlabRows;
  packing.zero_points_at = groups.zero_points && shape.zero_points ? -scales : 0;
  packing.scales_at = packing.zero_points_at - groups.bytes * scales;
  packing.block_bytes = kernels::kBlockValueBytes - packing.scales_at;
  const auto steps = static_cast<int32_t>(ceil_div(shape.k, kStepColumns));
  packing.slab_bytes =
      shape.k / kernels::kRunColumns * kernels::kRunBytes - steps * packing.scales_at;
  return packing;
}

}  // namespace

ExpertFormat expert_format(const Validator& validate, Formats among, cubinet_type type,
                           cubinet_type rows_type, bool zero_points) {
  const Element weights =
      listed_type(validate, "type", type, &ExpertTraits::weights,
                  [&](const auto& format) { return among == Formats::all || format.packed(); });
  const Element rows = listed_type(validate, "rows_type", rows_type, &ExpertTraits::rows,
                                   [&](const auto& format) { return format.weights == weights; });
  std::optional<ExpertFormat> found;
  for (int index = 0; index < std::ssize(kExpertFormats); ++index) {
    const ExpertTraits& format = kExpertFormats[index];
    if (format.weights != weights || format.rows != rows) continue;
    if (!found || format.groups.zero_points == zero_points) found = ExpertFormat{index};
  }
  return *found;
}

ExpertMatrix matrix_of(const MatrixShape& shape) {
  const ExpertTraits& traits = traits_of(shape.format);
  ExpertMatrix matrix{.expert_bytes = int64_t{shape.n} * shape.k * traits.bits / 8,
                      .n = shape.n,
                      .k = shape.k,
                      .slabs = shape.n / kernels::kSlabRows,
                      .steps = static_cast<int32_t>(ceil_div(shape.k, traits.step)),
                      .gated = shape.gating == CUBINET_UNGATED ? 0 : 1,
                      .order = order_of(shape)};
  if (!traits.packed()) return matrix;
  matrix.packing = packing_of(shape);
  const int32_t row_scales = traits.groups.relative ? 4 * shape.n : 0;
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
