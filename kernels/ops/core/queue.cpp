#include "ops/core/queue.hpp"

namespace cubinet::ops {

bool Queue::fits_cluster(const Kernel& kernel, int threads, int cluster) const {
  if (cluster == 1) return true;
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
  // Other failures say nothing about the cluster. If one lasts, the launch reports it.
  return result == 0 ? clusters > 0 : result != kInvalidClusterSize;
}

}  // namespace cubinet::ops
