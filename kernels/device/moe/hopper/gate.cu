// A router's GEMM and its top-k in one launch. A cluster takes 8 tokens. Its warps divide the
// experts and K, and send each token's partial sums to the block that chooses for that token.
#include "../../sm90/barrier.cuh"
#include "../mma.cuh"
#include "../steps/choose.cuh"

namespace cubinet::kernels::experts {

inline constexpr int kGateWarps = 8;
inline constexpr int kGateThreads = 32 * kGateWarps;
inline constexpr int kTileExperts = 16;
inline constexpr int kWarpTiles = 2;
// The cluster's warps divide the experts into shares, and K into parts.
inline constexpr int kShares = kGateExperts / kTileExperts / kWarpTiles;
inline constexpr int kParts = kGateTokens * kGateWarps / kShares;

// One token's logits.
struct PartialLogits {
  float4 sums[kParts][kGateExperts / 4];
  hopper::Barrier delivered;
};

// The tokens are the instruction's rows, and each half of a tile is its columns. The halves take
// turns in pairs, so that a lane gets four neighbouring experts for one token.
__device__ void multiply(const Gate& gate, unsigned first, unsigned part,
                         Fragment (&sums)[kWarpTiles][2]) {
  const unsigned quad = threadIdx.x / 4 % 8;
  const unsigned token = min(blockIdx.x / kGateTokens * kGateTokens + quad, gate.route.tokens - 1U);
#pragma unroll 1
  for (unsigned column = part * kGateStep + threadIdx.x % 4 * 8; column < gate.hidden;
       column += kParts * kGateStep) {
    Packed<4> weights[kWarpTiles][2][4];
    Packed<4> x[4];
#pragma unroll
    for (int row = 0; row < 2 * kWarpTiles; ++row) {
      const unsigned expert =
          first + row / 2 * kTileExperts + row % 2 * 2 + quad / 2 * 4 + quad % 2;
      const uint16_t* start =
          gate.gate + (min(expert, gate.route.experts - 1U) * gate.hidden + column);
#pragma unroll
      for (int i = 0; i < 4; ++i) weights[row / 2][row % 2][i] = load_past_l1<4>(start + 32 * i);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) x[i] = load<4>(gate.x + (token * gate.x_stride + column) + 32 * i);
    __syncwarp();  // or the compiler puts some loads after the first products
#pragma unroll
    for (int word = 0; word < 16; word += 2) {
      // Nothing reads the lower 8 rows. Words that are at hand cost fewer moves there than zeros.
      const uint32_t* a = x[word / 4].word + word % 4;
      const uint32_t* any = x[word / 4].word + (word + 2) % 4;
#pragma unroll
      for (int row = 0; row < 2 * kWarpTiles; ++row) {
        const uint32_t* b = weights[row / 2][row % 2][word / 4].word + word % 4;
        mma<Element::bf16>(sums[row / 2][row % 2], {a[0], any[0], a[1], any[1]}, b[0], b[1]);
      }
    }
  }
}

__device__ inline void send(const Fragment (&sums)[2], float4& place, hopper::Barrier& barrier,
                            int rank) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(hopper::in_block(shared_address(&place), rank)),
      "r"(hopper::in_block(barrier.address(), rank)), "f"(sums[0][0]), "f"(sums[0][1]),
      "f"(sums[1][0]), "f"(sums[1][1])
      : "memory");
}

// The parts are always added in the same order, so the bits repeat.
__device__ inline void read_keys(const Route& route, const PartialLogits& logits,
                                 uint32_t (&keys)[4]) {
  float sums[4] = {};
#pragma unroll
  for (const auto& part : logits.sums) {
    const float4 own = part[lane()];
    sums[0] += own.x, sums[1] += own.y, sums[2] += own.z, sums[3] += own.w;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i)
    keys[i] = unique_key(route, pack<Element::bf16>(sums[i], 0), 4 * lane() + i);
}

__global__ void __launch_bounds__(kGateThreads, 2) moe_gate(const __grid_constant__ Gate gate) {
  __shared__ PartialLogits logits;
  if (threadIdx.x == 0) {
    logits.delivered.init(1);
    logits.delivered.arrive_expecting(sizeof(logits.sums));
    hopper::Barrier::publish_inits();
  }
  __syncwarp();
  hopper::cluster_arrive_relaxed();
  await_and_launch_dependents();

  const unsigned rank = blockIdx.x % kGateTokens;
  const unsigned warp = rank * kGateWarps + threadIdx.x / 32;  // in the cluster
  const unsigned first = warp % kShares * kWarpTiles * kTileExperts;
  const unsigned part = warp / kShares;
  const bool chooses = threadIdx.x < 32 && blockIdx.x < gate.route.tokens;
  const uint8_t padding = chooses ? padding_of(gate.route, blockIdx.x) : 0;
  Fragment sums[kWarpTiles][2] = {};
  multiply(gate, first, part, sums);

  hopper::cluster_wait();  // every block's barrier is ready
  const unsigned to = threadIdx.x / 4 % 8;
  if (blockIdx.x - rank + to < gate.route.tokens) {
#pragma unroll
    for (int tile = 0; tile < kWarpTiles; ++tile) {
      float4& place = logits.sums[part][(first + tile * kTileExperts) / 4 + threadIdx.x % 4];
      send(sums[tile], place, logits.delivered, to);
    }
  }
  if (!chooses) return;
  logits.delivered.wait_for_cluster(0);
  uint32_t keys[4];
  read_keys(gate.route, logits, keys);
  choose_by_keys(gate.route, blockIdx.x, padding != 0, keys);
}

}  // namespace cubinet::kernels::experts

// For the manifest's expressions.
using namespace cubinet::kernels::experts;
