// The warps and the shared memory of a block of the kernel for a few tokens.
#pragma once

#include "../../../../abi/few_tokens.hpp"
#include "../../../sm90/barrier.cuh"
#include "../../stream.cuh"

namespace cubinet::kernels::experts::few {

// Workers multiply. One more warpgroup serves them, and gives them most of its registers.
template <ExpertFormat Format>
struct Warps {
  static constexpr int workers = Kind<Format>::scale_arrays ? 16 : 24;  // as registers allow
  static constexpr int threads = 32 * (workers + 4);
  static constexpr int service_registers = 24;
  static constexpr int worker_registers = Kind<Format>::scale_arrays ? 112 : 80;

  // Workers that asked for more than the block has would wait for ever.
  static constexpr int kLaunchedRegisters = 65536 / threads / 8 * 8;
  static_assert(workers * worker_registers + 4 * service_registers <=
                (workers + 4) * kLaunchedRegisters);
};

// The row of the activations for a token that did not choose an expert. No choice has this number.
inline constexpr int kNoChoice = kFewChoices;

// The experts that some token chose. An expert's place in the list is its rank.
struct Chosen {
  alignas(16) int rows[kFewChoices][kFewTokens];  // of the activations, by rank and token
  int experts[kFewChoices];
  int count;
  float weights[kNoChoice + 1];  // by row
};

// Where a worker starts in the second GEMM, and how many steps it takes.
struct alignas(16) DownShare {
  int slab;
  int rank;
  int step;
  int steps;
};

template <ExpertFormat Format>
struct alignas(128) Shared {
  static constexpr int kWorkers = Warps<Format>::workers;

  // `listed` completes before the sums are first written, and `gathered` before those of down are.
  union {
    int first_choice[kMaxFusedExperts];  // of each expert
    union {
      float4 gate_up[2][32];  // for each of a lane's two tokens, its four rows
      // A token has the first row of each quad, then the second, and so on.
      float down[kFewTokens][kSlabRows];
    } sums[kWorkers];
  };
  Chosen chosen;
  alignas(16) uint32_t first_choices[kFewChoices / 32];  // a bit for each choice
  int places[kFewChoices];                               // of each choice in chosen.rows, or -1
  DownShare shares[kWorkers];

  // Each of these completes once.
  hopper::Barrier listed;    // `chosen`, but for its weights
  hopper::Barrier copied;    // x
  hopper::Barrier planned;   // `shares` and the weights
  hopper::Barrier blanked;   // by every block
  hopper::Barrier gathered;  // the workers' sums of gate_up have been read
  hopper::Barrier summed;    // those of down have been written

  __device__ void init_barriers() {
    listed.init(kFewChoices);
    copied.init(1);
    planned.init(2 * 32);
    blanked.init(1);
    gathered.init(32 * kWorkers);
    summed.init(32 * kWorkers);
    hopper::Barrier::publish_inits();
  }

  // The tokens follow, at a pitch that the launcher chooses.
  __device__ uint32_t x() const { return shared_address(this + 1); }
};

// The sums of down have a Barrier instead, since racecheck reports hazards across a meeting there.
enum class Meeting { listing = 1, gate_up };

// A warp that needs nothing from the others passes: it arrives, but does not wait.
template <Meeting Id, int Threads>
__device__ void meet() {
  asm volatile("bar.sync %0, %1;" ::"n"(int(Id)), "n"(Threads) : "memory");
}
template <Meeting Id, int Threads>
__device__ void pass() {
  asm volatile("bar.arrive %0, %1;" ::"n"(int(Id)), "n"(Threads) : "memory");
}

// Makes the compiler work values out here, and neither later nor again.
template <typename... Values>
__device__ void pin(Values&... values) {
  const auto one = [](auto& value) {
    if constexpr (sizeof value == 8) {
      asm volatile("" : "+l"(value));
    } else {
      asm volatile("" : "+r"(value));
    }
  };
  (one(values), ...);
}

__device__ inline int operator/(int value, Divisor divisor) { return divisor.into(value); }

}  // namespace cubinet::kernels::experts::few
