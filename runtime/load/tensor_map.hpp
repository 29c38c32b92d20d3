#pragma once

#include <cubinet.hpp>

#include "load/gpu.hpp"

namespace cubinet {

// Throws, naming the rule, if TMA cannot copy such boxes of such a tensor.
EncodedTensorMap encode_tensor_map(Gpu& gpu, const cubinet_tiling& tiling);

}  // namespace cubinet
