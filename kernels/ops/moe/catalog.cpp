#include "ops/moe/catalog.hpp"

namespace cubinet::ops {
namespace {

bool has_format(const cubinet_kernel_info& info, std::string_view format) {
  return std::any_of(info.params, info.params + info.param_count, [&](const cubinet_param& param) {
    return std::string_view(param.name) == "format" && param.value == format;
  });
}

ExpertCatalog::List read_experts(const Queue& queue, ExpertFormat format) {
  ExpertCatalog::List all;
  if (!queue.device().has(kExpertsKernel)) return all;
  std::vector<Kernel> listed = queue.device().list(kExpertsKernel);
  std::erase_if(listed, [&](const Kernel& kernel) {
    return !has_format(kernel.info(), traits_of(format).name);
  });
  for (const Family* family : families()) {
    if (auto experts = family->make_experts({queue, listed})) all.push_back(std::move(experts));
  }
  return all;
}

}  // namespace

const ExpertCatalog::List& ExpertCatalog::experts(const Queue& queue, ExpertFormat format) {
  return experts_.get(format, [&] { return read_experts(queue, format); });
}

}  // namespace cubinet::ops
