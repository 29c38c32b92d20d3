// How a GEMM's operands are stored. Launchers and kernels both read these values, so that neither
// decides anything by an element type's name.
#pragma once

#include <initializer_list>

#include "gemm.hpp"

namespace cubinet::kernels {

// The format of one operand, a matrix whose columns run along K.
struct Format {
  Element element{};
  int bits = 0;  // that an element takes in a row; fewer than 8 means that they are packed
  // The type of the scales, if there are any, and the block of elements that share one.
  Element scale{};
  int block_rows = 0;
  int block_columns = 0;

  constexpr bool scaled() const { return scale != Element{}; }
  constexpr int64_t bytes(int64_t elements) const { return elements * bits / 8; }
  constexpr int elements(int bytes) const { return bytes * 8 / bits; }
  constexpr bool operator==(const Format&) const = default;
};

inline constexpr Format kBf16{Element::bf16, 16};
inline constexpr Format kFp16{Element::fp16, 16};
inline constexpr Format kFp32{Element::fp32, 32};
inline constexpr Format kFp8Rows{Element::fp8, 8, Element::fp32, 1, kScaleBlock};
inline constexpr Format kFp8Blocks{Element::fp8, 8, Element::fp32, kScaleBlock, kScaleBlock};

class EpilogueSet {
 public:
  constexpr EpilogueSet(std::initializer_list<Epilogue> members) {
    for (const Epilogue member : members) bits_ |= 1U << static_cast<int>(member);
  }
  constexpr bool has(Epilogue member) const { return (bits_ >> static_cast<int>(member) & 1) != 0; }

 private:
  unsigned bits_ = 0;
};

// The formats of a whole GEMM.
struct GemmFormat {
  Element type;  // stands for this row in the C API, the manifest and a kernel's template arguments
  Format a;
  Format b;
  Format d;                       // and the bias
  EpilogueSet grouped_epilogues;  // dense kernels have none

  constexpr bool scaled() const { return a.scaled() || b.scaled(); }
};

inline constexpr GemmFormat kGemmFormats[] = {
    {Element::bf16, kBf16, kBf16, kBf16, {Epilogue::swiglu}},
    {Element::fp16, kFp16, kFp16, kFp16, {Epilogue::swiglu}},
    {Element::fp8, kFp8Rows, kFp8Blocks, kBf16, {Epilogue::dglu}},
};

// `type` must be that of a row.
constexpr const GemmFormat& format_of(Element type) {
  const GemmFormat* format = kGemmFormats;
  while (format->type != type) ++format;
  return *format;
}

// What a kernel's code depends on, as constants that device code can use.
template <Element Type, bool Grouped>
struct GemmTraits {
  static constexpr Element type = Type;
  static constexpr bool grouped = Grouped;
  static constexpr Element input = format_of(Type).a.element;
  static constexpr Element result = format_of(Type).d.element;
  static constexpr int step_elements = format_of(Type).a.elements(kStepBytes);
  static constexpr bool scaled = format_of(Type).scaled();
  static constexpr bool can_gate =
      Grouped && format_of(Type).grouped_epilogues.has(Epilogue::swiglu);
  static constexpr bool can_backward =
      Grouped && format_of(Type).grouped_epilogues.has(Epilogue::dglu);

  // A mainloop asserts those of these that it implements, so that a new format fails to compile
  // until it has one of its own.
  static constexpr bool unscaled_16_bit =
      format_of(Type).a == format_of(Type).d && format_of(Type).b == format_of(Type).d;
  static constexpr bool block_scaled_fp8 =
      format_of(Type).a == kFp8Rows && format_of(Type).b == kFp8Blocks;
};

}  // namespace cubinet::kernels
