#include "ops/problem/arguments.hpp"

#include "ops/problem/epilogue.hpp"
#include "ops/problem/scales.hpp"

namespace cubinet::ops {
namespace {

using kernels::Format;
using kernels::Store;

static_assert(Layout{CUBINET_OFFSETS} == Layout::offsets &&
              Layout{CUBINET_SEGMENTS} == Layout::segments &&
              Layout{CUBINET_MASKED} == Layout::masked);

constexpr int64_t kMaxGroups = 1 << 20;
constexpr const Validator& validate = kGemmValidator;

const EpilogueInfo& epilogue_of(const cubinet_gemm_args& args, const Shape& shape) {
  const EpilogueInfo& info =
      kEpilogues[validate.within("epilogue", args.epilogue, 0, std::ssize(kEpilogues) - 1)];
  if (info.epilogue == Epilogue::none) return info;
  if (shape.dense() || !shape.format().grouped_epilogues.has(info.epilogue)) {
    validate.refuse(info.refusal);
  }
  return info;
}

int expected_rows(const cubinet_gemm_args& args, const Shape& shape) {
  const int given = validate.within("expected_rows", args.expected_rows, 0);
  if (shape.dense()) return shape.m;
  if (given != 0) return std::min(given, shape.m);
  return shape.layout == Layout::masked ? shape.m
                                        : static_cast<int>(ceil_div(shape.m, shape.groups));
}

bool has_fp32_result(const cubinet_gemm_args& args, const kernels::GemmFormat& format) {
  const bool fp32 = validate.type("d_type", args.d_type,
                                  {in_api(format.d.element), CUBINET_FP32}) == Element::fp32;
  if (fp32 && args.epilogue != CUBINET_NO_EPILOGUE) {
    validate.refuse("an epilogue cannot write FP32. Leave `d_type` out.");
  }
  if (!fp32 && args.accumulate != 0) validate.refuse("`accumulate` needs an FP32 D. Set `d_type`.");
  return fp32;
}

int start_mask(const cubinet_gemm_args& args, const Shape& shape) {
  if (args.group_alignment == 0) return 0;
  const int mask = validate.within("group_alignment", args.group_alignment, 1) - 1;
  if (shape.layout != Layout::offsets || (args.group_alignment & mask) != 0) {
    validate.refuse("group_alignment is " + std::to_string(args.group_alignment) +
                    "; it must be a power of 2, and is only for the offsets layout");
  }
  return mask;
}

Tensor tensor(const void* data, const Format& format, std::array<int64_t, 3> extents,
              int64_t row_stride, int64_t group_stride) {
  return {data, format, extents, {format.bytes(row_stride), format.bytes(group_stride)}};
}

}  // namespace

Shape shape_of(const cubinet_gemm_args& args) {
  const kernels::GemmFormat& format = validate.format(args.type);
  Shape shape;
  shape.type = format.type;
  shape.layout = Layout{validate.within("layout", args.layout, CUBINET_DENSE, CUBINET_MASKED)};
  const EpilogueInfo& epilogue = epilogue_of(args, shape);
  shape.m = validate.within("m", args.m, 0);
  shape.n = validate.multiple("n", args.n, row_multiple(format.d) * epilogue.products);
  const int64_t k =
      validate.multiple("k", args.k, std::max(row_multiple(format.a), row_multiple(format.b)), 1);
  shape.steps = static_cast<int>(ceil_div(format.a.bytes(k), kernels::kStepBytes));
  if (!shape.dense()) {
    shape.groups = validate.within("groups", args.groups, 1, kMaxGroups);
  } else if (args.groups > 1 || args.index != nullptr) {
    validate.refuse("a dense GEMM has no groups. Set `layout`.");
  }
  if (shape.layout == Layout::masked) validate.within("groups * m", args.groups * args.m, 0);
  shape.expected_rows = expected_rows(args, shape);
  shape.has_workspace = args.workspace != nullptr;
  if (shape.dense() && shape.has_workspace && args.split_in_workspace != 0)
    shape.room = args.workspace_size;
  shape.fp32_result = has_fp32_result(args, format);
  shape.other_scales = has_other_scales(args, shape);
  return shape;
}

Operands operands_of(const cubinet_gemm_args& args, const Shape& shape) {
  const kernels::GemmFormat& format = shape.format();
  const Format& result = shape.fp32_result ? kernels::kFp32 : format.d;
  const EpilogueInfo& epilogue = kEpilogues[args.epilogue];
  const int64_t rows = shape.layout == Layout::masked ? args.groups * args.m : args.m;
  const int64_t width = epilogue.width(args.n);
  const int64_t a_stride = validate.row_stride("a_stride", args.a_stride, args.k, format.a);
  const int64_t b_stride = validate.row_stride("b_stride", args.b_stride, args.k, format.b);
  const int64_t d_stride = validate.row_stride("d_stride", args.d_stride, width, result);
  const int64_t group_stride =
      shape.groups == 1
          ? b_stride
          : validate.row_stride("b_group_stride",
                                args.b_group_stride != 0 ? args.b_group_stride : args.n * b_stride,
                                args.k, format.b);

  kernels::GemmProblem problem{};
  problem.layout = shape.layout;
  problem.epilogue = epilogue.epilogue;
  problem.m = shape.m;
  problem.n = shape.n;
  problem.groups = shape.groups;
  problem.steps = shape.steps;
  problem.start_mask = start_mask(args, shape);
  if (!shape.dense()) problem.index = validate.pointer("index", args.index, 4);
  read_scales(args, shape, problem);
  if (args.bias != nullptr) {
    problem.bias = static_cast<const uint16_t*>(validate.pointer("bias", args.bias, 4));
  }
  if (epilogue.reads_saved) {
    problem.saved =
        static_cast<const uint16_t*>(validate.pointer("saved", args.saved, kRowAlignment));
    problem.saved_stride = validate.row_stride("saved_stride", args.saved_stride, width, format.d);
  }
  problem.d = static_cast<uint16_t*>(validate.pointer("d", args.d, kRowAlignment));
  problem.d_stride = d_stride;
  if (shape.fp32_result) problem.store = args.accumulate != 0 ? Store::fp32_sum : Store::fp32;
  validate.pointer("a", args.a, kRowAlignment);
  validate.pointer("b", args.b, kRowAlignment);
  return {problem,
          tensor(args.a, format.a, {args.k, rows, 1}, a_stride, a_stride),
          tensor(args.b, format.b, {args.k, args.n, shape.groups}, b_stride, group_stride),
          tensor(args.d, result, {width, rows, 1}, d_stride, d_stride),
          args.workspace,
          args.workspace_size};
}

kernels::PlainGemm Operands::plain() const {
  return {problem,
          static_cast<const char*>(a.data),
          static_cast<const char*>(b.data),
          a.pitches[0],
          b.pitches[0],
          b.pitches[1],
          a.format.bytes(a.extents[0])};
}

}  // namespace cubinet::ops
