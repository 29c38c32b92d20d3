// The arguments of the kernels that run a MoE layer's experts, for launcher and device alike.
//
// These kernels put the weights on the tensor cores' tall side and the tokens on the other. A warp
// takes a slab: 32 rows of a matrix, as two tiles of 16. Lane l holds four of those rows, which are
// named by its quad l / 4, the tile and the half of the tile. Which rows of the matrix those are is
// chosen so that a lane's results are neighbours in memory, and a gate lies beside its up.
#pragma once

#include "gemm.hpp"
#include "moe.hpp"

namespace cubinet::kernels {

// The type of the weights, then that of the rows if there is a choice. With BF16 rows, INT4 that
// has no zero points can be widened faster, and so is a format of its own.
enum class ExpertFormat : int32_t {
  bf16,
  fp16,
  fp8,
  mxfp4_bf16,
  mxfp4_fp8,
  int4_bf16,
  int4_zeros_bf16,
  int4_fp16,
  int4_fp8,
  nvfp4_bf16,
  nvfp4_fp16,
  nvfp4_fp8,
  mxfp8_bf16,
  mxfp8_fp8,
  fp8_block64,
  fp8_block32
};

// The scales that a packed matrix holds: one for each group of a row's columns.
struct GroupScales {
  int bytes = 0;             // of one
  int columns = 0;           // in a group; 0 if the checkpoint says, and may choose its layout too
  bool zero_points = false;  // a group may have one
  bool relative = false;     // to an FP32 scale of the row
  bool global = false;       // the checkpoint also has one for each matrix
};

inline constexpr GroupScales kMxScales{.bytes = 1, .columns = 32, .relative = true};
inline constexpr GroupScales kNvScales{.bytes = 1, .columns = 16, .relative = true, .global = true};
inline constexpr GroupScales kWideScales{.bytes = 2};
inline constexpr GroupScales kWideScalesAndZeros{.bytes = 2, .zero_points = true};

// All that the host knows about a format. Its device code is a struct in device/moe/formats.
struct ExpertTraits {
  const char* name;
  Element weights;
  Element rows;  // as the tuned kernel for sorted rows multiplies them; the others keep them `wide`
  Element wide;  // of x, the biases and the result
  int bits;      // of a weight
  int step;      // the weights of a row that are multiplied at a time
  GroupScales groups{};
  // If the caller keeps the scales apart, as `Scaling` describes: the side of their blocks.
  int block = 0;

