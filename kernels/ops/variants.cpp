#include "ops/variants.hpp"

#include <algorithm>

#include "ops/launcher.hpp"
#include "ops/rules.hpp"

namespace cubinet::ops {
namespace {

using kernels::Element;

bool is(const Kernel& kernel, std::string_view implementation) {
  return kernel.info().implementation == implementation;
}

bool serves(const cubinet_kernel_info& info, Element type) {
  return std::none_of(info.params, info.params + info.param_count, [&](const cubinet_param& param) {
    return std::string_view(param.name) == "type" && std::string_view(param.value) != name_of(type);
  });
}

int constant(const Kernel& kernel, const char* name) {
  return static_cast<int>(kernel.constant(name));
}

Tiling tiling_of(const Kernel& kernel, Family family) {
  return {.kernel = kernel.handle(),
          .family = family,
          .rows = constant(kernel, "rows"),
          .columns = constant(kernel, "columns"),
          .threads = constant(kernel, "threads"),
          .blocks = family == Family::adapter ? 1 : constant(kernel, "blocks"),
          .max_split = family == Family::hopper ? constant(kernel, "max_split") : 1,
          .cluster = family == Family::adapter ? constant(kernel, "cluster") : 1};
}

// Finds the other parts of one of the adapter's variants. Gives a warning if one is missing.
const char* complete(Tiling& tiling, const Shape& shape, const std::vector<Kernel>& siblings) {
  const bool grouped = shape.layout != kernels::Layout::dense;
  const Launcher::Key key{shape.type, grouped, tiling.rows, tiling.columns};
  const auto launcher = std::ranges::find(launchers(), key, &Launcher::key);
  if (launcher == launchers().end()) {
    return "libcubinet_ops skips Blackwell kernels that it cannot launch. Build it from the "
           "archive's manifest, with CUBINET_BLACKWELL=ON.";
  }
  tiling.launcher = &*launcher;
  for (const Kernel& sibling : siblings) {
    if (is(sibling, "blackwell_set_up")) tiling.set_up = sibling.handle();
    if (is(sibling, "blackwell_dglu")) tiling.dglu = sibling.handle();
  }
  if (grouped &&
      (tiling.set_up == nullptr || (shape.type == Element::fp8 && tiling.dglu == nullptr))) {
    return "the grouped Blackwell kernels are skipped, as the archives lack 'blackwell_set_up' or "
           "'blackwell_dglu'. Keep those implementations when you filter an archive.";
  }
  return nullptr;
}

}  // namespace

const char* kernel_for(const Shape& shape) {
  const bool fp8 = shape.type == Element::fp8;
  if (shape.layout == kernels::Layout::dense) return fp8 ? "gemm_fp8" : "gemm";
  return fp8 ? "grouped_gemm_fp8" : "grouped_gemm";
}

std::vector<Tiling> read_tilings(const Set& set, int device, const Shape& shape) {
  const std::vector<Kernel> variants = set.list(device, kernel_for(shape));
  std::vector<Tiling> tilings;
  for (const Kernel& kernel : variants) {
    if (!serves(kernel.info(), shape.type)) continue;
    if (is(kernel, "portable")) tilings.push_back(tiling_of(kernel, Family::portable));
    if (shape.portable_only) continue;
    if (is(kernel, "hopper")) tilings.push_back(tiling_of(kernel, Family::hopper));
    if (!is(kernel, "blackwell")) continue;
    Tiling tiling = tiling_of(kernel, Family::adapter);
    if (const char* warning = complete(tiling, shape, variants)) {
      check(cubinet_warn(set.handle(), warning));
    } else {
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace cubinet::ops
