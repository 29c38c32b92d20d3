// The GEMMs and experts on TMA and wgmma, for 9.0. See device/gemm/hopper and device/moe/hopper.
#pragma once

#include "ops/families/family.hpp"

namespace cubinet::ops::hopper {

const Family& family();

}  // namespace cubinet::ops::hopper
