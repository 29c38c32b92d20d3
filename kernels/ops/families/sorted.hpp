// A layer whose choices are sorted by expert, while its rows stay where they are: one launch
// prepares them, a family's kernels run both GEMMs, and a last launch combines the results.
#pragma once

#include "ops/core/queue.hpp"
#include "ops/problem/layer.hpp"

namespace cubinet::ops {

// One compiled kernel for sorted rows, with the manifest's constants.
struct SortedVariant {
  explicit SortedVariant(const Kernel& kernel);

  Kernel kernel;
  int tokens;  // the most in a tile
  int threads;
  int blocks_per_sm;
};

// Where each array starts in the workspace. With `fp8_rows`, both GEMMs take quantised rows.
struct SortedWorkspace : WorkspaceLayout {
  SortedWorkspace(const LayerProblem& layer, bool fp8_rows);

  bool fp8_rows;
  size_t experts;  // and the count of claimed jobs
  size_t positions;
  size_t results;
  size_t activations;
  size_t activation_scales = 0;
  int64_t scales_per_step = 0;
  size_t x = 0;
  size_t x_scales = 0;
};

// What the families share: their kernels' arguments, and the launches before and after theirs.
class SortedLayer {
 public:
  SortedLayer(const Queue& queue, const SortedVariant& variant, const LayerProblem& layer,
              const SortedWorkspace& space)
      : queue_(queue), variant_(variant), layer_(layer), space_(space) {}

  kernels::SortedChoices sorted() const;
  kernels::ExpertGemm gate_up() const;
  kernels::ExpertGemm down() const;
  // For as many tiles as the choices could make.
  Grid grid() const;

  void prepare() const;
  void combine_results() const;

  // The array at one of the workspace's offsets.
  template <typename T>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(layer_.workspace + offset);
  }

 private:
  // FP8 rows have one scale for each token, so only such tokens need no conversion.
  bool takes_x_as_given() const {
    return space_.fp8_rows && layer_.fp8_x && !layer_.has_block_scaled_x();
  }
  int64_t activations_pitch() const {
    return (space_.fp8_rows ? 1 : 2) * int64_t{layer_.intermediate()};
  }

  const Queue& queue_;
  const SortedVariant& variant_;
  const LayerProblem& layer_;
  SortedWorkspace space_;
};

}  // namespace cubinet::ops
