// Where one call's kernels go: a device, a stream, and the caller's limits on what may run.
#pragma once

#include <algorithm>
#include <optional>

#include "ops/core/device.hpp"
#include "ops/core/validator.hpp"

namespace cubinet::ops {

struct Grid {
  int64_t blocks = 0;
  int threads = 0;
  int cluster = 1;
  size_t shared_memory = 0;  // default: the kernel's own
  uint32_t rows = 1;         // of `blocks` each
};

class Queue {
 public:
  Queue(Device& device, const cubinet_queue& options) : device_(device), options_(options) {
    const Validator validate("queue");
    validate.within("max_sms", options.max_sms, 0);
    validate.within("flags", options.flags, 0, CUBINET_NO_OVERLAP | CUBINET_PORTABLE);
  }

  Device& device() const { return device_; }
  StreamHandle stream() const { return static_cast<StreamHandle>(options_.stream); }
  bool capped() const { return options_.max_sms != 0 && options_.max_sms < device_.sms(); }
  int sms() const { return capped() ? options_.max_sms : device_.sms(); }
  bool overlaps() const { return (options_.flags & CUBINET_NO_OVERLAP) == 0; }
  bool portable_only() const {
    return (options_.flags & CUBINET_PORTABLE) != 0 || device_.portable_only();
  }

  // The same queue, but its kernels start only when the one before has ended.
  Queue without_overlap() const {
    Queue queue = *this;
    queue.options_.flags |= CUBINET_NO_OVERLAP;
    return queue;
  }

  // For a kernel that loops over `warps` warps' worth of work. Blocks spread over all SMs, so
  // under a cap there is one large block for each.
  Grid grid_for(int64_t warps, int most_warps = 32) const {
    constexpr int kBlocksPerSm = 64;
    const int per_block = std::min(most_warps, capped() ? 32 : 8);
    return {std::min(ceil_div(warps, per_block), int64_t{sms()} * (capped() ? 1 : kBlocksPerSm)),
            32 * per_block};
  }

  // Whether the driver finds room for one cluster of a kernel, which this loads. A whole GPU always
  // has it, but a MIG instance or a green context may not.
  bool fits_cluster(const Kernel& kernel, int threads, int cluster) const;
  // For a cooperative kernel that fills an SM: sms(), or fewer in such a part of a GPU.
  int resident_blocks(const Kernel& kernel, int threads) const;

  template <typename Arguments>
  void launch(const Kernel& kernel, const Grid& grid, const Arguments& arguments) const {
    auto config = defaults<cubinet_launch_config>();
    config.grid[0] = static_cast<uint32_t>(grid.blocks);
    config.grid[1] = grid.rows;
    config.block[0] = grid.threads;
    config.cluster[0] = grid.cluster;
    config.shared_memory = static_cast<uint32_t>(grid.shared_memory);
    config.dependent = overlaps() ? 1 : 0;
    config.stream = options_.stream;
    kernel.launch(config, arguments);
  }

 private:
  // Nothing if the driver cannot say.
  std::optional<int> resident_clusters(const Kernel& kernel, int threads, int cluster) const;

  Device& device_;
  cubinet_queue options_;
};

}  // namespace cubinet::ops
