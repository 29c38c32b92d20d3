// The rows that the weights multiply. Each token has its own column of the tensor cores' operand,
// so nothing is sorted or quantised.
#pragma once

#include "blanking.cuh"

namespace cubinet::kernels::experts::few {

// ---- x, in shared memory ----

// What a row's pitch needs beyond whole steps, so that the quads read different banks.
template <ExpertFormat Format>
inline constexpr int kRowPadding = Kind<Format>::adjacent == 16 ? 16 : 8 * Kind<Format>::adjacent;

// Warp i fills the last step of token i with zeros.
template <ExpertFormat Format>
__device__ void pad_x(const FewTokens& few, Shared<Format>& shared, int warp) {
  const int column = few.gate_up.k + 8 * lane();
  if (warp >= few.choices.tokens || column >= few.gate_up.steps * Kind<Format>::step) return;
  *static_cast<int4*>(__cvta_shared_to_generic(shared.x() + warp * few.x_pitch + 2 * column)) = {};
}

// One lane calls this. It waits for the copies, since its block may have no work and end.
template <ExpertFormat Format>
__device__ void copy_x(const FewTokens& few, Shared<Format>& shared) {
  const int bytes = 2 * few.gate_up.k;
  shared.copied.arrive_expecting(few.choices.tokens * bytes);
#pragma unroll 1
  for (int token = 0; token < few.choices.tokens; ++token) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared.x() + token * few.x_pitch),
        "l"(few.x + token * few.x_stride), "r"(bytes), "r"(shared.copied.address())
        : "memory");
  }
  shared.copied.wait(0);
}

// A lane's place in x. Quads past the last token repeat it, and their results are dropped.
template <ExpertFormat Format>
class TokenReader {
 public:
  __device__ TokenReader(const FewTokens& few, const Shared<Format>& shared) {
    const int token = min(kMatrices ? lane() % 8 : quad(), few.choices.tokens - 1);
    row_ = shared.x() + token * few.x_pitch + (kMatrices ? lane() / 8 * 16 : 0);
    pin(row_);
  }

  __device__ void read(TokenStep<Format>& tokens, int step) const {
    const uint32_t start = row_ + 2 * Kind<Format>::step * step;
    if constexpr (kMatrices) {
#pragma unroll
      for (int i = 0; i < tokens.kWords; i += 4) {
        uint32_t* words = tokens.words + i;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(start + 16 * i)
                     : "memory");
      }
    } else {
      tokens.load(static_cast<const uint16_t*>(__cvta_shared_to_generic(start)),
                  Kind<Format>::step);
    }
  }

 private:
  static constexpr bool kMatrices = Kind<Format>::adjacent == 2;  // as ldmatrix deals them
  uint32_t row_;
};

// ---- The activations, in the workspace ----

// A row has at least 8 of a lane's columns side by side, for wide loads.
template <ExpertFormat Format>
inline constexpr int kStoredAdjacent = Kind<Format>::adjacent < 8 ? 8 : Kind<Format>::adjacent;

template <ExpertFormat Format>
__device__ void store_activations(uint16_t* row, unsigned column, uint32_t pair) {
  constexpr unsigned kAdjacent = Kind<Format>::adjacent;
  if constexpr (kAdjacent != kStoredAdjacent<Format>) {
    const unsigned group = column % kRunColumns / kAdjacent;
    column = column / kRunColumns * kRunColumns + group % 4 * 8 + group / 4 * kAdjacent +
             column % kAdjacent;
  }
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(row + column), "r"(pair) : "memory");
}

// Loads one step of each quad's row, as soon as other blocks have stored it. `left` is how many
// columns follow.
template <ExpertFormat Format>
__device__ void await_activations(TokenStep<Format>& tokens, const uint16_t* row, int left) {
  constexpr int kNanoseconds = 100;  // between polls, which would delay the last blocks' loads
  const auto from_l2 = [](Packed<4> words, const uint16_t* source) {
    asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.word[0]), "=r"(words.word[1]), "=r"(words.word[2]),
                   "=r"(words.word[3])
                 : "l"(source)
                 : "memory");
    return words;
  };
#pragma unroll 1
  for (int polls = 1;; ++polls) {
    tokens.template load<kStoredAdjacent<Format>>(row, left, from_l2);
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < tokens.kWords; i += 2)
      largest = __vimax3_u32(largest, tokens.words[i], tokens.words[i + 1]);
    if (!__any_sync(kWholeWarp, largest == kBlank)) return;
    if (polls == kMostPolls) hopper::fault();
    __nanosleep(kNanoseconds);
  }
}

}  // namespace cubinet::kernels::experts::few
