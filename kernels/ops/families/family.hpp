// A family is the kernels of one kind of GPU, with all that the host knows about them. It turns the
// archive's GEMMs into variants, each of which proposes plans and launches them. It may also turn
// the archive's expert kernels into experts, which launch whole MoE layers.
// Nothing outside a family's folder depends on which family it is, except the list in family.cpp.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ops/core/queue.hpp"
#include "ops/families/plan.hpp"
#include "ops/problem/arguments.hpp"
#include "ops/problem/layer.hpp"

namespace cubinet::ops {

class Family;

// From the constants `rows` and `columns`, which every GEMM in the manifest has.
Tile tile_of(const Kernel& kernel);

// One compiled GEMM kernel. Each family derives its own, to hold the constants that it needs.
class Variant {
 public:
  Variant(const Family& family, const Kernel& kernel);
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;
  virtual ~Variant() = default;

  // Appends every way in which this variant can run `shape`, each with its cost. This is pure.
  virtual void add_plans(const Shape& shape, std::vector<Plan>& plans) const = 0;
  virtual void launch(const Queue& queue, const Shape& shape, const Plan& plan,
                      Operands& operands) const = 0;

  const Family& family;
  const Kernel kernel;
  const Tile tile;
  const int threads;

 protected:
  // One of the manifest's `constants`.
  int constant(const char* name) const { return static_cast<int>(kernel.constant(name)); }
};

// What a family makes a variant from.
struct VariantSource {
  const Device& device;
  const Kernel& kernel;
  const kernels::GemmFormat& format;
  bool grouped;
  std::span<const Kernel> siblings;  // all that the archives list under the kernel's name
};

// A family's expert kernels for one format, on one GPU.
class Experts {
 public:
  explicit Experts(const Family& family) : family(family) {}
  Experts(const Experts&) = delete;
  Experts& operator=(const Experts&) = delete;
  virtual ~Experts() = default;

  // Launches a fusable layer whose arrays are set. Or it launches nothing and returns false, which
  // leaves the layer to the next family, and after the last to the steps.
  virtual bool try_launch(const Queue& queue, const LayerProblem& layer) const = 0;

  const Family& family;
};

// What a family makes its experts from.
struct ExpertsSource {
  const Queue& queue;
  std::span<const Kernel> kernels;  // all that the archives list for the format, of any family
};

class Family {
 public:
  // The `implementation` of its kernels in the manifest.
  virtual std::string_view implementation() const = 0;
  // Its name in messages.
  virtual std::string_view title() const = 0;

  // Null, after a warning, if the kernel cannot be launched.
  virtual std::unique_ptr<Variant> make_variant(const VariantSource& source) const = 0;

  // The scratch memory that its variants need. This must not depend on the GPU, since a layer's
  // workspace is sized without one.
  virtual size_t workspace_size(const Shape& /*shape*/) const { return 0; }

  // Null if it has none.
  virtual std::unique_ptr<Experts> make_experts(const ExpertsSource& /*source*/) const {
    return nullptr;
  }

  // The scratch memory that its experts need for a fusable layer, on any GPU.
  virtual size_t experts_workspace(const LayerProblem& /*layer*/) const { return 0; }

  // Whether its variants must match the portable family's results before they are used.
  virtual bool needs_selfcheck(const Device& /*device*/) const { return false; }

 protected:
  ~Family() = default;
};

// In the order of preference: any plan of one ranks above all plans of the next.
std::span<const Family* const> families();

// The last of them, which runs on every GPU.
inline const Family& portable_family() { return *families().back(); }

// Enough for whichever family runs the shape.
size_t largest_workspace(const Shape& shape);

}  // namespace cubinet::ops
