// The kernels that one device has, and the plans chosen from them.
#pragma once

#include <cubinet.hpp>

#include <atomic>
#include <map>
#include <mutex>
#include <string_view>

#include "ops/card.hpp"
#include "ops/plan.hpp"

namespace cubinet::ops {

// False if the driver refuses the variant.
bool loads(const Tiling& tiling);

// Thread-safe.
class Toolbox {
 public:
  Toolbox(const Set& set, int device);

  Card& card() { return card_; }
  void warn(const std::string& message) const;

  bool portable_only() const { return portable_only_; }
  void keep_to_portable() { portable_only_ = true; }

  bool has(const char* name) const;
  // A kernel with no parameter, or with only `type`. `name` must be a literal.
  Kernel kernel(const char* name, kernels::Element type = {});

  const std::vector<Tiling>& tilings(const Shape& shape);
  bool can_use_workspace(const Shape& shape);

  std::vector<Plan> plans(const Shape& shape);
  // The first plan whose kernel loads.
  Plan best_plan(const Shape& shape);

 private:
  const Set& set_;
  int device_;
  Card card_;
  std::atomic<bool> portable_only_ = false;

  std::mutex mutex_;  // guards the maps; never held while loading
  std::map<std::pair<std::string_view, kernels::Element>, Kernel> kernels_;
  std::map<std::tuple<std::string_view, kernels::Element, bool>, std::vector<Tiling>> tilings_;
  std::map<Shape, Plan> best_;
};

}  // namespace cubinet::ops
