// The tensor memory accelerator. Coordinates go from the innermost outwards.
#pragma once

#include "../../abi/gemm.hpp"
#include "barrier.cuh"

namespace cubinet::kernels::hopper {

__device__ inline void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ inline void load_box(uint32_t destination, const TensorMap& map, int3 at,
                                const Barrier& full) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(destination),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(full.address())
      : "memory");
}

// Fills the same place, and signals the same barrier, in both blocks of a pair.
__device__ inline void load_box_for_pair(uint32_t destination, const TensorMap& map, int3 at,
                                         const Barrier& full, uint16_t ranks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(destination),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(full.address()), "h"(ranks)
      : "memory");
}

// Makes this thread's shared-memory writes visible to TMA.
__device__ inline void fence_for_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void store_box(uint32_t source, const TensorMap& map, int column, int row) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];" ::"l"(&map),
      "r"(source), "r"(column), "r"(row), "r"(0)
      : "memory");
}

__device__ inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but the latest `Pending` commits have left shared memory.
template <int Pending>
__device__ void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace cubinet::kernels::hopper
