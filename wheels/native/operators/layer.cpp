// A whole MoE layer, from tensors to cubinet_moe.
#include <algorithm>

#include "operators/checks.hpp"
#include "operators/engine.hpp"
#include "operators/operators.hpp"
#include "operators/packing.hpp"
#include "python/bind.hpp"

namespace cubinet::native {
namespace {

using OptionalList = std::optional<std::vector<int64_t>>;

// The rows of an expert's first matrix.
int64_t gates_and_ups(const cubinet_moe_args& args) {
  return args.gating == CUBINET_UNGATED ? args.intermediate : 2 * args.intermediate;
}

// Of the result, the biases and any tokens that are not FP8.
Dtype wide_type(const cubinet_moe_args& args) {
  return args.type == CUBINET_FP16 || args.rows_type == CUBINET_FP16 ? Dtype::fp16 : Dtype::bf16;
}

void read_matrices(const Tensor& x, const Tensor& gate_up, const Tensor& down,
                   cubinet_moe_args& args) {
  Dtype dtype = Dtype::fp8;
  if (gate_up.dtype() != Dtype::fp8) {
    dtype = args.x_type == CUBINET_FP8 ? Operand("gate_up", gate_up).dtype(kWide)
                                       : Operand("x", x).dtype(kWide);
  }
  const Operand first("gate_up", gate_up);
  const Operand second("down", down);
  args.type = type_of(dtype);
  args.experts = second.shape<3>()[0];
  args.intermediate = second.shape<3>()[2];
  args.gate_up =
      first.contiguous(dtype, {args.experts, gates_and_ups(args), args.hidden}, x.device());
  args.down = second.contiguous(dtype, {args.experts, args.hidden, args.intermediate}, x.device());
}

const void* read_packed(const char* name, const Tensor& data, const Packing& given,
                        const Packing& needed, int64_t experts, int device) {
  if (given != needed) {
    refuse(name, " was packed as ", given.n, " x ", given.k, " with gating='",
           kGatings[given.gating], "'; this layer needs ", needed.n, " x ", needed.k,
           " with gating='", kGatings[needed.gating], "', and the same type, rows, group size and ",
           "use of zero points in both matrices");
  }
  const Operand bytes(name, data);
  return bytes.contiguous(Dtype::uint8, {experts, bytes.shape<2>()[1]}, device);
}

void read_packed_matrices(const Tensor& x, const Tensor& gate_up, const Tensor& down,
                          std::span<const int64_t> packings, cubinet_moe_args& args) {
  const auto refuse_packing = [] {
    refuse("packing is not that of two PackedExperts. Give those to cubinet.torch.moe.");
  };
  if (packings.size() != 2 * Packing::kFields) refuse_packing();
  const Packing first = Packing::from_list(packings);
  const Packing second = Packing::from_list(packings.subspan(Packing::kFields));
  for (const int64_t gating : {first.gating, second.gating}) {
    if (gating < 0 || gating > CUBINET_UNGATED) refuse_packing();
  }
  constexpr int64_t kPacked[] = {CUBINET_MXFP4, CUBINET_INT4, CUBINET_NVFP4, CUBINET_MXFP8};
  if (std::ranges::count(kPacked, first.type) == 0) refuse_packing();
  args.type = cubinet_type(first.type);
  args.rows_type = cubinet_type(first.rows_type);
  args.group_size = first.group_size;
  args.zero_points = first.zero_points;
  args.experts = Operand("down", down).shape<2>()[0];
  args.intermediate = second.k;

  const auto needed = [&](cubinet_gating gating, int64_t n, int64_t k) {
    return Packing{first.type, first.rows_type, gating, n, k, first.group_size, first.zero_points};
  };
  args.gate_up =
      read_packed("gate_up", gate_up, first, needed(args.gating, gates_and_ups(args), args.hidden),
                  args.experts, x.device());
  args.down =
      read_packed("down", down, second, needed(CUBINET_UNGATED, args.hidden, args.intermediate),
                  args.experts, x.device());
}

Shape block_scales(const cubinet_moe_args& args, int64_t n, int64_t k, int64_t side) {
  return {args.experts, (n + side - 1) / side, (k + side - 1) / side};
}

// Two sizes give both matrices' scales the same shapes only if they mean the same.
int32_t block_size_of(const Tensor& gate_up, const Tensor& down, const cubinet_moe_args& args) {
  int32_t found = 0;
  for (const int32_t side : {128, 64, 32}) {
    if (!gate_up.has_shape(block_scales(args, gates_and_ups(args), args.hidden, side))) continue;
    if (down.has_shape(block_scales(args, args.hidden, args.intermediate, side))) return side;
    if (found == 0) found = side;
  }
  return found == 0 ? 128 : found;
}

void read_expert_scales(const OptionalTensor& gate_up, const OptionalTensor& down, int device,
                        cubinet_moe_args& args) {
  const bool fp8 = args.type == CUBINET_FP8;
  if (gate_up.has_value() != fp8 || down.has_value() != fp8) {
    refuse("FP8 experts need ", gate_up.has_value() != fp8 ? "gate_up_scale" : "down_scale",
           ", and no others take it");
  }
  if (!fp8) return;
  const Operand first("gate_up_scale", *gate_up);
  const Dtype dtype = first.dtype(kScales);
  args.scale_type = type_of(dtype);

  const Extents given = gate_up->shape();
  const int64_t rows = gates_and_ups(args);
  const bool has_column = given.size() == 3 && given[2] == 1;
  if (given.size() == 1) {
    args.scaling = CUBINET_PER_TENSOR;
  } else if ((given.size() == 2 || has_column) && given[1] == rows) {
    args.scaling = CUBINET_PER_ROW;
  } else if (given.size() == 2 && given[1] <= 2) {
    args.scaling = CUBINET_PER_PROJECTION;
  } else {
    args.block_size = block_size_of(*gate_up, *down, args);
  }
  const auto shape_for = [&](int64_t n, int64_t k) -> Shape {
    if (args.scaling == CUBINET_PER_BLOCK) return block_scales(args, n, k, args.block_size);
    if (args.scaling != CUBINET_PER_ROW) return {args.experts};
    return has_column ? Shape{args.experts, n, 1} : Shape{args.experts, n};
  };
  const Shape projections{args.experts, args.gating == CUBINET_UNGATED ? 1 : 2};
  args.gate_up_scale = first.contiguous<float>(
      dtype, args.scaling == CUBINET_PER_PROJECTION ? projections : shape_for(rows, args.hidden),
      device);
  args.down_scale =
      Operand("down_scale", *down)
          .contiguous<float>(dtype, shape_for(args.hidden, args.intermediate), device);
}

void read_token_scales(const Tensor& scale, int device, cubinet_moe_args& args) {
  const Operand scales("x_scale", scale);
  const Dtype dtype = scales.dtype(kScales);
  const Extents given = scale.shape();
  args.x_scale = scale.data();
  args.x_scale_type = type_of(dtype);
  if (std::ranges::all_of(given, [](int64_t extent) { return extent == 1; })) {
    args.x_scaling = CUBINET_PER_TENSOR;
    return scales.expect(dtype, given, device);
  }
  const bool by_rows = given.size() == 1 || given[1] == 1;
  const int64_t columns = by_rows ? 1 : scale_blocks(args.hidden);
  scales.expect(dtype, given.size() == 1 ? Shape{args.tokens} : Shape{args.tokens, columns},
                device);
  args.x_scaling = by_rows ? CUBINET_PER_ROW : CUBINET_PER_BLOCK;
  args.x_scale_row_stride = scale.strides()[0];
  args.x_scale_block_stride = by_rows ? 0 : scale.strides()[1];
}

// All but the result and the workspace.
cubinet_moe_args read_layer(const Tensor& x, const Tensor& ids, const Tensor& weights,
                            const Tensor& gate_up, const Tensor& down,
                            const OptionalTensor& gate_up_scale, const OptionalTensor& down_scale,
                            const OptionalTensor& gate_up_bias, const OptionalTensor& down_bias,
                            const OptionalTensor& expert_map, const std::string& activation,
                            const std::string& gating, double limit, const OptionalList& packing,
                            const OptionalTensor& x_scale, double situ_beta,
                            double situ_linear_beta) {
  constexpr std::string_view kActivations[] = {"silu",  "gelu",    "gelu_tanh",
                                               "relu2", "gpt_oss", "situ"};
  const Operand input("x", x);
  const int device = input.device();
  const Operand choices("ids", ids);
  const Operand factors("weights", weights);
  auto args = defaults<cubinet_moe_args>();
  const auto [tokens, hidden] = input.shape<2>();
  args.tokens = tokens;
  args.hidden = hidden;
  args.top_k = choices.shape<2>()[1];
  args.ids_type = type_of(choices.dtype(kIds));
  args.weights_type = type_of(factors.dtype(kFloats));
  args.x = x.data();
  args.x_stride = input.rows(x.dtype(), {tokens, hidden}, device);
  args.ids = choices.contiguous(ids.dtype(), {tokens, args.top_k}, device);
  args.weights = factors.contiguous(weights.dtype(), {tokens, args.top_k}, device);
  args.gating = gating_of(gating);
  args.activation = cubinet_activation(index_of_choice("activation", activation, kActivations));
  args.limit = static_cast<float>(limit);
  args.situ_beta = static_cast<float>(situ_beta);
  args.situ_linear_beta = static_cast<float>(situ_linear_beta);
  if (x_scale) {
    input.expect_dtype(Dtype::fp8);
    args.x_type = CUBINET_FP8;
    read_token_scales(*x_scale, device, args);
  } else if (x.dtype() == Dtype::fp8) {
    refuse("x is ", x.dtype(), ", so it needs x_scale");
  }
  if (packing && !packing->empty()) {
    read_packed_matrices(x, gate_up, down, *packing, args);
  } else {
    read_matrices(x, gate_up, down, args);
  }
  const Dtype wide = wide_type(args);
  if (!x_scale) input.expect_dtype(wide);
  read_expert_scales(gate_up_scale, down_scale, device, args);
  if (gate_up_bias) {
    args.gate_up_bias = Operand("gate_up_bias", *gate_up_bias)
                            .contiguous(wide, {args.experts, gates_and_ups(args)}, device);
  }
  if (down_bias) {
    args.down_bias =
        Operand("down_bias", *down_bias).contiguous(wide, {args.experts, hidden}, device);
  }
  if (expert_map) {
    const Operand map("expert_map", *expert_map);
    args.mapped_experts = map.shape<1>()[0];
    args.expert_map = map.contiguous<int32_t>(Dtype::int32, {args.mapped_experts}, device);
  }
  return args;
}

void run_layer(cubinet_moe_args& args, const Tensor& out, int device) {
  args.out = out.data();
  cubinet::check(cubinet_moe_workspace(&args, &args.workspace_size));
  const Tensor workspace = Tensor::empty({int64_t(args.workspace_size)}, Dtype::uint8, device);
  args.workspace = workspace.data();
  enqueue(cubinet_moe, device, args);
}

// The two operators, which take the parameters of `read_layer`.
template <typename Signature>
struct LayerOperators;

template <typename... Rest>
struct LayerOperators<cubinet_moe_args(const Tensor&, Rest...)> {
  static Tensor allocating(const Tensor& x, Rest... rest) {
    cubinet_moe_args args = read_layer(x, rest...);
    Tensor out = Tensor::empty({args.tokens, args.hidden}, wide_type(args), x.device());
    run_layer(args, out, x.device());
    return out;
  }

