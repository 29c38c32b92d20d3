// FP8 quantisation, and the steps of an MoE layer around its GEMMs.
#include <cfloat>
#include <cmath>

#include "operators/checks.hpp"
#include "operators/engine.hpp"
#include "operators/operators.hpp"

namespace cubinet::native {
namespace {

std::tuple<Tensor, Tensor> quantize_fp8(const Tensor& x, bool swiglu) {
  const Operand input("x", x);
  const int device = input.device();
  auto args = defaults<cubinet_quantize_args>();
  args.type = type_of(input.dtype(kWide));
  args.swiglu = swiglu ? 1 : 0;
  const auto [rows, width] = input.shape<2>();
  args.rows = rows;
  args.columns = swiglu ? width / 2 : width;
  args.x = x.data();
  args.x_stride = input.rows(x.dtype(), {rows, swiglu ? 2 * args.columns : width}, device);
  // The scales are column-major, which the GEMMs read faster.
  args.scale_row_stride = 1;
  args.scale_block_stride = std::max<int64_t>(rows, 1);
  Tensor out = Tensor::empty({rows, args.columns}, Dtype::fp8, device);
  Tensor scale = Tensor::empty({rows, scale_blocks(args.columns)}, {1, args.scale_block_stride},
                               Dtype::fp32, device);
  args.out = out.data();
  args.scale = scale.data<float>();
  enqueue(cubinet_quantize_fp8, device, args);
  return {std::move(out), std::move(scale)};
}

cubinet_route_args routing(int64_t top_k, const std::string& scoring, bool normalize) {
  constexpr std::string_view kScorings[] = {"softmax", "sigmoid"};
  auto args = defaults<cubinet_route_args>();
  args.scoring = cubinet_scoring(index_of_choice("scoring", scoring, kScorings));
  expect_count("top_k", top_k);
  args.top_k = top_k;
  args.normalize = normalize ? 1 : 0;
  return args;
}

std::tuple<Tensor, Tensor> new_choices(int device, cubinet_route_args& args) {
  Tensor ids = Tensor::empty({args.tokens, args.top_k}, Dtype::int32, device);
  Tensor weights = Tensor::empty({args.tokens, args.top_k}, Dtype::fp32, device);
  args.ids = ids.data<int32_t>();
  args.weights = weights.data<float>();
  enqueue(cubinet_moe_route, device, args);
  return {std::move(ids), std::move(weights)};
}

std::tuple<Tensor, Tensor> moe_route(const Tensor& logits, int64_t top_k,
                                     const std::string& scoring, bool normalize,
                                     const OptionalTensor& bias, int64_t groups, int64_t top_groups,
                                     double scale) {
  cubinet_route_args args = routing(top_k, scoring, normalize);
  if (scale == 0) refuse("scale is 0, which would discard every weight. Leave it out for 1.");
  // It travels as a float, and one that is rounded to 0 would mean the default.
  if (std::isnan(scale) || std::abs(scale) < FLT_MIN || std::abs(scale) > FLT_MAX) {
    refuse("scale is ", scale, "; it must be within the range of a float");
  }
  expect_count("groups", groups);
  expect_count("top_groups", top_groups);
  const Operand input("logits", logits);
  const int device = input.device();
  args.type = type_of(input.dtype(kFloats));
  const auto [tokens, experts] = input.shape<2>();
  args.tokens = tokens;
  args.experts = experts;
  args.logits = logits.data();
  args.logits_stride = input.rows(logits.dtype(), {tokens, experts}, device);
  if (bias) args.bias = Operand("bias", *bias).contiguous<float>(Dtype::fp32, {experts}, device);
  args.groups = groups;
  args.top_groups = top_groups;
  args.scale = static_cast<float>(scale);
  return new_choices(device, args);
}

std::tuple<Tensor, Tensor> moe_gate(const Tensor& x, const Tensor& gate, int64_t top_k,
                                    const std::string& scoring, bool normalize,
                                    const OptionalTensor& padding) {
  cubinet_route_args args = routing(top_k, scoring, normalize);
  const Operand input("x", x);
  const int device = input.device();
  const Operand matrix("gate", gate);
  const auto [tokens, hidden] = input.shape<2>();
  args.tokens = tokens;
  args.hidden = hidden;
  args.experts = matrix.shape<2>()[0];
  args.x = x.data();
  args.x_stride = input.rows(Dtype::bf16, {tokens, hidden}, device);
  args.gate = matrix.contiguous(Dtype::bf16, {args.experts, hidden}, device);
  if (padding) {
    args.padding =
        Operand("padding", *padding).contiguous<uint8_t>(Dtype::boolean, {tokens}, device);
  }
  const Tensor scratch = Tensor::empty({tokens, args.experts}, Dtype::bf16, device);
  args.type = CUBINET_BF16;
  args.scratch = scratch.data();
  return new_choices(device, args);
}

std::tuple<Tensor, Tensor, Tensor> moe_permute(const Tensor& x, const Tensor& ids,
                                               int64_t experts) {
  const Operand input("x", x);
  const int device = input.device();
  const Operand choices("ids", ids);
  expect_count("experts", experts);
  auto args = defaults<cubinet_permute_args>();
  args.type = type_of(input.dtype(kWide));
  args.ids_type = type_of(choices.dtype(kIds));
  const auto [tokens, hidden] = input.shape<2>();
  args.tokens = tokens;
  args.hidden = hidden;
  args.experts = experts;
  args.top_k = choices.shape<2>()[1];
  args.x = x.data();
  args.x_stride = input.rows(x.dtype(), {tokens, hidden}, device);
  args.ids = choices.contiguous(ids.dtype(), {tokens, args.top_k}, device);
  Tensor rows = Tensor::empty({tokens * args.top_k, hidden}, x.dtype(), device);
  Tensor offsets = Tensor::empty({experts}, Dtype::int32, device);
  Tensor positions = Tensor::empty({tokens, args.top_k}, Dtype::int32, device);
  args.rows = rows.data();
  args.offsets = offsets.data<int32_t>();
  args.positions = positions.data<int32_t>();
  enqueue(cubinet_moe_permute, device, args);
  return {std::move(rows), std::move(offsets), std::move(positions)};
}

Tensor moe_combine(const Tensor& rows, const Tensor& positions, const Tensor& weights) {
  const Operand input("rows", rows);
  const int device = input.device();
  const Operand places("positions", positions);
  const Operand factors("weights", weights);
  auto args = defaults<cubinet_combine_args>();
  args.type = type_of(input.dtype(kWide));
  args.weights_type = type_of(factors.dtype(kFloats));
  const auto [tokens, top_k] = places.shape<2>();
  const auto [count, hidden] = input.shape<2>();
  args.tokens = tokens;
  args.hidden = hidden;
  args.top_k = top_k;
  args.rows = rows.data();
  args.row_count = count;
  args.rows_stride = input.rows(rows.dtype(), {count, hidden}, device);
  args.positions = places.contiguous<int32_t>(Dtype::int32, {tokens, top_k}, device);
  args.weights = factors.contiguous(weights.dtype(), {tokens, top_k}, device);
  Tensor out = Tensor::empty({tokens, hidden}, rows.dtype(), device);
  args.out = out.data();
  enqueue(cubinet_moe_combine, device, args);
  return out;
}

}  // namespace

void define_steps(const Library& library) {
  library.define<quantize_fp8>("quantize_fp8(Tensor x, bool swiglu=False) -> (Tensor, Tensor)");
  library.define<moe_route>(
      "moe_route(Tensor logits, SymInt top_k, str scoring='softmax', bool normalize=False, "
      "Tensor? bias=None, SymInt groups=0, SymInt top_groups=0, float scale=1.) "
      "-> (Tensor, Tensor)");
  library.define<moe_gate>(
      "moe_gate(Tensor x, Tensor gate, SymInt top_k, str scoring='softmax', bool normalize=False, "
      "Tensor? padding=None) -> (Tensor, Tensor)");
  library.define<moe_permute>(
      "moe_permute(Tensor x, Tensor ids, SymInt experts) -> (Tensor, Tensor, Tensor)");
  library.define<moe_combine>(
      "moe_combine(Tensor rows, Tensor positions, Tensor weights) -> Tensor");
}

}  // namespace cubinet::native
