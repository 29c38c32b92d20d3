#include "ops/gemm/linear.hpp"

#include <limits>
#include <optional>

#include "abi/linear.hpp"
#include "ops/gemm/gemm.hpp"
#include "ops/problem/overlap.hpp"
#include "ops/steps/steps.hpp"

namespace cubinet::ops {
namespace {

constexpr const char* kFewTokensKernel = "linear_few_tokens";

// The start of the workspace holds the quantised tokens, then their scales by columns.
class QuantizedTokens {
 public:
  QuantizedTokens(const cubinet_gemm_args& args, const Shape& shape)
      : values_(aligned(args.m * args.k)), scales_(aligned(args.m * shape.steps * 4)) {}

  size_t size() const { return kAlignment + values_ + scales_; }

  // The GEMM that has them for its A, and the rest of the workspace.
  cubinet_gemm_args in(cubinet_gemm_args args) const {
    kGemmValidator.workspace(args.workspace_size, size(), "cubinet_gemm_workspace");
    char* given = static_cast<char*>(kGemmValidator.pointer("workspace", args.workspace, 1));
    char* values = given + -reinterpret_cast<uintptr_t>(given) % kAlignment;
    args.a = values;
    args.a_stride = 0;
    args.a_scale = reinterpret_cast<float*>(values + values_);
    args.a_scale_row_stride = 1;
    args.a_scale_block_stride = args.m;
    args.workspace_size -= size();
    args.workspace = args.workspace_size == 0 ? nullptr : given + size();
    return args;
  }

 private:
  static constexpr int64_t kAlignment = 256;
  static int64_t aligned(int64_t bytes) { return ceil_div(bytes, kAlignment) * kAlignment; }

