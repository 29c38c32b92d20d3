#include "ops/problem/scales.hpp"

#include "ops/problem/arguments.hpp"

namespace cubinet::ops {
namespace {

constexpr const Validator& validate = kGemmValidator;

Element scale_type(const char* name, cubinet_type given) {
  return validate.type(name, given, {CUBINET_FP32, CUBINET_UE8M0});
}

void read_a_scales(const cubinet_gemm_args& args, const Shape& shape,
                   kernels::GemmProblem& problem) {
  problem.a_scale_type = scale_type("a_scale_type", args.a_scale_type);
  problem.a_scale = validate.pointer("a_scale", args.a_scale, size_of(problem.a_scale_type));
  if (args.a_scaling == CUBINET_PER_TENSOR) return;
  const bool blocked = args.a_scaling == CUBINET_PER_BLOCK;
  const int64_t blocks = blocked ? shape.steps : 1;
  problem.a_scale_row_stride =
      validate.stride("a_scale_row_stride", args.a_scale_row_stride, blocks);
  if (blocked) {
    problem.a_scale_step_stride =
        validate.stride("a_scale_block_stride", args.a_scale_block_stride, 1);
  }
  if (shape.layout != Layout::masked) return;
  const int64_t of_rows = shape.m * problem.a_scale_row_stride;
  const int64_t packed = std::max(of_rows, blocks * problem.a_scale_step_stride);
  problem.a_scale_group_gap =
      validate.stride("a_scale_group_stride", args.a_scale_group_stride, packed) - of_rows;
}

void read_b_scales(const cubinet_gemm_args& args, const Shape& shape,
                   kernels::GemmProblem& problem) {
  problem.b_scale_type = scale_type("b_scale_type", args.b_scale_type);
  problem.b_scale = validate.pointer("b_scale", args.b_scale, size_of(problem.b_scale_type));
  int64_t packed = 1;
  if (args.b_scaling == CUBINET_PER_BLOCK) {
    problem.b_scale_row_stride =
        validate.stride("b_scale_row_stride", args.b_scale_row_stride, shape.steps);
    problem.b_scale_step_stride =
        validate.stride("b_scale_block_stride", args.b_scale_block_stride, 1);
    packed = std::max(ceil_div(shape.n, kernels::kScaleBlock) * problem.b_scale_row_stride,
                      shape.steps * problem.b_scale_step_stride);
  } else if (args.b_scaling == CUBINET_PER_ROW) {
    if (problem.b_scale_type != Element::fp32 ||
        validate.stride("b_scale_row_stride", args.b_scale_row_stride, 1) != 1) {
      validate.refuse("B's scales per row must be FP32 and contiguous. Convert or copy them.");
    }
    problem.b_scale_type = {};
    packed = shape.n;
  }
  problem.b_scale_group_stride =
      validate.stride("b_scale_group_stride", args.b_scale_group_stride, packed);
}

}  // namespace

bool has_other_scales(const cubinet_gemm_args& args, const Shape& shape) {
  const int64_t any = args.a_scaling | args.b_scaling | args.a_scale_type | args.b_scale_type |
                      args.b_scale_row_stride | args.b_scale_block_stride;
  if (any == 0) return false;
  if (!shape.format().scaled()) {
    validate.refuse("scales are only for FP8. Set `type`, or leave them out.");
  }
  const auto blocked = [](const char* name, cubinet_scaling scaling) {
    return validate.within(name, scaling, 0, CUBINET_PER_TENSOR) == CUBINET_PER_BLOCK;
  };
  const bool of_a = blocked("a_scaling", args.a_scaling) && args.a_scale_type != CUBINET_UE8M0;
  const bool of_b = blocked("b_scaling", args.b_scaling) && args.b_scale_type != CUBINET_UE8M0;
  const bool packed = args.b_scale_block_stride <= 1 &&
                      (args.b_scale_row_stride == 0 || args.b_scale_row_stride == shape.steps);
  return !(of_a && of_b && packed);
}

void read_scales(const cubinet_gemm_args& args, const Shape& shape, kernels::GemmProblem& problem) {
  const kernels::GemmFormat& format = shape.format();
  if (!format.scaled()) {
    validate.scales("a_scale", args.a_scale, format.a);
    validate.scales("b_scale", args.b_scale, format.b);
    return;
  }
  read_a_scales(args, shape, problem);
  read_b_scales(args, shape, problem);
}

}  // namespace cubinet::ops
