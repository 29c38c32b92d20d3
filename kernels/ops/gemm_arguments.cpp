#include "ops/gemm_arguments.hpp"

#include <algorithm>

#include "ops/rules.hpp"

namespace cubinet::ops {
namespace {

using kernels::Element;
using kernels::Epilogue;
using kernels::Layout;

static_assert(Layout{CUBINET_OFFSETS} == Layout::offsets &&
              Layout{CUBINET_SEGMENTS} == Layout::segments &&
              Layout{CUBINET_MASKED} == Layout::masked &&
              Epilogue{CUBINET_SWIGLU} == Epilogue::swiglu &&
              Epilogue{CUBINET_DGLU} == Epilogue::dglu);

constexpr int64_t kMaxGroups = 1 << 20;
const Rules kRules("gemm");

void check_epilogue(const cubinet_gemm_args& args, const Shape& shape) {
  kRules.within("epilogue", args.epilogue, CUBINET_NO_EPILOGUE, CUBINET_DGLU);
  const bool grouped = shape.layout != Layout::dense;
  const bool fp8 = shape.type == Element::fp8;
  if (args.epilogue == CUBINET_SWIGLU && (!grouped || fp8)) {
    kRules.refuse("SwiGLU needs a grouped layout, and BF16 or FP16. For FP8, quantize applies it.");
  }
  if (args.epilogue == CUBINET_DGLU && (!grouped || !fp8)) {
    kRules.refuse("dGLU needs a grouped layout and FP8");
  }
}

int expected_rows(const cubinet_gemm_args& args, const Shape& shape) {
  const int given = kRules.within("expected_rows", args.expected_rows, 0);
  if (shape.layout == Layout::dense) return shape.m;
  if (given != 0) return std::min(given, shape.m);
  return shape.layout == Layout::masked ? shape.m
                                        : static_cast<int>(ceil_div(shape.m, shape.groups));
}

void read_scales(const cubinet_gemm_args& args, const Shape& shape, kernels::GemmProblem& problem) {
  if (shape.type != Element::fp8) return kRules.no_scales(args.a_scale, args.b_scale);
  problem.a_scale = kRules.pointer("a_scale", args.a_scale, sizeof(float));
  problem.b_scale = kRules.pointer("b_scale", args.b_scale, sizeof(float));
  problem.a_scale_row_stride =
      kRules.stride("a_scale_row_stride", args.a_scale_row_stride, shape.steps);
  problem.a_scale_step_stride = kRules.stride("a_scale_block_stride", args.a_scale_block_stride, 1);
  if (shape.layout != Layout::masked) return;
  const int64_t of_rows = shape.m * problem.a_scale_row_stride;
  const int64_t packed = std::max(of_rows, shape.steps * problem.a_scale_step_stride);
  problem.a_scale_group_gap =
      kRules.stride("a_scale_group_stride", args.a_scale_group_stride, packed) - of_rows;
}

}  // namespace

Shape shape_of(const cubinet_gemm_args& args) {
  Shape shape;
  shape.type = kRules.type("type", args.type, {CUBINET_BF16, CUBINET_FP16, CUBINET_FP8});
  shape.layout = Layout{kRules.within("layout", args.layout, CUBINET_DENSE, CUBINET_MASKED)};
  check_epilogue(args, shape);
  shape.m = kRules.within("m", args.m, 0);
  shape.n = kRules.multiple("n", args.n, args.epilogue == CUBINET_SWIGLU ? 16 : 8);
  const int size = size_of(shape.type);
  const int64_t k = kRules.multiple("k", args.k, 16 / size, 1);
  shape.steps = static_cast<int>(ceil_div(k * size, kernels::kStepBytes));
  if (shape.layout != Layout::dense) {
    shape.groups = kRules.within("groups", args.groups, 1, kMaxGroups);
  } else if (args.groups > 1 || args.index != nullptr) {
    kRules.refuse("a dense GEMM has no groups. Set `layout`.");
  }
  if (shape.layout == Layout::masked) kRules.within("groups * m", args.groups * args.m, 0);
  shape.expected_rows = expected_rows(args, shape);
  shape.has_workspace = args.workspace != nullptr;
  return shape;
}

GemmOperands operands_of(const cubinet_gemm_args& args, const Shape& shape) {
  const int size = size_of(shape.type);
  const int64_t rows = shape.layout == Layout::masked ? args.groups * args.m : args.m;
  const int64_t width = args.epilogue == CUBINET_SWIGLU ? args.n / 2
                        : args.epilogue == CUBINET_DGLU ? args.n * 2
                                                        : args.n;
  const int64_t a_stride = kRules.row_stride("a_stride", args.a_stride, args.k, size);
  const int64_t b_stride = kRules.row_stride("b_stride", args.b_stride, args.k, size);
  const int64_t d_stride = kRules.row_stride("d_stride", args.d_stride, width, 2);
  const int64_t group_stride =
      shape.groups == 1
          ? b_stride
          : kRules.row_stride("b_group_stride",
                              args.b_group_stride != 0 ? args.b_group_stride : args.n * b_stride,
                              args.k, size);

  kernels::GemmProblem problem{};
  problem.layout = shape.layout;
  problem.epilogue = static_cast<Epilogue>(args.epilogue);
  problem.m = shape.m;
  problem.n = shape.n;
  problem.groups = shape.groups;
  problem.steps = shape.steps;
  if (shape.layout != Layout::dense) problem.index = kRules.pointer("index", args.index, 4);
  read_scales(args, shape, problem);
  if (args.bias != nullptr) {
    problem.bias = static_cast<const uint16_t*>(kRules.pointer("bias", args.bias, 4));
  }
  if (args.epilogue == CUBINET_DGLU) {
    problem.saved = static_cast<const uint16_t*>(kRules.pointer("saved", args.saved, 16));
    problem.saved_stride = kRules.row_stride("saved_stride", args.saved_stride, width, 2);
  }
  problem.d = static_cast<uint16_t*>(kRules.pointer("d", args.d, 16));
  problem.d_stride = d_stride;
  return {problem,
          {kRules.pointer("a", args.a, 16), size, {args.k, rows, 1}, {a_stride, a_stride}},
          {kRules.pointer("b", args.b, 16),
           size,
           {args.k, args.n, shape.groups},
           {b_stride, group_stride}},
          {args.d, 2, {width, rows, 1}, {d_stride, d_stride}},
          args.workspace,
          args.workspace_size};
}

kernels::PlainGemm GemmOperands::plain() const {
  const int64_t size = a.element_size;
  return {problem,
          static_cast<const char*>(a.data),
          static_cast<const char*>(b.data),
          a.strides[0] * size,
          b.strides[0] * size,
          b.strides[1] * size,
          a.extents[0] * size};
}

}  // namespace cubinet::ops