  int64_t values_;
  int64_t scales_;
};

constexpr int kMostFewTokens = 2 * kernels::kLinearTokens;

bool few_tokens_can_run(const Queue& queue, const Shape& shape, const Operands& operands) {
  const auto has_short_offsets = [](const Tensor& matrix) {
    return matrix.pitches[0] <= std::numeric_limits<uint32_t>::max() / matrix.extents[1];
  };
  return shape.m <= kMostFewTokens && shape.n % kernels::kLinearRows == 0 &&
         operands.b.extents[0] % kernels::kScaleBlock == 0 && !shape.other_scales &&
         !shape.fp32_result && !queue.capped() && has_short_offsets(operands.a) &&
         has_short_offsets(operands.b) && has_short_offsets(operands.d);
}

// A warp has one step in flight, so the best variant is the one with the most warps that still runs
// in one wave. There is none where the GEMM is as fast, since it can divide a long K among SMs.
std::optional<Kernel> few_tokens_variant(const Queue& queue, const Shape& shape) {
  constexpr int kSmallWarps = 4;  // such blocks follow each other closely, if they are short
  constexpr int kShortSteps = 16;
  const int64_t blocks = shape.n / kernels::kLinearRows;
  const int64_t tokens = ceil_div(shape.m, kernels::kLinearTokens) * kernels::kLinearTokens;
  if (tokens == kMostFewTokens && shape.steps > 2 * kShortSteps) return std::nullopt;
  if (2 * blocks < queue.sms() && shape.steps > 4 * kShortSteps) return std::nullopt;
  if (!queue.device().has(kFewTokensKernel)) return std::nullopt;

  std::optional<Kernel> best;
  std::pair<int64_t, int64_t> least;  // steps for a warp, and then warps
  for (const Kernel& kernel : queue.device().list(kFewTokensKernel)) {
    if (kernel.constant("tokens") != tokens) continue;
    const int64_t warps = kernel.constant("warps");
    const bool suits = warps == kSmallWarps ? shape.steps <= kShortSteps
                                            : blocks <= queue.sms() * kernel.constant("blocks");
    const std::pair cost(ceil_div(shape.steps, warps), warps);
    if (suits && (!best || cost < least)) best = kernel, least = cost;
  }
  return best;
}

bool try_launch_few_tokens(const Queue& queue, const Shape& shape, const Operands& operands) {
  if (!few_tokens_can_run(queue, shape, operands)) return false;
  const std::optional<Kernel> kernel = few_tokens_variant(queue, shape);
  if (!kernel) return false;
  const kernels::GemmProblem& problem = operands.problem;
  const kernels::Linear linear{.x = static_cast<const uint16_t*>(operands.a.data),
                               .weights = static_cast<const char*>(operands.b.data),
                               .scales = static_cast<const float*>(problem.b_scale),
                               .x_stride = static_cast<uint32_t>(operands.a.pitches[0] / 2),
                               .weights_stride = static_cast<uint32_t>(operands.b.pitches[0]),
                               .tokens = static_cast<uint32_t>(shape.m),
                               .steps = static_cast<uint32_t>(shape.steps),
                               .bias = problem.bias,
                               .out = problem.d,
                               .out_stride = static_cast<uint32_t>(problem.d_stride)};
  const int threads = 32 * static_cast<int>(kernel->constant("warps"));
  queue.launch(*kernel, {shape.n / kernels::kLinearRows, threads}, linear);
  return true;
}

}  // namespace

bool is_linear(const cubinet_gemm_args& args) {
  const cubinet_type type = args.type == CUBINET_DEFAULT_TYPE ? CUBINET_BF16 : args.type;
  if (args.a_type == CUBINET_DEFAULT_TYPE || args.a_type == type) return false;
  if (args.a_type != CUBINET_BF16 || args.type != CUBINET_FP8 || args.layout != CUBINET_DENSE) {
    kGemmValidator.refuse("`a_type` can only be BF16, in a dense FP8 GEMM. Leave it out.");
  }
  if (args.a_scale != nullptr || args.a_scaling != CUBINET_PER_BLOCK ||
      args.a_scale_type != CUBINET_DEFAULT_TYPE) {
    kGemmValidator.refuse("a BF16 A has no scales. Leave them out.");
  }
  return true;
}

size_t linear_workspace(Planner& planner, const Queue& queue, const cubinet_gemm_args& args) {
  const Shape shape = shape_of(args);
  if (shape.empty()) return 0;
  return QuantizedTokens(args, shape).size() + gemm_workspace(planner, queue, args);
}

cubinet_plan describe_linear_plan(Planner& planner, const Queue& queue,
                                  const cubinet_gemm_args& args) {
  cubinet_gemm_args rest = args;
  rest.workspace_size -=
      std::min(args.workspace_size, QuantizedTokens(args, shape_of(args)).size());
  return describe_plan(planner, queue, rest);
}

void linear(Planner& planner, const Queue& queue, const cubinet_gemm_args& args) {
  const Shape shape = shape_of(args);
  if (shape.empty()) return;
  const cubinet_gemm_args quantized = QuantizedTokens(args, shape).in(args);
  const Operands narrow = operands_of(quantized, shape);
  const int64_t stride =
      kGemmValidator.row_stride("a_stride", args.a_stride, args.k, kernels::kBf16);
  const Tensor a{kGemmValidator.pointer("a", args.a, kRowAlignment),
                 kernels::kBf16,
                 narrow.a.extents,
                 {2 * stride, 2 * stride}};
  const Operands wide{narrow.problem, a, narrow.b, narrow.d};
  refuse_overlap(wide);
  if (args.plan == 0 && try_launch_few_tokens(queue, shape, wide)) return;

  quantize(queue, {.rows = args.m,
                   .columns = args.k,
                   .x = args.a,
                   .x_stride = stride,
                   .out = const_cast<void*>(quantized.a),
                   .scale = const_cast<float*>(quantized.a_scale),
                   .scale_row_stride = 1,
                   .scale_block_stride = args.m});
  gemm(planner, queue, quantized);
}

}  // namespace cubinet::ops
