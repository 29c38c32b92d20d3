#include "ops/problem/layer.hpp"

#include <cmath>
#include <utility>

#include "ops/steps/steps.hpp"

namespace cubinet::ops {
namespace {

constexpr const Validator& validate = kLayerValidator;

kernels::SoftCap soft_cap(const char* name, float bound, const cubinet_moe_args& args) {
  if (bound == 0) return {};
  if (args.activation != CUBINET_SITU)
    validate.refuse(name + std::string(" is only for SiTU. Leave it 0."));
  if (!std::isnormal(bound) || bound < 0)
    validate.refuse(name + std::string(" must be positive and finite"));
  return {bound, 1 / bound};
}

kernels::Activation activation_of(const cubinet_moe_args& args) {
  // In the order of cubinet_activation. The polynomial for exact GELU is a minimax fit, whose
  // results are within 3e-5.
  constexpr kernels::Activation kActivations[] = {
      {.linear = 0.5F},
      {.linear = 0.797507878F, .cubic = 0.0370056517F, .quintic = -0.000351517644F},
      {.linear = 0.797884561F, .cubic = 0.797884561F * 0.044715F},
      {.squared_relu = 1},
      {.linear = 1.702F / 2, .up_offset = 1},
      {}};
  kernels::Activation activation =
      kActivations[validate.within("activation", args.activation, CUBINET_SILU, CUBINET_SITU)];
  validate.within("gating", args.gating, CUBINET_STACKED, CUBINET_UNGATED);
  if (std::isnan(args.limit) || args.limit < 0)
    validate.refuse("limit must be positive, or 0 for none");
  const bool gated = args.gating != CUBINET_UNGATED;
  if (args.activation == CUBINET_GPT_OSS && !gated)
    validate.refuse("gpt-oss's activation needs gates. Set `gating`.");
  if (args.activation == CUBINET_SITU && (!gated || args.situ_beta == 0 || args.limit != 0))
    validate.refuse("SiTU needs gates and a situ_beta, and takes no limit");
  activation.gate_cap = soft_cap("situ_beta", args.situ_beta, args);
  activation.up_cap = soft_cap("situ_linear_beta", args.situ_linear_beta, args);
  activation.limit = args.limit == 0 ? INFINITY : args.limit;
  activation.is_swiglu = args.activation == CUBINET_SILU && args.limit == 0 && gated ? 1 : 0;
  return activation;
}

// A slab has 32 rows of either matrix, and a run of packed weights 32 columns.
int intermediate_multiple(const cubinet_moe_args& args, const kernels::ExpertTraits& traits) {
  return args.gating == CUBINET_UNGATED || traits.packed() ? kernels::kSlabRows : 16;
}

bool can_fuse(const cubinet_moe_args& args, const kernels::ExpertTraits& traits) {
  return args.hidden % kernels::kSlabRows == 0 &&
         args.intermediate % intermediate_multiple(args, traits) == 0 &&
         std::max(args.hidden, 2 * args.intermediate) <= kMaxFusedExtent &&
         args.experts <= kMaxFusedExperts;
}

// The same rules, each with its message.
void require_fusable(const cubinet_moe_args& args, const kernels::ExpertTraits& traits) {
  validate.multiple("hidden", args.hidden, kernels::kSlabRows);
  validate.multiple("intermediate", args.intermediate, intermediate_multiple(args, traits));
  validate.within("hidden", args.hidden, 1, kMaxFusedExtent);
  validate.within("intermediate", args.intermediate, 1, kMaxFusedExtent / 2);
  validate.within("experts", args.experts, 1, kMaxFusedExperts);
}

const uint16_t* wide(const char* name, const void* array, size_t alignment) {
  return static_cast<const uint16_t*>(validate.pointer(name, array, alignment));
}

Element scale_type(const char* name, cubinet_type given) {
  return validate.type(name, given, {CUBINET_FP32, CUBINET_UE8M0});
}

// All but the arrays.
std::optional<kernels::MoveFp8> fp8_tokens(const cubinet_moe_args& args, Element wide) {
  if (validate.type("x_type", args.x_type, {in_api(wide), CUBINET_FP8}) == wide) {
    if (args.x_scale != nullptr) validate.refuse("x_scale is only for FP8 tokens. Set `x_type`.");
    return std::nullopt;
  }
  const int32_t hidden = validate.multiple("hidden", args.hidden, row_multiple(kernels::kFp8Rows));
  kernels::Fp8Tokens x{
      .stride = validate.row_stride("x_stride", args.x_stride, hidden, kernels::kFp8Rows),
      .scale_type = scale_type("x_scale_type", args.x_scale_type)};
  validate.within("x_scaling", args.x_scaling, CUBINET_PER_BLOCK, CUBINET_PER_TENSOR);
  const int64_t blocks =
      args.x_scaling == CUBINET_PER_BLOCK ? ceil_div(hidden, kernels::kScaleBlock) : 1;
  if (args.x_scaling != CUBINET_PER_TENSOR)
    x.scale_row_stride = validate.stride("x_scale_row_stride", args.x_scale_row_stride, blocks);
  if (blocks > 1)
    x.scale_block_stride = validate.stride("x_scale_block_stride", args.x_scale_block_stride, 1);
  return kernels::MoveFp8{
      .x = x,
      .move = {.rows = static_cast<int32_t>(args.tokens), .columns = hidden, .out_stride = hidden}};
}

// Says how a matrix finds its own among FP8's scales.
void set_scaling(const cubinet_moe_args& args, ExpertMatrix& matrix) {
  matrix.byte_scales = args.scale_type == CUBINET_UE8M0 ? 1 : 0;
  if (args.scaling == CUBINET_PER_BLOCK) return;
  const bool has_one = args.scaling == CUBINET_PER_PROJECTION && matrix.gated == 0;
  matrix.scaling = has_one ? kernels::Scaling::tensor : static_cast<kernels::Scaling>(args.scaling);
  matrix.expert_scales = matrix.n;
}

}  // namespace

LayerProblem::LayerProblem(const cubinet_moe_args& args)
    : stored(expert_format(validate, Formats::all,
                           {args.type, args.rows_type, args.zero_points != 0, args.block_size})),
      format(traits_of(stored).becomes_fp8() ? ExpertFormat::fp8 : stored),
      activation(activation_of(args)) {
  const kernels::ExpertTraits& given = traits_of(stored);
  validate.within("scaling", args.scaling, CUBINET_PER_BLOCK, CUBINET_PER_PROJECTION);
  const bool in_blocks = args.scaling == CUBINET_PER_BLOCK;
  const bool other_scales =
      scale_type("scale_type", args.scale_type) != Element::fp32 || !in_blocks;
  if (other_scales && !given.scale_arrays())
    validate.refuse("`scaling` and `scale_type` are only for FP8. Leave them 0.");
  const bool small_blocks = given.scale_arrays() && given.block != kernels::kScaleBlock;
  if (small_blocks && !in_blocks)
    validate.refuse("block_size is only for scales per block. Leave it 0.");
  composable = !given.packed() && !other_scales && !small_blocks && activation.is_swiglu != 0 &&
               args.gating == CUBINET_STACKED;

  const int multiple = composable ? 8 * kRowAlignment / traits().bits : 1;
  const int32_t k = validate.multiple("hidden", args.hidden, multiple, 1);
  const int32_t inner = validate.multiple("intermediate", args.intermediate, multiple, 1);
  choices.tokens = validate.within("tokens", args.tokens, 0);
  choices.top_k = validate.within("top_k", args.top_k, 1, kMaxTopK);
  validate.within("tokens * top_k", rows(), 0);
  choices.id_limit = choices.experts = validate.within("experts", args.experts, 1);

  fp8_x = fp8_tokens(args, given.wide);

  if (!composable) require_fusable(args, given);
  fusable = can_fuse(args, given);
  if (!fusable) return;
  const int32_t group_size =
      given.takes_group_size() ? checked_group_size(validate, stored, args.group_size) : 0;
  const int32_t n = args.gating == CUBINET_UNGATED ? inner : 2 * inner;
  gate_up = matrix_of({stored, args.gating, n, k, group_size, args.zero_points != 0});
  down = matrix_of({stored, CUBINET_UNGATED, k, inner, group_size, args.zero_points != 0});
  set_scaling(args, gate_up);
  set_scaling(args, down);
}

void LayerProblem::set_arrays(const cubinet_moe_args& args) {
  workspace = static_cast<char*>(validate.pointer("workspace", args.workspace, kRowAlignment));
  gate_up.values =
      static_cast<const char*>(validate.pointer("gate_up", args.gate_up, kRowAlignment));
  down.values = static_cast<const char*>(validate.pointer("down", args.down, kRowAlignment));
  const kernels::ExpertTraits& given = traits_of(stored);
  const kernels::Format& scaled = given.scale_arrays() ? kernels::kFp8Blocks : kernels::kBf16;
  gate_up.scales = validate.scales("gate_up_scale", args.gate_up_scale, scaled);
  down.scales = validate.scales("down_scale", args.down_scale, scaled);
  if (given.becomes_fp8()) {
    for (ExpertMatrix* matrix : {&gate_up, &down})
      matrix->scales = matrix->values + int64_t{matrix->n} * matrix->k;
  }

  x = wide("x", args.x, kRowAlignment);
  if (fp8_x) {
    fp8_x->x.values = static_cast<const char*>(args.x);
    fp8_x->x.scales = validate.pointer("x_scale", args.x_scale, size_of(fp8_x->x.scale_type));
    fp8_x->move.out = workspace + workspace_size;
    x = static_cast<const uint16_t*>(fp8_x->move.out);
  }
  x_stride =
      validate.row_stride("x_stride", fp8_x ? 0 : args.x_stride, args.hidden, kernels::kBf16);
  out = static_cast<uint16_t*>(validate.pointer("out", args.out, kRowAlignment));
  out_stride = validate.row_stride("out_stride", args.out_stride, args.hidden, kernels::kBf16);
  choices.ids_type = validate.type("ids_type", args.ids_type, {CUBINET_INT32, CUBINET_INT64});
  choices.ids = validate.pointer("ids", args.ids, size_of(choices.ids_type));
  weights_type =
      validate.type("weights_type", args.weights_type, {CUBINET_FP32, CUBINET_BF16, CUBINET_FP16});
  weights = validate.pointer("weights", args.weights, size_of(weights_type));

  if (args.gate_up_bias != nullptr) gate_up.bias = wide("gate_up_bias", args.gate_up_bias, 2);
  if (args.down_bias != nullptr) down.bias = wide("down_bias", args.down_bias, 2);
  if (args.expert_map != nullptr) {
    choices.expert_map = validate.pointer("expert_map", args.expert_map, sizeof(int32_t));
    choices.id_limit = validate.within("mapped_experts", args.mapped_experts, 1);
  }
  if (gate_up.bias != nullptr || down.bias != nullptr || choices.expert_map != nullptr) {
    composable = false;
    require_fusable(args, given);
  }
  // A kernel may find a row by counting chunks of 16 bytes in 32 bits, in x also backwards.
  constexpr int64_t kMaxGathered = int64_t{1} << 35;
  fusable = fusable && std::max(x_stride, args.x_stride) < kMaxGathered / 2 / choices.tokens &&
            args.intermediate < kMaxGathered / rows();
  if (!fusable && !composable)
    validate.refuse("x must span less than 32 GB, and the activations 64 GB. Split the tokens.");
}

void require_supported(cubinet_moe_args args) {
  constexpr int32_t kWholeRow = -1;
  constexpr int32_t kLongGroup = 128;
  const bool whole_rows = args.group_size == kWholeRow;
  if (whole_rows) args.group_size = kLongGroup;
  const LayerProblem layer(args);
  require_fusable(args, traits_of(layer.stored));
  if (!layer.traits().takes_group_size()) return;
  for (const auto& [name, size] :
       {std::pair{"hidden", args.hidden}, std::pair{"intermediate", args.intermediate}}) {
    // A row of 32 or 64 would be packed as a short group, unlike those of the other matrix.
    if (whole_rows) {
      validate.within(name, size, kLongGroup / 2 + 1);
    } else {
      validate.multiple(name, size, args.group_size);
    }
  }
}

}  // namespace cubinet::ops
