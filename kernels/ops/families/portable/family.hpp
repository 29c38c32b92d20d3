// The GEMMs and experts on mma.sync, for every GPU from 8.0. See device/gemm/portable and
// device/moe/portable.cu.
#pragma once

#include "ops/families/family.hpp"

namespace cubinet::ops::portable {

const Family& family();

}  // namespace cubinet::ops::portable
