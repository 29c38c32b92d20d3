#include "ops/moe/pack.hpp"

#include <cctype>

#include "ops/moe/fp8_scales.hpp"
#include "ops/problem/layer.hpp"

namespace cubinet::ops {
namespace {

constexpr Validator validate("moe_pack");

void read_checkpoint(const kernels::ExpertTraits& traits, const cubinet_pack_args& args,
                     kernels::PackExperts& pack) {
  validate.within("checkpoint", args.checkpoint, CUBINET_ROW_MAJOR,
                  CUBINET_NVFP4_COMPRESSED_TENSORS);
  if (traits.groups.global != (args.checkpoint >= CUBINET_NVFP4_MODELOPT)) {
    validate.refuse(
        "NVFP4, and no other type, needs CUBINET_NVFP4_MODELOPT or "
        "CUBINET_NVFP4_COMPRESSED_TENSORS "
        "as its checkpoint, since one stores the reciprocals of the other's global scales");
  }
  if (!traits.groups.global) pack.checkpoint = static_cast<kernels::Checkpoint>(args.checkpoint);
  pack.divides = args.checkpoint == CUBINET_NVFP4_COMPRESSED_TENSORS ? 1 : 0;
}

// A format with groups of its own has only one layout of checkpoint.
int32_t fixed_group_size(const kernels::ExpertTraits& traits, kernels::Checkpoint checkpoint,
                         const cubinet_pack_args& args) {
  const int columns = traits.groups.columns;
  if (checkpoint != kernels::Checkpoint::row_major || args.zero_points != nullptr ||
      (args.group_size != 0 && args.group_size != columns)) {
    std::string type = name_of(traits.weights);
    for (char& letter : type) letter = static_cast<char>(std::toupper(letter));
    validate.refuse(type + " is row-major, with groups of " + std::to_string(columns) +
                    " and no zero points");
  }
  return columns;
}

ExpertFormat format_of(const cubinet_pack_args& args) {
  return expert_format(validate, Formats::packed,
                       {args.type, args.rows_type, args.zero_points != nullptr});
}

// All but the arrays.
kernels::PackExperts packing_of(const cubinet_pack_args& args) {
  kernels::PackExperts pack{};
  const ExpertFormat format = format_of(args);
  const kernels::ExpertTraits& traits = traits_of(format);
  read_checkpoint(traits, args, pack);
  pack.experts = validate.within("experts", args.experts, 1, kMaxFusedExperts);
  validate.within("gating", args.gating, CUBINET_STACKED, CUBINET_UNGATED);
  const int32_t n = validate.multiple("n", args.n, kernels::kSlabRows, 1);
  const int32_t k = validate.multiple("k", args.k, kernels::kRunColumns, 1);
  validate.within("n", n, 1, kMaxFusedExtent);
  validate.within("k", k, 1, kMaxFusedExtent);

  if (traits.takes_group_size()) {
    const bool is_long_row = args.group_size == k && k > 64;
    pack.group_size = is_long_row ? k : checked_group_size(validate, format, args.group_size);
    validate.multiple("k", k, pack.group_size);
  } else {
    pack.group_size = fixed_group_size(traits, pack.checkpoint, args);
  }
  pack.matrix =
      matrix_of({format, args.gating, n, k, pack.group_size, args.zero_points != nullptr});
  return pack;
}

}  // namespace

size_t packed_size(const cubinet_pack_args& args) {
  return args.experts * packing_of(args).matrix.expert_bytes;
}

void pack(const Queue& queue, const cubinet_pack_args& args) {
  kernels::PackExperts pack = packing_of(args);
  const ExpertFormat format = format_of(args);
  const kernels::ExpertTraits& traits = traits_of(format);
  if (const size_t needed = packed_size(args); args.packed_size < needed) {
    validate.refuse("packed_size is " + std::to_string(args.packed_size) + ", but " +
                    std::to_string(needed) + " bytes are needed. Ask cubinet_moe_packed_size.");
  }
  const auto words = [](const char* name, const void* array) {
    return static_cast<const uint32_t*>(validate.pointer(name, array, sizeof(uint32_t)));
  };
  pack.values = words("values", args.values);
  pack.scales = validate.pointer("scales", args.scales, traits.groups.bytes);
  if (traits.groups.global) {
    pack.global_scales = validate.pointer("global_scales", args.global_scales, sizeof(float));
  } else if (args.global_scales != nullptr) {
    validate.refuse("global_scales are only for NVFP4. Set `type`, or leave them out.");
  }
  if (args.zero_points != nullptr) pack.zero_points = words("zero_points", args.zero_points);
  pack.matrix.values = static_cast<char*>(validate.pointer("packed", args.packed, kRowAlignment));
  if (format == ExpertFormat::mxfp4_fp8) expect_exact_for_fp8(validate, queue, args);
  queue.launch(queue.device().kernel("moe_pack", "format", traits.name),
               queue.grid_for(int64_t{pack.experts} * pack.matrix.slabs), pack);
}

}  // namespace cubinet::ops
