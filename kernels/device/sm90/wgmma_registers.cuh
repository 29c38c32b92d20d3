// The warpgroup matrix instructions that take their tall operand from registers.
#pragma once

#include "wgmma.cuh"

namespace cubinet::kernels::hopper {

template <Element Type, int Count>
struct WgmmaFromRegisters;

// clang-format off
#define CUBINET_ISSUE_HELD(count, columns, types, operands, keep_at, rest)                   \
  asm volatile("{ .reg .pred keep; setp.ne.u32 keep, %" #keep_at ", 0;\n"                    \
               "wgmma.mma_async.sync.aligned.m64n" #columns types                            \
               " {%0, %1, %2, %3" CUBINET_SUMS_##count(CUBINET_NAMES) "}, "                  \
               operands ", keep, 1, 1" rest "; }"                                            \
               : "+f"(sums[0][0]), "+f"(sums[0][1]), "+f"(sums[0][2]), "+f"(sums[0][3])      \
                 CUBINET_SUMS_##count(CUBINET_OPERANDS)                                      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()),            \
                 "r"(uint32_t{keep}))

#define CUBINET_WGMMA_HELD(count, columns, operands, keep_at)                                \
  template <Element Type>                                                                    \
  struct WgmmaFromRegisters<Type, count> {                                                   \
    __device__ static void issue(Fragment (&sums)[count], const uint32_t (&a)[4], Operand b, \
                                 bool keep) {                                                \
      if constexpr (Type == Element::fp8) {                                                  \
        CUBINET_ISSUE_HELD(count, columns, "k32.f32.e4m3.e4m3", operands, keep_at, "");      \
      } else if constexpr (Type == Element::fp16) {                                          \
        CUBINET_ISSUE_HELD(count, columns, "k16.f32.f16.f16", operands, keep_at, ", 0");     \
      } else {                                                                               \
        CUBINET_ISSUE_HELD(count, columns, "k16.f32.bf16.bf16", operands, keep_at, ", 0");   \
      }                                                                                      \
    }                                                                                        \
  };

CUBINET_WGMMA_HELD(1, 8, "{%4, %5, %6, %7}, %8", 9)
CUBINET_WGMMA_HELD(2, 16, "{%8, %9, %10, %11}, %12", 13)
CUBINET_WGMMA_HELD(4, 32, "{%16, %17, %18, %19}, %20", 21)
CUBINET_WGMMA_HELD(6, 48, "{%24, %25, %26, %27}, %28", 29)
CUBINET_WGMMA_HELD(8, 64, "{%32, %33, %34, %35}, %36", 37)
CUBINET_WGMMA_HELD(10, 80, "{%40, %41, %42, %43}, %44", 45)
CUBINET_WGMMA_HELD(12, 96, "{%48, %49, %50, %51}, %52", 53)
CUBINET_WGMMA_HELD(14, 112, "{%56, %57, %58, %59}, %60", 61)
CUBINET_WGMMA_HELD(16, 128, "{%64, %65, %66, %67}, %68", 69)
CUBINET_WGMMA_HELD(18, 144, "{%72, %73, %74, %75}, %76", 77)
CUBINET_WGMMA_HELD(20, 160, "{%80, %81, %82, %83}, %84", 85)
// clang-format on

}  // namespace cubinet::kernels::hopper
