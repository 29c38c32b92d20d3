// How a dense Hopper plan cuts D into tiles, and the last tiles' K into parts. For a swapped plan,
// `shape` is the transposed one. All of this is pure.
#pragma once

#include "abi/gemm.hpp"
#include "ops/families/plan.hpp"

namespace cubinet::ops::hopper {

// The rows of a tile that an unswapped plan uses.
int even_height(const Shape& shape, Tile tile);

// How many tiles down the kernel visits before it goes across.
int band_of(const Shape& shape, const Plan& plan);

// The last tiles down take only `short_height` rows, if those hold the rest of D.
kernels::Tiling tiling_of(const Shape& shape, const Plan& plan, int short_height, bool may_overlap);

// The tiles of the last wave, if it is not full. Pairs need an even number.
int last_wave(int64_t tiles, int64_t blocks, bool paired);

// The steps of a helped tile that are left to its owner. It is 0 if K is too short to share out.
int owner_steps(const Shape& shape, const Plan& plan);

// All but the addresses and the token.
kernels::Help help_of(const Shape& shape, const Plan& plan);

}  // namespace cubinet::ops::hopper
