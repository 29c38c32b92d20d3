// Every GEMM, from tensors to cubinet_gemm.
#include "operators/checks.hpp"
#include "operators/engine.hpp"
#include "operators/operators.hpp"

namespace cubinet::native {
namespace {

// The arguments of any GEMM operator. It is FP8 if it has scales, and grouped if it has an index.
struct GemmCall {
  const Tensor& a;
  const Tensor& b;
  const Tensor* out = nullptr;
  const Tensor* a_scale = nullptr;
  const Tensor* b_scale = nullptr;
  const Tensor* bias = nullptr;
  const Tensor* index = nullptr;
  std::string_view layout;
  int64_t expected_rows = 0;
  bool swiglu = false;
  const Tensor* saved = nullptr;
  bool accumulate = false;
  int64_t alignment = 1;
  bool wide_a = false;  // FP8, but for A
};

const Tensor* if_given(const OptionalTensor& tensor) { return tensor ? &*tensor : nullptr; }

// What stands before the rows in the shapes of A and D, and in that of B.
Shape stack_of(const cubinet_gemm_args& args) {
  return args.layout == CUBINET_MASKED ? Shape{args.groups} : Shape{};
}
Shape matrices_of(const cubinet_gemm_args& args) {
  return args.layout == CUBINET_DENSE ? Shape{} : Shape{args.groups};
}

void read_dense_sizes(const GemmCall& call, cubinet_gemm_args& args) {
  const Extents a = call.a.shape();
  const Extents b = call.b.shape();
  if (a.size() != 2 || b.size() != 2) {
    refuse("a is ", a, " and b is ", b, "; both must have 2 dimensions");
  }
  args.m = a[0];
  args.n = b[0];
  args.k = a[1];
}

void read_groups(const GemmCall& call, int device, cubinet_gemm_args& args) {
  constexpr std::string_view kLayouts[] = {"offsets", "segments", "masked"};
  const Operand index("index", *call.index);
  args.layout = cubinet_layout(CUBINET_OFFSETS + index_of_choice("layout", call.layout, kLayouts));
  const auto b = Operand("b", call.b).shape<3>();
  args.groups = b[0];
  args.n = b[1];
  if (args.layout == CUBINET_MASKED) {
    const auto a = Operand("a", call.a).shape<3>();
    args.m = a[1];
    args.k = a[2];
  } else {
    const auto a = Operand("a", call.a).shape<2>();
    args.m = a[0];
    args.k = a[1];
  }
  const int64_t listed = args.layout == CUBINET_SEGMENTS ? args.m : args.groups;
  args.index = index.contiguous<int32_t>(Dtype::int32, {listed}, device);
  expect_count("expected_rows", call.expected_rows);
  args.expected_rows = call.expected_rows;
}

// The scales of one operand. Their strides are 0 along an axis that they lack.
struct Scales {
  const float* data;
  cubinet_type type;
  cubinet_scaling scaling;
  int64_t group_stride, row_stride, block_stride;
};

// Where a shape fits two ways of scaling, they mean the same.
cubinet_scaling scaling_of(const char* name, const Tensor& scale, const Shape& by_blocks,
                           const Shape& by_rows, const Shape& whole) {
  const Shape one = {1};
  if (scale.has_shape(by_blocks)) return CUBINET_PER_BLOCK;
  if (scale.has_shape(by_rows) || scale.has_shape(by_rows + one)) return CUBINET_PER_ROW;
  if (scale.has_shape(whole) || scale.has_shape(whole + one) ||
      scale.has_shape(whole + one + one)) {
    return CUBINET_PER_TENSOR;
  }
  refuse(name, " has shape ", scale.shape(), "; it must be ", by_blocks, " for a scale per block, ",
         by_rows + one, " for one per row, or ", whole + one, " for one per tensor");
}

Scales read_scales(const char* name, const Tensor& scale, const Shape& stack, const Shape& blocks,
                   int64_t rows, const Shape& whole, int device) {
  const Operand operand(name, scale);
  if (scale.dtype() == Dtype::int32) {
    refuse(name, " is ", Dtype::int32, ", as DeepGEMM packs four UE8M0 scales. Give them as FP32, ",
           "or as a byte each.");
  }
  const cubinet_type type = type_of(operand.dtype(kScales));
  const auto scaling = scaling_of(name, scale, stack + blocks, stack + Shape{rows}, whole);
  operand.expect(scale.dtype(), scale.shape(), device);
  std::array<int64_t, 3> strides{};
  const size_t first = Extents(stack).empty() ? 1 : 0;
  for (size_t axis = 0; axis < scale.shape().size(); ++axis) {
    if (scale.shape()[axis] > 1) strides.at(first + axis) = scale.strides()[axis];
  }
  return {scale.data<float>(), type, scaling, strides[0], strides[1], strides[2]};
}

void read_a_scales(const GemmCall& call, int device, cubinet_gemm_args& args) {
  if (call.b_scale == nullptr) refuse("b_scale is None; FP8 needs the scales of both operands");
  const int64_t steps = scale_blocks(args.k);
  const Scales a =
      read_scales("a_scale", *call.a_scale, stack_of(args), {args.m, steps}, args.m, {}, device);
  args.a_scale = a.data;
  args.a_scale_type = a.type;
  args.a_scaling = a.scaling;
  args.a_scale_group_stride = a.group_stride;
  args.a_scale_row_stride = a.row_stride;
  args.a_scale_block_stride = a.block_stride;
}

void read_b_scales(const GemmCall& call, int device, cubinet_gemm_args& args) {
  const int64_t steps = scale_blocks(args.k);
  const Shape matrices = matrices_of(args);
  const Scales b = read_scales("b_scale", *call.b_scale, matrices, {scale_blocks(args.n), steps},
                               args.n, matrices, device);
  args.b_scale = b.data;
  args.b_scale_type = b.type;
  args.b_scaling = b.scaling;
  args.b_scale_group_stride = b.group_stride;
  args.b_scale_row_stride = b.row_stride;
  args.b_scale_block_stride = b.block_stride;
}

OptionalTensor give_gemm_workspace(int device, cubinet_gemm_args& args) {
  if (args.m == 0 || args.n == 0) return std::nullopt;
  auto sizes = defaults<cubinet_gemm_args>();
  sizes.type = args.type;
  sizes.a_type = args.a_type;
  sizes.layout = args.layout;
  sizes.groups = args.groups;
  sizes.m = args.m;
  sizes.n = args.n;
  sizes.k = args.k;
  sizes.d_type = args.d_type;
  sizes.split_in_workspace = args.split_in_workspace = 1;
  const Engine& engine = Engine::get();
  const cubinet_queue queue = current_queue(device);
  engine.check(cubinet_gemm_workspace(engine.ops, &queue, &sizes, &args.workspace_size));
  if (args.workspace_size == 0) return std::nullopt;
  Tensor workspace = Tensor::empty({int64_t(args.workspace_size)}, Dtype::uint8, device);
  args.workspace = workspace.data();
  return workspace;
}

// Gives a new result, unless the call has an `out`.
OptionalTensor multiply(const GemmCall& call) {
  constexpr Dtype kNarrow[] = {Dtype::fp8};
  const Operand a("a", call.a);
  const int device = a.device();
  const Operand b("b", call.b);
  const Dtype dtype = call.wide_a               ? Dtype::fp8
                      : call.a_scale != nullptr ? a.dtype(kNarrow)
                                                : a.dtype(kWide);
  const Dtype result = dtype == Dtype::fp8 ? Dtype::bf16 : dtype;

  auto args = defaults<cubinet_gemm_args>();
  args.type = type_of(dtype);
  call.index != nullptr ? read_groups(call, device, args) : read_dense_sizes(call, args);
  args.a = call.a.data();
  if (call.wide_a) args.a_type = CUBINET_BF16;
  args.a_stride =
      a.rows(call.wide_a ? Dtype::bf16 : dtype, stack_of(args) + Shape{args.m, args.k}, device);
  args.b = call.b.data();
  args.b_stride = b.rows_within_groups(dtype, matrices_of(args) + Shape{args.n, args.k}, device);
  if (args.groups > 1 && !call.b.is_contiguous()) args.b_group_stride = call.b.strides()[0];
  if (call.a_scale != nullptr) read_a_scales(call, device, args);
  if (dtype == Dtype::fp8) read_b_scales(call, device, args);
  if (call.alignment != 1) {
    if (call.alignment < 1 || call.alignment > INT32_MAX) {
      refuse("alignment is ", call.alignment, "; it must be a power of 2, below 2^31");
    }
    args.group_alignment = call.alignment;
  }

  int64_t width = args.n;
  if (call.swiglu) {
    args.epilogue = CUBINET_SWIGLU;
    width = args.n / 2;
  } else if (call.saved != nullptr) {
    args.epilogue = CUBINET_DGLU;
    width = 2 * args.n;
  }
  const Shape shape = stack_of(args) + Shape{args.m, width};
  if (call.saved != nullptr) {
    args.saved = call.saved->data();
    args.saved_stride = Operand("saved", *call.saved).rows(result, shape, device);
  }
  if (call.bias != nullptr) {
    args.bias =
        Operand("bias", *call.bias).contiguous(result, matrices_of(args) + Shape{args.n}, device);
  }

  OptionalTensor made;
  if (call.out == nullptr) {
    args.d = made.emplace(Tensor::empty(shape, result, device)).data();
  } else {
    const bool fp32 = call.accumulate || (call.out->dtype() == Dtype::fp32 && width == args.n);
    args.d = call.out->data();
    args.d_stride = Operand("out", *call.out).rows(fp32 ? Dtype::fp32 : result, shape, device);
    args.d_type = fp32 ? CUBINET_FP32 : CUBINET_DEFAULT_TYPE;
    args.accumulate = call.accumulate ? 1 : 0;
  }
  const OptionalTensor workspace = give_gemm_workspace(device, args);
  enqueue(cubinet_gemm, device, args);
  return made;
}

Tensor gemm(const Tensor& a, const Tensor& b, const OptionalTensor& bias) {
  return *multiply({.a = a, .b = b, .bias = if_given(bias)});
}

Tensor gemm_fp8(const Tensor& a, const Tensor& a_scale, const Tensor& b, const Tensor& b_scale,
                const OptionalTensor& bias) {
  return *multiply(
      {.a = a, .b = b, .a_scale = &a_scale, .b_scale = &b_scale, .bias = if_given(bias)});
}

Tensor linear_fp8(const Tensor& a, const Tensor& b, const Tensor& b_scale,
                  const OptionalTensor& bias) {
  return *multiply({.a = a, .b = b, .b_scale = &b_scale, .bias = if_given(bias), .wide_a = true});
}

Tensor grouped_gemm(const Tensor& a, const Tensor& b, const Tensor& index,
                    const std::string& layout, const OptionalTensor& bias, int64_t expected_rows,
                    bool swiglu) {
  return *multiply({.a = a,
                    .b = b,
                    .bias = if_given(bias),
                    .index = &index,
                    .layout = layout,
                    .expected_rows = expected_rows,
                    .swiglu = swiglu});
}

Tensor grouped_gemm_fp8(const Tensor& a, const Tensor& a_scale, const Tensor& b,
                        const Tensor& b_scale, const Tensor& index, const std::string& layout,
                        const OptionalTensor& bias, int64_t expected_rows,
                        const OptionalTensor& saved) {
  return *multiply({.a = a,
                    .b = b,
                    .a_scale = &a_scale,
                    .b_scale = &b_scale,
                    .bias = if_given(bias),
                    .index = &index,
                    .layout = layout,
                    .expected_rows = expected_rows,
                    .saved = if_given(saved)});
}

void gemm_into(const Tensor& a, const Tensor& b, const Tensor& out, const OptionalTensor& a_scale,
               const OptionalTensor& b_scale, const OptionalTensor& bias,
               const OptionalTensor& index, const std::string& layout, int64_t expected_rows,
               bool swiglu, const OptionalTensor& saved, bool accumulate, int64_t alignment) {
  multiply({.a = a,
            .b = b,
            .out = &out,
            .a_scale = if_given(a_scale),
            .b_scale = if_given(b_scale),
            .bias = if_given(bias),
            .index = if_given(index),
            .layout = layout,
            .expected_rows = expected_rows,
            .swiglu = swiglu,
            .saved = if_given(saved),
            .accumulate = accumulate,
            .alignment = alignment});
}

}  // namespace

void define_gemms(const Library& library) {
  library.define<gemm>("gemm(Tensor a, Tensor b, Tensor? bias=None) -> Tensor");
  library.define<gemm_fp8>(
      "gemm_fp8(Tensor a, Tensor a_scale, Tensor b, Tensor b_scale, Tensor? bias=None) -> Tensor");
  library.define<linear_fp8>(
      "linear_fp8(Tensor a, Tensor b, Tensor b_scale, Tensor? bias=None) -> Tensor");
  library.define<grouped_gemm>(
      "grouped_gemm(Tensor a, Tensor b, Tensor index, str layout='offsets', Tensor? bias=None, "
      "SymInt expected_rows=0, bool swiglu=False) -> Tensor");
  library.define<grouped_gemm_fp8>(
      "grouped_gemm_fp8(Tensor a, Tensor a_scale, Tensor b, Tensor b_scale, Tensor index, "
      "str layout='offsets', Tensor? bias=None, SymInt expected_rows=0, Tensor? saved=None) "
      "-> Tensor");
  library.define<gemm_into>(
      "_gemm_into(Tensor a, Tensor b, Tensor(a!) out, Tensor? a_scale, Tensor? b_scale, "
      "Tensor? bias, Tensor? index, str layout, SymInt expected_rows, bool swiglu, Tensor? saved, "
      "bool accumulate=False, int alignment=1) -> ()");
}

}  // namespace cubinet::native
