// Repacks quantised experts from a checkpoint's layout into the one that the kernels read.
#include "operators/checks.hpp"
#include "operators/engine.hpp"
#include "operators/operators.hpp"
#include "operators/packing.hpp"

namespace cubinet::native {
namespace {

using Packed = std::tuple<Tensor, std::vector<int64_t>>;

Packed pack(cubinet_pack_args args, int device) {
  cubinet::check(cubinet_moe_packed_size(&args, &args.packed_size));
  const auto each = static_cast<int64_t>(args.packed_size) / args.experts;
  Tensor data = Tensor::empty({args.experts, each}, Dtype::uint8, device);
  args.packed = data.data();
  enqueue(cubinet_moe_pack, device, args);
  const bool is_short = args.group_size == 0 || args.group_size == 32 || args.group_size == 64;
  const Packing packing = {.type = args.type,
                           .rows_type = args.rows_type,
                           .gating = args.gating,
                           .n = args.n,
                           .k = args.k,
                           .group_size = is_short ? args.group_size : 128,  // as cubinet_moe has it
                           .zero_points = args.zero_points != nullptr ? 1 : 0};
  return {std::move(data), packing.to_list()};
}

constexpr Dtype kPairs[] = {Dtype::uint8, Dtype::int8, Dtype::fp4x2};
constexpr Dtype kExponents[] = {Dtype::uint8, Dtype::ue8m0};

cubinet_type rows_named(const std::string& rows) {
  constexpr std::string_view kRows[] = {"bfloat16", "float16", "float8_e4m3fn"};
  return cubinet_type(CUBINET_BF16 + index_of_choice("rows", rows, kRows));
}

// A row-major format whose groups have a fixed size.
struct Grouped {
  cubinet_type type;
  Dtypes values;
  int per_byte;
  Dtypes scales;
  int group;
};

cubinet_pack_args read_grouped(const Grouped& format, const Tensor& values, const Tensor& scales,
                               const std::string& gating, const std::string& rows) {
  const Operand bytes("values", values);
  const int device = bytes.device();
  const Operand factors("scales", scales);
  const auto [experts, n, width] = bytes.shape<3>();
  auto args = defaults<cubinet_pack_args>();
  args.type = format.type;
  args.rows_type = rows_named(rows);
  args.gating = gating_of(gating);
  args.experts = experts;
  args.n = n;
  args.k = format.per_byte * width;
  args.values = bytes.contiguous(bytes.dtype(format.values), {experts, n, width}, device);
  args.scales =
      factors.contiguous(factors.dtype(format.scales), {experts, n, args.k / format.group}, device);
  return args;
}

Packed pack_mxfp4(const Tensor& values, const Tensor& scales, const std::string& gating,
                  const std::string& rows) {
  const Grouped format{CUBINET_MXFP4, kPairs, 2, kExponents, 32};
  return pack(read_grouped(format, values, scales, gating, rows), values.device());
}

Packed pack_mxfp8(const Tensor& values, const Tensor& scales, const std::string& gating,
                  const std::string& rows) {
  constexpr Dtype kValues[] = {Dtype::fp8};
  const Grouped format{CUBINET_MXFP8, kValues, 1, kExponents, 32};
  return pack(read_grouped(format, values, scales, gating, rows), values.device());
}

Packed pack_nvfp4(const Tensor& values, const Tensor& scales, const Tensor& global_scales,
                  const std::string& gating, const std::string& checkpoint,
                  const std::string& rows) {
  constexpr Dtype kFactors[] = {Dtype::fp8};
  constexpr std::string_view kCheckpoints[] = {"modelopt", "compressed-tensors"};
  auto args = read_grouped({CUBINET_NVFP4, kPairs, 2, kFactors, 16}, values, scales, gating, rows);
  args.checkpoint = cubinet_checkpoint(CUBINET_NVFP4_MODELOPT +
                                       index_of_choice("checkpoint", checkpoint, kCheckpoints));
  Shape shape{args.experts, args.gating == CUBINET_UNGATED ? 1 : 2};
  if (args.gating == CUBINET_UNGATED && global_scales.shape().size() == 1) shape = {args.experts};
  args.global_scales = Operand("global_scales", global_scales)
                           .contiguous<float>(Dtype::fp32, shape, values.device());
  return pack(args, values.device());
}

Packed pack_int4(const Tensor& values, const Tensor& scales, const OptionalTensor& zero_points,
                 const std::string& gating, const std::string& checkpoint,
                 const std::string& rows) {
  constexpr std::string_view kCheckpoints[] = {"compressed-tensors", "gptq", "gptq_v2", "awq"};
  constexpr int64_t kPerWord = 8;
  const Operand words("values", values);
  const int device = words.device();
  const Operand factors("scales", scales);
  auto args = defaults<cubinet_pack_args>();
  args.type = CUBINET_INT4;
  args.rows_type = rows_named(rows);
  factors.expect_dtype(args.rows_type == CUBINET_FP16 ? Dtype::fp16 : Dtype::bf16);
  args.checkpoint = cubinet_checkpoint(index_of_choice("checkpoint", checkpoint, kCheckpoints));
  args.gating = gating_of(gating);

  const auto [experts, height, width] = words.shape<3>();
  const bool row_major = args.checkpoint == CUBINET_ROW_MAJOR;
  const bool awq = args.checkpoint == CUBINET_AWQ;
  args.experts = experts;
  args.n = row_major ? height : awq ? kPerWord * width : width;
  args.k = row_major ? kPerWord * width : awq ? height : kPerWord * height;
  const int64_t groups = factors.shape<3>()[row_major ? 2 : 1];
  if (groups == 0 || args.k % groups != 0) {
    refuse("scales has ", groups, " groups, which do not divide the ", args.k, " columns");
  }
  args.group_size = args.k / groups;

  const auto per_group = [&](int64_t rows) {
    return row_major ? Shape{args.experts, rows, groups} : Shape{args.experts, groups, rows};
  };
  args.values = words.contiguous(Dtype::int32, {experts, height, width}, device);
  args.scales = factors.contiguous(scales.dtype(), per_group(args.n), device);
  if (zero_points) {
    args.zero_points = Operand("zero_points", *zero_points)
                           .contiguous(Dtype::int32, per_group(args.n / kPerWord), device);
  }
  return pack(args, device);
}

}  // namespace

void define_packing(const Library& library) {
  library.define_eager<pack_mxfp4>(
      "_pack_mxfp4(Tensor values, Tensor scales, str gating, str rows) -> (Tensor, int[])");
  library.define_eager<pack_mxfp8>(
      "_pack_mxfp8(Tensor values, Tensor scales, str gating, str rows) -> (Tensor, int[])");
  library.define_eager<pack_nvfp4>(
      "_pack_nvfp4(Tensor values, Tensor scales, Tensor global_scales, str gating, str checkpoint, "
      "str rows) -> (Tensor, int[])");
  library.define_eager<pack_int4>(
      "_pack_int4(Tensor values, Tensor scales, Tensor? zero_points, str gating, str checkpoint, "
      "str rows) -> (Tensor, int[])");
}

}  // namespace cubinet::native
