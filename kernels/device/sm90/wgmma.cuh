// Warpgroup matrix instructions: 64 rows by any width, over 32 bytes of K.
#pragma once

#include "../../abi/gemm.hpp"
#include "../common/fragment.cuh"

namespace cubinet::kernels::hopper {

// Where a swizzled operand starts in shared memory. Only the low word of its descriptor varies.
class Operand {
 public:
  __device__ explicit Operand(uint32_t address) : low_((address & 0x3ffff) / 16) {}

  __device__ Operand operator+(int bytes) const {
    Operand moved = *this;
    moved.low_ += bytes / 16;
    return moved;
  }

  __device__ uint64_t descriptor() const {
    constexpr uint32_t kSwizzle128 = 1 << 30;
    constexpr uint32_t kEightRows = 8 * kStepBytes / 16;
    uint64_t whole;
    asm("mov.b64 %0, {%1, %2};" : "=l"(whole) : "r"(low_), "n"(kSwizzle128 | kEightRows));
    return whole;
  }

 private:
  uint32_t low_;
};

__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int Pending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving uses of the accumulators across a wait.
template <int Count>
__device__ void pin(Fragment (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < 4 * Count; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

// issue() computes sums = a * b, plus sums if `keep`, for tiles of `Count` fragments.
template <Element Type, int Count>
struct Wgmma;

// An asm statement cannot take a pack of operands, so the preprocessor lists them.
// clang-format off
#define CUBINET_SUMS_1(X)
#define CUBINET_SUMS_2(X) CUBINET_SUMS_1(X) X(1, 4, 5, 6, 7)
#define CUBINET_SUMS_3(X) CUBINET_SUMS_2(X) X(2, 8, 9, 10, 11)
#define CUBINET_SUMS_4(X) CUBINET_SUMS_3(X) X(3, 12, 13, 14, 15)
#define CUBINET_SUMS_5(X) CUBINET_SUMS_4(X) X(4, 16, 17, 18, 19)
#define CUBINET_SUMS_6(X) CUBINET_SUMS_5(X) X(5, 20, 21, 22, 23)
#define CUBINET_SUMS_7(X) CUBINET_SUMS_6(X) X(6, 24, 25, 26, 27)
#define CUBINET_SUMS_8(X) CUBINET_SUMS_7(X) X(7, 28, 29, 30, 31)
#define CUBINET_SUMS_9(X) CUBINET_SUMS_8(X) X(8, 32, 33, 34, 35)
#define CUBINET_SUMS_10(X) CUBINET_SUMS_9(X) X(9, 36, 37, 38, 39)
#define CUBINET_SUMS_11(X) CUBINET_SUMS_10(X) X(10, 40, 41, 42, 43)
#define CUBINET_SUMS_12(X) CUBINET_SUMS_11(X) X(11, 44, 45, 46, 47)
#define CUBINET_SUMS_13(X) CUBINET_SUMS_12(X) X(12, 48, 49, 50, 51)
#define CUBINET_SUMS_14(X) CUBINET_SUMS_13(X) X(13, 52, 53, 54, 55)
#define CUBINET_SUMS_15(X) CUBINET_SUMS_14(X) X(14, 56, 57, 58, 59)
#define CUBINET_SUMS_16(X) CUBINET_SUMS_15(X) X(15, 60, 61, 62, 63)
#define CUBINET_SUMS_17(X) CUBINET_SUMS_16(X) X(16, 64, 65, 66, 67)
#define CUBINET_SUMS_18(X) CUBINET_SUMS_17(X) X(17, 68, 69, 70, 71)
#define CUBINET_SUMS_19(X) CUBINET_SUMS_18(X) X(18, 72, 73, 74, 75)
#define CUBINET_SUMS_20(X) CUBINET_SUMS_19(X) X(19, 76, 77, 78, 79)
#define CUBINET_SUMS_21(X) CUBINET_SUMS_20(X) X(20, 80, 81, 82, 83)
#define CUBINET_SUMS_22(X) CUBINET_SUMS_21(X) X(21, 84, 85, 86, 87)
#define CUBINET_SUMS_23(X) CUBINET_SUMS_22(X) X(22, 88, 89, 90, 91)
#define CUBINET_SUMS_24(X) CUBINET_SUMS_23(X) X(23, 92, 93, 94, 95)
#define CUBINET_SUMS_25(X) CUBINET_SUMS_24(X) X(24, 96, 97, 98, 99)
#define CUBINET_SUMS_26(X) CUBINET_SUMS_25(X) X(25, 100, 101, 102, 103)
#define CUBINET_SUMS_27(X) CUBINET_SUMS_26(X) X(26, 104, 105, 106, 107)
#define CUBINET_SUMS_28(X) CUBINET_SUMS_27(X) X(27, 108, 109, 110, 111)
#define CUBINET_SUMS_29(X) CUBINET_SUMS_28(X) X(28, 112, 113, 114, 115)
#define CUBINET_SUMS_30(X) CUBINET_SUMS_29(X) X(29, 116, 117, 118, 119)
#define CUBINET_SUMS_31(X) CUBINET_SUMS_30(X) X(30, 120, 121, 122, 123)
#define CUBINET_SUMS_32(X) CUBINET_SUMS_31(X) X(31, 124, 125, 126, 127)
#define CUBINET_NAMES(i, w, x, y, z) ", %" #w ", %" #x ", %" #y ", %" #z
#define CUBINET_OPERANDS(i, w, x, y, z) \
  , "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])

#define CUBINET_ISSUE(count, columns, types, a_at, b_at, keep_at, rest)                      \
  asm volatile("{ .reg .pred keep; setp.ne.u32 keep, %" #keep_at ", 0;\n"                    \
               "wgmma.mma_async.sync.aligned.m64n" #columns types                            \
               " {%0, %1, %2, %3" CUBINET_SUMS_##count(CUBINET_NAMES) "},"                   \
               " %" #a_at ", %" #b_at ", keep, 1, 1" rest "; }"                              \
               : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[0][2]), "+f"(sums[0][3])      \
                 CUBINET_SUMS_##count(CUBINET_OPERANDS)                                      \
               : "l"(a.descriptor()), "l"(b.descriptor()), "r"(uint32_t{keep}))

// The last three are the operand numbers that follow those of the sums.
#define CUBINET_WGMMA(count, columns, a_at, b_at, keep_at)                                   \
  template <Element Type>                                                                    \
  struct Wgmma<Type, count> {                                                                \
    __device__ static void issue(Fragment (&sums)[count], Operand a, Operand b, bool keep) { \
      if constexpr (Type == Element::fp8) {                                                  \
        CUBINET_ISSUE(count, columns, "k32.f32.e4m3.e4m3", a_at, b_at, keep_at, "");         \
      } else if constexpr (Type == Element::fp16) {                                          \
        CUBINET_ISSUE(count, columns, "k16.f32.f16.f16", a_at, b_at, keep_at, ", 0, 0");     \
      } else {                                                                               \
        CUBINET_ISSUE(count, columns, "k16.f32.bf16.bf16", a_at, b_at, keep_at, ", 0, 0");   \
      }                                                                                      \
    }                                                                                        \
  };

CUBINET_WGMMA(2, 16, 8, 9, 10)
CUBINET_WGMMA(4, 32, 16, 17, 18)
CUBINET_WGMMA(6, 48, 24, 25, 26)
CUBINET_WGMMA(7, 56, 28, 29, 30)
CUBINET_WGMMA(8, 64, 32, 33, 34)
CUBINET_WGMMA(9, 72, 36, 37, 38)
CUBINET_WGMMA(10, 80, 40, 41, 42)
CUBINET_WGMMA(11, 88, 44, 45, 46)
CUBINET_WGMMA(12, 96, 48, 49, 50)
CUBINET_WGMMA(13, 104, 52, 53, 54)
CUBINET_WGMMA(14, 112, 56, 57, 58)
CUBINET_WGMMA(15, 120, 60, 61, 62)
CUBINET_WGMMA(16, 128, 64, 65, 66)
CUBINET_WGMMA(17, 136, 68, 69, 70)
CUBINET_WGMMA(18, 144, 72, 73, 74)
CUBINET_WGMMA(19, 152, 76, 77, 78)
CUBINET_WGMMA(20, 160, 80, 81, 82)
CUBINET_WGMMA(21, 168, 84, 85, 86)
CUBINET_WGMMA(22, 176, 88, 89, 90)
CUBINET_WGMMA(23, 184, 92, 93, 94)
CUBINET_WGMMA(24, 192, 96, 97, 98)
CUBINET_WGMMA(25, 200, 100, 101, 102)
CUBINET_WGMMA(26, 208, 104, 105, 106)
CUBINET_WGMMA(27, 216, 108, 109, 110)
CUBINET_WGMMA(28, 224, 112, 113, 114)
CUBINET_WGMMA(29, 232, 116, 117, 118)
CUBINET_WGMMA(30, 240, 120, 121, 122)
CUBINET_WGMMA(31, 248, 124, 125, 126)
CUBINET_WGMMA(32, 256, 128, 129, 130)
// clang-format on

}  // namespace cubinet::kernels::hopper
