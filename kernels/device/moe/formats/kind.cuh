// Each format of experts is one specialisation of Kind, and the kernels that multiply ask it
// whatever depends on the format. It has the constants of Traits, and these members:
//
//   adjacent         How many neighbouring columns a lane holds, before the next lane of its quad.
//   widen            Four pairs of one row, as 16-bit operands. With `widens_small` they are 2^120
//                    times too small, as E4M3 is if its bits are only moved. Otherwise they count
//                    in units of `widened_unit`.
//   has_row_scales   Whether a matrix has a factor for each row, which is applied to its sums.
//   load_row_scales  Those factors, for the lane's four rows.
//
// A format with scale arrays adds the members of Fp8, and a packed one those that packed.cuh lists.
#pragma once

#include "../bits.cuh"
#include "../slab.cuh"

namespace cubinet::kernels::experts {

// It has no general definition, so a format without a struct does not compile.
template <ExpertFormat Format>
struct Kind;

// A format's row of kExpertFormats, as constants that device code can use.
template <ExpertFormat Format>
struct Traits {
  static constexpr Element rows = traits_of(Format).rows;
  static constexpr Element wide = traits_of(Format).wide;
  static constexpr int step = traits_of(Format).step;
  static constexpr bool packed = traits_of(Format).packed();
  static constexpr int bits = traits_of(Format).bits;
  static constexpr int runs = step / kRunColumns;  // in a step
  static constexpr bool scale_arrays = traits_of(Format).scale_arrays();
  static constexpr int block = traits_of(Format).block;
  static constexpr int step_blocks = scale_arrays ? step / block : 1;
  static constexpr bool fp8_rows = rows == Element::fp8;

  // A format may hide these three with its own.
  static constexpr bool widens_small = fp8_rows;
  static constexpr float widened_unit = 1;
  static constexpr bool scales_steps = false;
  // Whether the tensor cores can multiply the weights as they are stored.
  static constexpr bool native = traits_of(Format).weights == rows;
};

struct NoRowScales {
  __device__ static bool has_row_scales(const ExpertMatrix&) { return false; }
  __device__ static void load_row_scales(float (&)[4], const ExpertMatrix&, int, int) {}
};

}  // namespace cubinet::kernels::experts
