#include "build/compilers/triton/types.hpp"

#include <bit>
#include <nlohmann/json.hpp>

#include "common/system/failure.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

struct Spelling {
  std::string_view triton;  // in signatures, and in its IR
  std::string_view cpp;
};

constexpr Spelling kSpellings[] = {{"i1 u1", "bool"},
                                   {"i8", "signed char"},
                                   {"u8", "unsigned char"},
                                   {"i16", "short"},
                                   {"u16", "unsigned short"},
                                   {"i32", "int"},
                                   {"u32", "unsigned int"},
                                   {"i64", "long"},
                                   {"u64", "unsigned long"},
                                   // Triton's IR has integers with no sign.
                                   {"signless_i8", "signless char"},
                                   {"signless_i16", "signless short"},
                                   {"signless_i32", "signless int"},
                                   {"signless_i64", "signless long"},
                                   {"fp16 f16", "__half"},
                                   {"bf16", "__nv_bfloat16"},
                                   {"fp32 f32", "float"},
                                   {"fp64 f64", "double"},
                                   {"fp8e4nv f8E4M3FN", "__nv_fp8_e4m3"},
                                   {"fp8e5 f8E5M2", "__nv_fp8_e5m2"}};

std::string cpp_type(std::string name) {
  const bool pointer = name.starts_with('*');
  const bool constant = name.starts_with("*k");
  name.erase(0, constant ? 2 : pointer ? 1 : 0);
  std::string type = pointer ? "void" : "";
  for (const Spelling& spelling : kSpellings) {
    if (std::ranges::count(split(spelling.triton, " "), name) > 0) type = spelling.cpp;
  }
  if (type.empty()) stop("it takes a {}, which is neither a number nor a pointer", name);
  return (constant ? "const " : "") + type + (pointer ? "*" : "");
}

int64_t number_in(const nlohmann::json& metadata, const char* name) {
  const auto found = metadata.find(name);
  if (found == metadata.end() || !(found->is_number_integer() || found->is_boolean())) return 0;
  return found->get<int32_t>();
}

}  // namespace

void add_launch_facts(Compiled& kernel, const nlohmann::json& metadata,
                      const std::vector<std::string>& types) {
  if (number_in(metadata, "global_scratch_size") > 0 ||
      number_in(metadata, "profile_scratch_size") > 0)
    stop("it needs scratch memory, as for tl.make_tensor_descriptor, and the loader supplies none");
  if (number_in(metadata, "num_ctas") > 1)
    stop("it needs num_ctas above 1, which the loader does not support");
  std::vector<uint32_t>& sizes = kernel.argument_sizes;
  // Triton appends a pointer for each kind of scratch memory that its version knows.
  const size_t hidden =
      metadata.count("global_scratch_size") + metadata.count("profile_scratch_size");
  if (sizes.size() != types.size() + hidden)
    stop("its code and its signature have different arguments");
  kernel.hidden_arguments = hidden;
  sizes.resize(types.size());
  if (!kernel.argument_flags.empty()) kernel.argument_flags.resize(types.size());
  for (const std::string& type : types) {
    const size_t colon = type.find(':');
    kernel.argument_types.push_back(cpp_type(type.substr(0, colon)));
    const uint32_t multiple =
        colon == std::string::npos ? 1 : std::strtoul(&type[colon + 1], nullptr, 10);
    if (!std::has_single_bit(multiple)) stop("the hint in {} is not a power of two", type);
    kernel.argument_multiples.push_back(multiple);
  }
  constexpr int kWarp = 32;
  for (const char* option : {"launch_cooperative_grid", "launch_pdl"}) {
    if (number_in(metadata, option) != 0) kernel.constants.push_back({option, 1});
  }
  kernel.constants.push_back({"shared_memory", number_in(metadata, "shared")});
  kernel.constants.push_back({"threads", kWarp * number_in(metadata, "num_warps")});
}

}  // namespace cubinet