  static void into(const Tensor& out, const Tensor& x, Rest... rest) {
    cubinet_moe_args args = read_layer(x, rest...);
    const Operand result("out", out);
    result.expect_dtype(wide_type(args));
    args.out_stride = result.rows(out.dtype(), {args.tokens, args.hidden}, x.device());
    run_layer(args, out, x.device());
  }
};

cubinet_type type_named(PyObject* layer, const char* field) {
  constexpr std::string_view kNames[] = {"",      "BF16", "FP16",  "FP8",
                                         "MXFP4", "INT4", "NVFP4", "MXFP8"};
  constexpr cubinet_type kTypes[] = {CUBINET_DEFAULT_TYPE, CUBINET_BF16,  CUBINET_FP16,
                                     CUBINET_FP8,          CUBINET_MXFP4, CUBINET_INT4,
                                     CUBINET_NVFP4,        CUBINET_MXFP8};
  return kTypes[index_of_choice(field, read_attribute<std::string>(layer, field), kNames)];
}

}  // namespace

void define_layer(const Library& library) {
  using Operators = LayerOperators<decltype(read_layer)>;
  const std::string parameters =
      "Tensor x, Tensor ids, Tensor weights, Tensor gate_up, Tensor down, "
      "Tensor? gate_up_scale=None, Tensor? down_scale=None, Tensor? gate_up_bias=None, "
      "Tensor? down_bias=None, Tensor? expert_map=None, str activation='silu', "
      "str gating='stacked', float limit=0., int[]? packing=None, Tensor? x_scale=None, "
      "float situ_beta=0., float situ_linear_beta=0.";
  library.define<Operators::allocating>("moe(" + parameters + ") -> Tensor");
  library.define<Operators::into>("_moe_into(Tensor(a!) out, " + parameters + ") -> ()");
}

void check_moe_supported(PyObject* layer) {
  auto args = defaults<cubinet_moe_args>();
  args.type = type_named(layer, "type");
  args.rows_type = type_named(layer, "rows_type");
  args.hidden = read_attribute<int64_t>(layer, "hidden");
  args.intermediate = read_attribute<int64_t>(layer, "intermediate");
  args.experts = read_attribute<int64_t>(layer, "experts");
  args.top_k = read_attribute<int64_t>(layer, "top_k");
  args.gating = gating_of(read_attribute<std::string>(layer, "gating"));
  args.limit = static_cast<float>(read_attribute<double>(layer, "limit"));
  args.group_size = read_attribute<int32_t>(layer, "group_size");
  args.block_size = read_attribute<int32_t>(layer, "block_size");
  cubinet::check(cubinet_moe_supported(&args));
}

}  // namespace cubinet::native
