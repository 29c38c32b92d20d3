#include "ops/moe/pack.hpp"

#include <cctype>

#include "ops/moe/fp8_scales.hpp"
#include "ops/problem/layer.hpp"

namespace cubinet::ops {
namespace {

constexpr Validator validate("moe_pack");

// A format with groups of its own has only one layout of checkpoint.
int32_t fixed_group_size(const kernels::ExpertTraits& traits, const cubinet_pack_args& args) {
  const int columns = traits.groups.columns;
  if (args.checkpoint != CUBINET_ROW_MAJOR || args.zero_points != nullptr ||
      (args.group_size != 0 && args.group_size != columns)) {
    std::string type = name_of(traits.weights);
    for (char& letter : type) letter = static_cast<char>(std::toupper(letter));
    validate.refuse(type + " is row-major, with groups of " + std::to_string(columns) +
                    " and no zero points");
  }
  return columns;
}

// All but the arrays.
kernels::PackExperts packing_of(const cubinet_pack_args& args) {
  kernels::PackExperts pack{};
  pack.format = expert_format(validate, Formats::packed, args.type, args.rows_type,
                              args.zero_points != nullptr);
  pack.checkpoint = kernels::Checkpoint{
      validate.within("checkpoint", args.checkpoint, CUBINET_ROW_MAJOR, CUBINET_AWQ)};
  pack.experts = validate.within("experts", args.experts, 1, kMaxFusedExperts);
  validate.within("gating", args.gating, CUBINET_STACKED, CUBINET_UNGATED);
  const int32_t n = validate.multiple("n", args.n, kernels::kSlabRows, 1);
  const int32_t k = validate.multiple("k", args.k, kernels::kRunColumns, 1);
  validate.within("n", n, 1, kMaxFusedExtent);
  validate.within("k", k, 1, kMaxFusedExtent);

  if (const kernels::ExpertTraits& traits = traits_of(pack.format); traits.takes_group_size()) {
    pack.group_size = args.group_size == k ? k : checked_group_size(validate, args.group_size);
    validate.multiple("k", k, pack.group_size);
  } else {
    pack.group_size = fixed_group_size(traits, args);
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
  pack.scales = validate.pointer("scales", args.scales, traits_of(pack.format).groups.bytes);
  if (args.zero_points != nullptr) pack.zero_points = words("zero_points", args.zero_points);
  pack.matrix.values = static_cast<char*>(validate.pointer("packed", args.packed, kRowAlignment));
  if (pack.format == kernels::ExpertFormat::mxfp4_fp8) expect_exact_for_fp8(validate, queue, args);
  queue.launch(queue.device().kernel("moe_pack"),
               queue.grid_for(int64_t{pack.experts} * pack.matrix.slabs), pack);
}

}  // namespace cubinet::ops
