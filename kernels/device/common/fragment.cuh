#pragma once

namespace cubinet::kernels {

// Both tensor-core instructions give a warp its results in fragments of 16 rows by 8 columns. A
// lane holds two neighbours in one row, then the two that are 8 rows below.
using Fragment = float[4];

}  // namespace cubinet::kernels
