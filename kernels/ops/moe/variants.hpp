// The expert kernels that the archives hold for one GPU. Thread-safe.
#pragma once

#include <optional>

#include "abi/experts.hpp"
#include "ops/core/queue.hpp"

namespace cubinet::ops {

// One compiled kernel for sorted rows, with the manifest's constants.
struct SortedVariant {
  Kernel kernel;
  int tokens;  // the most in a tile
  int threads;
  int blocks_per_sm;
};

struct FewTokensVariant {
  Kernel gate_up;
  Kernel down;
  int largest_cluster;  // that this GPU, or this part of it, has room for
};

struct ExpertVariants {
  std::vector<SortedVariant> hopper;  // from the smallest tile up
  std::optional<FewTokensVariant> few_tokens;
  std::optional<SortedVariant> portable;
};

class ExpertCatalog {
 public:
  const ExpertVariants& variants(const Queue& queue, kernels::ExpertFormat format);

 private:
  Memo<kernels::ExpertFormat, ExpertVariants> variants_;
};

inline constexpr const char* kExpertsKernel = "moe_experts";

}  // namespace cubinet::ops
