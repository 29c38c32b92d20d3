// How the expert kernels see one of a layer's matrices. The layer and the packer both get it here.
#pragma once

#include "abi/experts.hpp"
#include "ops/core/validator.hpp"

namespace cubinet::ops {

using kernels::ExpertFormat;
using kernels::ExpertMatrix;

enum class Formats { all, packed };

// Refuses types that none of those formats has. `zero_points` decides only between formats of the
// same types.
ExpertFormat expert_format(const Validator& validate, Formats among, cubinet_type type,
                           cubinet_type rows_type, bool zero_points);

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

// Refuses groups that do not divide a step or consist of whole steps.
int32_t checked_group_size(const Validator& validate, int64_t group_size);

}  // namespace cubinet::ops
