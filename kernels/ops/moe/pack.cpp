#include "ops/moe/pack.hpp"

#include "ops/moe/fp8_scales.hpp"
#include "ops/moe/problem.hpp"

namespace cubinet::ops {
namespace {

constexpr Validator validate("moe_pack");

// All but the arrays.
kernels::PackExperts packing_of(const cubinet_pack_args& args) {
  kernels::PackExperts pack{};
  const bool mxfp4 =
      validate.type("type", args.type, {CUBINET_MXFP4, CUBINET_INT4}) == Element::mxfp4;
  pack.format = expert_format(validate, mxfp4 ? CUBINET_MXFP4 : CUBINET_INT4, args.rows_type,
                              args.zero_points != nullptr);
  pack.checkpoint = kernels::Checkpoint{
      validate.within("checkpoint", args.checkpoint, CUBINET_ROW_MAJOR, CUBINET_AWQ)};
  pack.experts = validate.within("experts", args.experts, 1, kMaxFusedExperts);
  validate.within("gating", args.gating, CUBINET_STACKED, CUBINET_UNGATED);
  const int32_t n = validate.multiple("n", args.n, kernels::kSlabRows, 1);
  const int32_t k = validate.multiple("k", args.k, kernels::kRunColumns, 1);
  validate.within("n", n, 1, kMaxFusedExtent);
  validate.within("k", k, 1, kMaxFusedExtent);

  if (mxfp4) {
    if (args.checkpoint != CUBINET_ROW_MAJOR || args.zero_points != nullptr ||
        (args.group_size != 0 && args.group_size != kernels::kRunColumns)) {
      validate.refuse("MXFP4 is row-major, with groups of 32 and no zero points");
    }
    pack.group_size = kernels::kRunColumns;
  } else {
    pack.group_size = args.group_size == k ? k : checked_group_size(validate, args.group_size);
    validate.multiple("k", k, pack.group_size);
  }
  pack.matrix =
      matrix_of({pack.format, args.gating, n, k, pack.group_size, args.zero_points != nullptr});
  return pack;
}

}  // namespace

size_t packed_size(const cubinet_pack_args& args) {
  return args.experts * packing_of(args).matrix.expert_bytes;
}

void pack(const Queue& queue, const cubinet_pack_args& args) {
  kernels::PackExperts pack = packing_of(args);
  if (const size_t needed = packed_size(args); args.packed_size < needed) {
    validate.refuse("packed_size is " + std::to_string(args.packed_size) + ", but " +
                    std::to_string(needed) + " bytes are needed. Ask cubinet_moe_packed_size.");
  }
  const auto words = [](const char* name, const void* array) {
    return static_cast<const uint32_t*>(validate.pointer(name, array, sizeof(uint32_t)));
  };
  pack.values = words("values", args.values);
  pack.scales = validate.pointer("scales", args.scales, args.type == CUBINET_INT4 ? 2 : 1);
  if (args.zero_points != nullptr) pack.zero_points = words("zero_points", args.zero_points);
  pack.matrix.values = static_cast<char*>(validate.pointer("packed", args.packed, kRowAlignment));
  if (pack.format == kernels::ExpertFormat::mxfp4_fp8) expect_exact_for_fp8(validate, queue, args);
  queue.launch(queue.device().kernel("moe_pack"),
               queue.grid_for(int64_t{pack.experts} * pack.matrix.slabs), pack);
}

}  // namespace cubinet::ops
