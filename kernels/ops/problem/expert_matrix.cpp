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
  return kernels::kUngatedOrder;
}

kernels::Packing packing_of(const MatrixShape& shape) {
  const ExpertTraits& traits = traits_of(shape.format);
  const kernels::GroupScales& groups = traits.groups;
  const int columns = groups.columns != 0 ? groups.columns : shape.group_size;
  // A longer group repeats its scale in each step.
  kernels::Packing packing{.group_shift = columns <= 32 ? 0 : columns == 64 ? 1 : 2};
  const int spanned = std::min(columns, kernels::kRunColumns) << packing.group_shift;
  const int scales = traits.step / spanned * kernels::kSlabRows;
  packing.zero_points_at = groups.zero_points && shape.zero_points ? -scales : 0;
  packing.scales_at = packing.zero_points_at - groups.bytes * scales;
  packing.block_bytes = kernels::kBlockValueBytes - packing.scales_at;
  const auto steps = static_cast<int32_t>(ceil_div(shape.k, traits.step));
  packing.slab_bytes = shape.k * kernels::kSlabRows * traits.bits / 8 - steps * packing.scales_at;
  return packing;
}

}  // namespace

ExpertFormat expert_format(const Validator& validate, Formats among, const FormatChoice& choice) {
  const Element weights =
      listed_type(validate, "type", choice.type, &ExpertTraits::weights,
                  [&](const auto& format) { return among == Formats::all || format.packed(); });
  const Element rows = listed_type(validate, "rows_type", choice.rows_type, &ExpertTraits::rows,
                                   [&](const auto& format) { return format.weights == weights; });
  std::optional<ExpertFormat> found;
  for (int index = 0; index < std::ssize(kExpertFormats); ++index) {
    const ExpertTraits& format = kExpertFormats[index];
    if (format.weights != weights || format.rows != rows) continue;
    if (choice.block_size != 0 && format.block != choice.block_size) continue;
    if (!found || (choice.zero_points && format.groups.zero_points)) found = ExpertFormat{index};
  }
  if (!found) {
    validate.refuse("block_size is " + std::to_string(choice.block_size) +
                    "; it must be 128, 64 or 32 for FP8, and 0 for any other type");
  }
  if (choice.zero_points && *found == ExpertFormat::int4_fp8)
    validate.refuse("INT4 with FP8 rows has no zero points. Use 16-bit rows.");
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
  const int32_t row_scales = traits.groups.relative ? 4 * shape.n : 0;
  if (traits.becomes_fp8()) {
    matrix.expert_bytes += row_scales;
    matrix.expert_scales = matrix.expert_bytes / 4;
    matrix.scaling = kernels::Scaling::rows;
    return matrix;
  }
  matrix.packing = packing_of(shape);
  const int32_t overrun = matrix.steps * matrix.packing.block_bytes - matrix.packing.slab_bytes;
  matrix.expert_bytes =
      int64_t{matrix.slabs} * matrix.packing.slab_bytes + std::max(row_scales, overrun);
  return matrix;
}

int32_t checked_group_size(const Validator& validate, ExpertFormat format, int64_t group_size) {
  if (traits_of(format).rows == Element::fp8 && (group_size == 32 || group_size == 64)) {
    validate.refuse(
        "group_size is " + std::to_string(group_size) +
        "; with FP8 rows it must be a multiple of 128, or a longer row. Use 16-bit rows.");
  }
  if (group_size != 32 && group_size != 64 && (group_size <= 0 || group_size % kStepColumns != 0)) {
    validate.refuse("group_size is " + std::to_string(group_size) +
                    "; it must be 32, 64, a multiple of 128, or a whole row");
  }
  return validate.within("group_size", group_size, 1);
}

}  // namespace cubinet::ops
