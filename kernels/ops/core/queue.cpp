#include "ops/core/queue.hpp"

namespace cubinet::ops {

bool Queue::fits_cluster(const Kernel& kernel, int threads, int cluster) const {
  return cluster == 1 || resident_clusters(kernel, threads, cluster) != 0;
}

int Queue::resident_blocks(const Kernel& kernel, int threads) const {
  return std::min(sms(), resident_clusters(kernel, threads, 1).value_or(sms()));
}

std::optional<int> Queue::resident_clusters(const Kernel& kernel, int threads, int cluster) const {
  const Device::ContextGuard context(device_);
  ClusterAttribute attribute;
  attribute.extents[0] = cluster;
  const ClusterLaunch launch{
      .grid = {attribute.extents[0], 1, 1},
      .block = {static_cast<uint32_t>(threads), 1, 1},
      .shared_memory = static_cast<uint32_t>(kernel.constant("shared_memory")),
      .stream = stream(),
      .attributes = &attribute};
  int clusters = 0;
  const int result = driver().max_active_clusters.unchecked(
      &clusters, static_cast<FunctionHandle>(kernel.function()), &launch);
  if (result == kInvalidClusterSize) return 0;
  // Other failures say nothing about the room. If one lasts, the launch reports it.
  return result == 0 ? std::optional(clusters) : std::nullopt;
}

}  // namespace cubinet::ops
