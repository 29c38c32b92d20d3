// How TMA copies the experts' operands and results. Each function needs a context.
// They write in place, since GCC may misalign a returned map, which the driver then refuses.
#pragma once

#include "abi/experts.hpp"

namespace cubinet::ops::hopper {

// One tile of every slab, as TMA lays it out for wgmma: each quad's upper row, then the lower ones.
void encode_tile(kernels::TensorMap& map, const kernels::ExpertMatrix& matrix, int bits,
                 int experts, int tile);
// One step of every slab of a packed matrix.
void encode_blocks(kernels::TensorMap& map, const kernels::ExpertMatrix& matrix, int experts);
// One step of the second GEMM's rows.
void encode_activations(kernels::TensorMap& map, const kernels::ExpertGemm& down, uint64_t rows);
// A panel of a GEMM's results, of up to `height` rows. The map starts that far before the array, so
// that the kernel can clip a box to any of its first rows. A height of 0 needs no map.
void encode_output(kernels::TensorMap& map, const kernels::ExpertGemm& gemm, uint64_t rows,
                   uint32_t height);

}  // namespace cubinet::ops::hopper
