#include "ops/steps/steps.hpp"

namespace cubinet::ops {
namespace {

using kernels::kVector;

// The steps read and write rows of either 16-bit format, whose layouts are the same.
constexpr const kernels::Format& kWide = kernels::kBf16;
constexpr const kernels::Format& kQuantized = kernels::kFp8Rows;

Grid grid_for_rows(const Queue& queue, int64_t rows, int64_t columns, int64_t width = kVector) {
  return queue.grid_for(rows * ceil_div(columns, 32 * width));
}

const uint16_t* rows_at(const Validator& validate, const char* name, const void* data) {
  return static_cast<const uint16_t*>(validate.pointer(name, data, kRowAlignment));
}

template <typename Args>
kernels::Quantize quantize_of(const Validator& validate, const kernels::Scatter& move,
                              const Args& args) {
  return {.move = move,
          .scale = validate.pointer("scale", args.scale, size_of(kQuantized.scale)),
          .scale_row_stride = validate.stride("scale_row_stride", args.scale_row_stride,
                                              ceil_div(move.columns, kQuantized.block_columns)),
          .scale_block_stride = validate.stride("scale_block_stride", args.scale_block_stride, 1)};
}

void launch_quantize(const Queue& queue, Element type, kernels::Quantize quantize) {
  constexpr int64_t kLongElements = 4 << 20;
  const kernels::Scatter& move = quantize.move;
  quantize.in_pairs = int64_t{move.rows} * move.columns >= kLongElements &&
                      move.positions == nullptr && quantize.row_limit == nullptr &&
                      quantize.swiglu == 0;
  const int64_t rows = quantize.in_pairs != 0 ? ceil_div(move.rows, 2) : move.rows;
  queue.launch(queue.device().kernel("quantize_fp8", type),
               grid_for_rows(queue, rows, move.columns, kernels::kQuantizedVector), quantize);
}

void launch_sort(const Queue& queue, const kernels::Sort& sort) {
  constexpr int64_t kIdsPerWarp = 128;
  const int64_t blocks = int64_t{sort.experts} + 1;
  const int warps = static_cast<int>(std::clamp<int64_t>(sort.count / kIdsPerWarp, 1, 32));
  queue.launch(queue.device().kernel("moe_sort"),
               {queue.capped() ? std::min<int64_t>(blocks, queue.sms()) : blocks, 32 * warps},
               sort);
}

}  // namespace

void permute(const Queue& queue, const cubinet_permute_args& args,
             const kernels::Fp8Tokens* quantized) {
  const Validator validate("moe_permute");
  const Element type = validate.type("type", args.type, {CUBINET_BF16, CUBINET_FP16});
  kernels::Scatter move{};
  move.rows = validate.within("tokens", args.tokens, 0);
  move.columns = validate.multiple("hidden", args.hidden,
                                   args.scale != nullptr ? row_multiple(kQuantized) : kVector, 1);
  move.copies = validate.within("top_k", args.top_k, 1, kMaxTopK);

  kernels::Sort sort{};
  sort.ids_type = validate.type("ids_type", args.ids_type, {CUBINET_INT32, CUBINET_INT64});
  sort.count = validate.within("tokens * top_k", args.tokens * args.top_k, 0);
  sort.experts = validate.within("experts", args.experts, 1);
  sort.offsets = validate.pointer("offsets", args.offsets, 4);
  if (args.tokens == 0) return launch_sort(queue, sort);
  sort.ids = validate.pointer("ids", args.ids, size_of(sort.ids_type));
  sort.positions = validate.pointer("positions", args.positions, 4);

  move.x = rows_at(validate, "x", args.x);
  move.x_stride = validate.row_stride("x_stride", args.x_stride, args.hidden, kWide);
  move.positions = args.positions;
  move.out = validate.pointer("rows", args.rows, kRowAlignment);
  move.out_stride = args.hidden;

  if (quantized != nullptr) {
    launch_sort(queue, sort);
    move_fp8(queue, type, {*quantized, move, args.scale, args.scale_block_stride});
  } else if (args.scale != nullptr) {
    const kernels::Quantize quantize = quantize_of(validate, move, args);
    launch_sort(queue, sort);
    launch_quantize(queue, type, quantize);
  } else {
    launch_sort(queue, sort);
    queue.launch(queue.device().kernel("moe_scatter"),
                 grid_for_rows(queue, args.tokens, args.hidden), move);
  }
}

void combine(const Queue& queue, const cubinet_combine_args& args) {
  const Validator validate("moe_combine");
  const Element type = validate.type("type", args.type, {CUBINET_BF16, CUBINET_FP16});
  kernels::Combine combine{};
  combine.weights_type =
      validate.type("weights_type", args.weights_type, {CUBINET_FP32, CUBINET_BF16, CUBINET_FP16});
  combine.tokens = validate.within("tokens", args.tokens, 0);
  combine.top_k = validate.within("top_k", args.top_k, 1, kMaxTopK);
  combine.columns = validate.multiple("hidden", args.hidden, kVector, 1);
  combine.row_count = args.row_count == 0 ? std::numeric_limits<int32_t>::max()
                                          : validate.within("row_count", args.row_count, 1);
  if (args.tokens == 0) return;
  combine.rows = rows_at(validate, "rows", args.rows);
  combine.rows_stride = validate.row_stride("rows_stride", args.rows_stride, args.hidden, kWide);
  combine.positions = validate.pointer("positions", args.positions, 4);
  combine.weights = validate.pointer("weights", args.weights, size_of(combine.weights_type));
  combine.out = static_cast<uint16_t*>(validate.pointer("out", args.out, kRowAlignment));
  combine.out_stride = validate.row_stride("out_stride", args.out_stride, args.hidden, kWide);
  ops::combine(queue, type, combine);
}

void combine(const Queue& queue, Element type, const kernels::Combine& combine) {
  const int runs = combine.top_k <= kernels::kMostPairedChoices ? 2 : 1;
  queue.launch(queue.device().kernel("moe_combine", type),
               grid_for_rows(queue, combine.tokens, combine.columns, runs * kVector), combine);
}

void move_fp8(const Queue& queue, Element wide, const kernels::MoveFp8& move) {
  queue.launch(queue.device().kernel("moe_move_fp8", wide),
               grid_for_rows(queue, move.move.rows, move.move.columns, kernels::kQuantizedVector),
               move);
}

void quantize(const Queue& queue, const cubinet_quantize_args& args, const int32_t* row_limit) {
  const Validator validate("quantize_fp8");
  const Element type = validate.type("type", args.type, {CUBINET_BF16, CUBINET_FP16});
  kernels::Scatter move{};
  move.rows = validate.within("rows", args.rows, 0);
  move.columns = validate.multiple("columns", args.columns, row_multiple(kQuantized), 1);
  if (args.rows == 0) return;
  move.x = rows_at(validate, "x", args.x);
  move.x_stride = validate.row_stride("x_stride", args.x_stride,
                                      args.columns * (args.swiglu != 0 ? 2 : 1), kWide);
  move.out = validate.pointer("out", args.out, kRowAlignment);
  move.out_stride = validate.row_stride("out_stride", args.out_stride, args.columns, kQuantized);
  kernels::Quantize quantize = quantize_of(validate, move, args);
  quantize.row_limit = row_limit;
  quantize.swiglu = args.swiglu;
  launch_quantize(queue, type, quantize);
}

}  // namespace cubinet::ops
