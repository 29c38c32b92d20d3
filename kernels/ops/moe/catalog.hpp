// The expert kernels that the archives hold for one GPU. Thread-safe.
#pragma once

#include "ops/families/family.hpp"

namespace cubinet::ops {

inline constexpr const char* kExpertsKernel = "moe_experts";

class ExpertCatalog {
 public:
  using List = std::vector<std::unique_ptr<Experts>>;

  // Those of each family that has any, in the families' order.
  const List& experts(const Queue& queue, ExpertFormat format);

 private:
  Memo<ExpertFormat, List> experts_;
};

}  // namespace cubinet::ops
