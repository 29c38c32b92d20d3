// Repacks quantised experts for the layer.
#pragma once

#include "ops/core/queue.hpp"

namespace cubinet::ops {

size_t packed_size(const cubinet_pack_args& args);
void pack(const Queue& queue, const cubinet_pack_args& args);

}  // namespace cubinet::ops
