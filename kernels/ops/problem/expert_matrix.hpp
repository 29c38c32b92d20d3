// How the expert kernels see one of a layer's matrices. The layer and the packer both get it here.
#pragma once

#include "abi/experts.hpp"
#include "ops/core/validator.hpp"

namespace cubinet::ops {

using kernels::ExpertFormat;
using kernels::ExpertMatrix;

enum class Formats { all, packed };

// What a caller says of a format. The last two decide only between formats of the same types.
struct FormatChoice {
  cubinet_type type;
  cubinet_type rows_type;
  bool zero_points;
  int32_t block_size = 0;
};

// Refuses what none of those formats has.
ExpertFormat expert_format(const Validator& validate, Formats among, const FormatChoice& choice);

struct MatrixShape {
  ExpertFormat format;
  cubinet_gating gating;
  int32_t n;
  int32_t k;
  int32_t group_size;  // if the format takes one
  bool zero_points;
};

// All but its arrays and FP8's scaling. `n` must be a multiple of kSlabRows.
ExpertMatrix matrix_of(const MatrixShape& shape);

// Refuses groups that the format's kernels cannot follow.
int32_t checked_group_size(const Validator& validate, ExpertFormat format, int64_t group_size);

}  // namespace cubinet::ops
