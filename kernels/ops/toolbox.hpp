// The kernels that one device has, and the plans chosen from them.
#pragma once

#include <cubinet.hpp>

#include <map>
#include <mutex>
#include <string_view>

#include "ops/card.hpp"
#include "ops/plan.hpp"

namespace cubinet::ops {

// Thread-safe.
class Toolbox {
 public:
  Toolbox(const Set& set, int device);

  Card& card() { return card_; }

  // A kernel with no parameter, or with only `type`. `name` must be a literal.
  Kernel kernel(const char* name, kernels::Element type = {});

  std::vector<Plan> plans(const Shape& shape);
  // The first plan whose kernel loads.
  Plan best_plan(const Shape& shape);

 private:
  const std::vector<Tiling>& tilings(const Shape& shape);

  const Set& set_;
  int device_;
  Card card_;

  std::mutex mutex_;  // guards the maps; never held while loading
  using Name = std::pair<std::string_view, kernels::Element>;
  std::map<Name, Kernel> kernels_;
  std::map<Name, std::vector<Tiling>> tilings_;
  std::map<Shape, Plan> best_;
};

}  // namespace cubinet::ops
