// A layer's experts on Hopper: one launch for a few tokens, and otherwise one persistent kernel
// for both GEMMs. See device/moe/hopper.
#pragma once

#include <optional>

#include "ops/families/family.hpp"
#include "ops/families/hopper/few_tokens.hpp"
#include "ops/families/sorted.hpp"

namespace cubinet::ops::hopper {

SortedWorkspace sorted_workspace(const LayerProblem& layer);

class HopperExperts final : public Experts {
 public:
  HopperExperts(const Family& family, const ExpertsSource& source);

  bool try_launch(const Queue& queue, const LayerProblem& layer) const override;

 private:
  // The variant whose tile suits the rows that an expert can expect. There must be one.
  const SortedVariant& best_variant(const Queue& queue, const LayerProblem& layer) const;

  std::vector<SortedVariant> sorted_;  // from the smallest tile up
  std::optional<FewTokensVariant> few_tokens_;
};

}  // namespace cubinet::ops::hopper