  constexpr bool scale_arrays() const { return block != 0; }
  constexpr bool packed() const { return groups.bytes != 0; }
  // Packing makes it E4M3 with a scale for each row, which the kernels for FP8 run.
  constexpr bool becomes_fp8() const { return packed() && bits == 8 && rows == Element::fp8; }
  constexpr bool takes_group_size() const { return packed() && groups.columns == 0; }
};

// In the order of ExpertFormat. The first row that fits gives an argument's default.
inline constexpr ExpertTraits kExpertFormats[] = {
    {"bf16", Element::bf16, Element::bf16, Element::bf16, 16, 64},
    {"fp16", Element::fp16, Element::fp16, Element::fp16, 16, 64},
    {"fp8", Element::fp8, Element::fp8, Element::bf16, 8, 128, {}, kScaleBlock},
    {"mxfp4_bf16", Element::mxfp4, Element::bf16, Element::bf16, 4, 128, kMxScales},
    {"mxfp4_fp8", Element::mxfp4, Element::fp8, Element::bf16, 4, 128, kMxScales},
    {"int4_bf16", Element::grouped_int4, Element::bf16, Element::bf16, 4, 128, kWideScales},
    {"int4_zeros_bf16", Element::grouped_int4, Element::bf16, Element::bf16, 4, 128,
     kWideScalesAndZeros},
    {"int4_fp16", Element::grouped_int4, Element::fp16, Element::fp16, 4, 128, kWideScalesAndZeros},
    {"int4_fp8", Element::grouped_int4, Element::fp8, Element::bf16, 4, 128, kWideScales},
    {"nvfp4_bf16", Element::nvfp4, Element::bf16, Element::bf16, 4, 128, kNvScales},
    {"nvfp4_fp16", Element::nvfp4, Element::fp16, Element::fp16, 4, 128, kNvScales},
    {"nvfp4_fp8", Element::nvfp4, Element::fp8, Element::bf16, 4, 128, kNvScales},
    {"mxfp8_bf16", Element::mxfp8, Element::bf16, Element::bf16, 8, 64, kMxScales},
    {"mxfp8_fp8", Element::mxfp8, Element::fp8, Element::bf16, 8, 128, kMxScales},
    {"fp8_block64", Element::fp8, Element::fp8, Element::bf16, 8, 128, {}, 64},
    {"fp8_block32", Element::fp8, Element::fp8, Element::bf16, 8, 128, {}, 32},
};

constexpr const ExpertTraits& traits_of(ExpertFormat format) {
  return kExpertFormats[static_cast<int>(format)];
}

inline constexpr int kSlabRows = 32;
inline constexpr int kTileSlabs = 8;  // that a block of the sorted kernels takes at a time

// The distances, in rows of the matrix, between neighbouring slabs, quads, tiles and halves.
struct SlabOrder {
  int32_t slab;
  int32_t quad;
  int32_t tile;
  int32_t half;
};

inline constexpr SlabOrder kUngatedOrder{.slab = 32, .quad = 4, .tile = 2, .half = 1};

// A packed matrix is a block for each slab and step. A block starts with its scales and any zero
// points. Then come four runs of 32 columns, each with 16 bytes for each lane: a word for each of
// its rows. If the scales are relative, each row's own follows the blocks, in the lanes' order.
// Weights of 8 bits have two runs, each twice as large.
//
// Programs may save packed matrices, so a format's layout never changes. Another is a new format.
//
// Runs past the last column take no memory. The kernels read whatever follows in their place,
// which is harmless: any bits are a finite weight, and the tokens are zeros there.
inline constexpr int kRunColumns = 32;
inline constexpr int kRunsPerStep = 4;
inline constexpr int kRunBytes = kSlabRows * kRunColumns / 2;
inline constexpr int kBlockValueBytes = kRunsPerStep * kRunBytes;

// Places in a block count from its first run, so those of the scales are negative.
struct Packing {
  int32_t block_bytes;
  int32_t slab_bytes;
  int32_t group_shift;  // a run's scales are those of group `run >> group_shift`
  int32_t scales_at;
  int32_t zero_points_at;  // 0 if there are none
};

enum class Scaling : int32_t { blocks, rows, tensor, gates_and_ups };

// One of a layer's two matrices, for every expert.
struct ExpertMatrix {
  const char* values;
  int64_t expert_bytes;
  const void* scales;     // FP8
  int64_t expert_scales;  // if they are for rows: from one expert's to the next's
  const uint16_t* bias;
  int32_t n;
  int32_t k;
  int32_t slabs;
  int32_t steps;
  int32_t gated;  // a slab gives 16 results for each token, and not 32
  SlabOrder order;
  Packing packing;
  Scaling scaling;
  int32_t byte_scales;  // they are UE8M0
};

// `bound * tanh(x / bound)`. A bound of 0 stands for none.
struct SoftCap {
  float bound;
  float inverse;
};

// All but squared ReLU and SiTU are gate * sigmoid(2y), where y is an odd polynomial of the gate.
struct Activation {
  float linear;
  float cubic;
  float quintic;
  float limit;
  float up_offset;
  int32_t squared_relu;
  int32_t is_swiglu;  // with no limit, which has shorter code
  SoftCap gate_cap;   // only SiTU has these
  SoftCap up_cap;
};

// The kernels keep a word for each expert in shared memory.
inline constexpr int64_t kMaxFusedExperts = 4096;

struct Choices {
  const void* ids;  // [tokens, top_k]
  const int32_t* expert_map;
  Element ids_type;
  int32_t tokens;
  int32_t top_k;
  int32_t experts;
  int32_t id_limit;  // the length of the map, or `experts`
};

// ---- Any number of tokens, sorted by expert ----

struct ExpertRows {
  int32_t first;
  int32_t count;
  // Tiles of tokens, counted through all experts so far: of the light ones, and of the heavy.
  int32_t tiles_end[2];
  int32_t finished;  // tiles of gate_up whose results are in memory
};

struct SortedChoices {
  ExpertRows* experts;
  int32_t* claimed;  // jobs that blocks have taken
  // Each sorted row's token. It is kept where the row's result will go, and so needs no memory.
  char* tokens;
  int64_t tokens_pitch;
  int32_t expert_count;
  int32_t tile_tokens;
  int32_t light_rows;  // an expert with more is heavy
  int32_t heavy_first;
};

struct Prepare {
  Choices choices;
  SortedChoices sorted;
  int32_t* positions;
  int32_t sort_blocks;    // any others quantise x
  int32_t token_threads;  // whole warps, and a divisor of the block
  int32_t columns;
  const uint16_t* x;
  int64_t x_stride;
  char* quantized;
  uint16_t* scales;
  Fp8Tokens given;  // if x is FP8 already, with one scale for each token
};

// The activations' scales are copied 16 at a time, from multiples of 8. Each expert's therefore
// start this much further on than its rows do, less any remainder.
inline constexpr int kScaleGap = 24;

// A GEMM of each expert's rows. Pitches are in bytes.
struct ExpertGemm {
  ExpertMatrix matrix;
  const char* in;
  int64_t in_pitch;
  char* out;
  int64_t out_pitch;
};

struct PortableExperts {
  ExpertGemm gemm;
  SortedChoices sorted;
  Activation activation;
  int32_t is_down;
};

// The rows in a box of the activations.
inline constexpr int kActivationBoxRows = 32;

struct HopperExperts {
  TensorMap activations;
  TensorMap outputs[2];   // of each GEMM, for results that pass through shared memory
  TensorMap tiles[2][2];  // of each GEMM, and of each tile of its slabs; if packed, only the first
  ExpertGemm gemms[2];    // gate_up, then down
  const uint16_t* x_scales;  // of FP8 rows
  uint16_t* activation_scales;
  int64_t scales_per_step;
  SortedChoices sorted;
  Activation activation;
};

// ---- Packing ----

enum class Checkpoint : int32_t { row_major, gptq, gptq_v2, awq };

struct PackExperts {
  ExpertMatrix matrix;  // the result
  Checkpoint checkpoint;
  int32_t experts;
  int32_t group_size;
  const uint32_t* values;
  const void* scales;
  const uint32_t* zero_points;
  const float* global_scales;  // of each expert's gates and ups, or of its one matrix
  int32_t divides;             // by the global scales
};

}  // namespace cubinet::kernels
