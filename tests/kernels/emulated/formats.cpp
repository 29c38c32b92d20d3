// Runs each format's own device code on the CPU, with the arguments that the library launched.
#include "warp.hpp"
// The emulation must come first.
#include <string_view>
#include <utility>

#include "abi/few_tokens.hpp"
#include "device/moe/row_terms.cuh"
#include "device/moe/stream.cuh"

namespace {

using namespace cubinet::kernels;
using namespace cubinet::kernels::experts;

template <typename Visit>
void with_format(std::string_view name, const Visit& visit) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) {
    ((name == kExpertFormats[Index].name ? visit.template operator()<ExpertFormat{Index}>()
                                         : void()),
     ...);
  }
  (std::make_integer_sequence<int, std::size(kExpertFormats)>());
}

template <typename Visit>
void for_each_slab(const ExpertMatrix& matrix, int experts, const Visit& visit) {
  for (int job = 0; job < experts * matrix.slabs; ++job)
    emulated::run_warp([&] { visit(job / matrix.slabs, job % matrix.slabs); });
}

// As the kernel for a few tokens and the portable ones multiply.
template <ExpertFormat Format>
void stream(const ExpertMatrix& matrix, int expert, int slab, const uint16_t* x, float* out) {
  Fragment sums[2][1] = {};
  for (int step = 0; step < matrix.steps; ++step) {
    const int start = step * Kind<Format>::step;
    SlabStep<Format> weights;
    TokenStep<Format> tokens[1];
    weights.load(matrix, expert, slab, step);
    tokens[0].load(x + quad() * matrix.k + start, matrix.k - start);
    weights.multiply(tokens, sums);
  }
  RowTerms<Format> terms;
  terms.load(matrix, expert, slab);
  for (int tile = 0; tile < 2; ++tile) {
    terms.apply(sums[tile][0], tile);
    for (int i = 0; i < 4; ++i) {
      const int64_t row = row_among_all(matrix, expert, slab, 2 * tile + i / 2);
      out[8 * row + 2 * in_quad() + i % 2] = sums[tile][0][i];
    }
  }
}

// What each of the lane's E4M3 operands of wgmma adds to its result, for a token of 1.
template <ExpertFormat Format>
void convert(const ExpertMatrix& matrix, int expert, int slab, int row, float* out) {
  using Kind = Kind<Format>;
  const auto reader = [&](int step) {
    return [block = block_of(matrix, expert, slab, step)](auto kind, int offset) {
      return *reinterpret_cast<const decltype(kind)*>(block + offset);
    };
  };
  RowTerms<Format> terms;
  terms.load(matrix, expert, slab);
  double factor = terms.scales[row];
  for (int step = matrix.steps - 1; step >= 0; --step) {
    const auto read = reader(step);
    if constexpr (Kind::scales_steps) {
      const bool last = step + 1 == matrix.steps;
      const auto next = Kind::read_units(reader(last ? step : step + 1));
      factor *= Kind::unit_ratio(Kind::read_units(read), next, row, last);
    }
    for (int i = 0; i < 8 * Kind::runs; ++i) {
      const Packed<2> bytes = Kind::to_fp8(read(Packed<4>{}, words_at(i / 8)).word[row],
                                           Kind::read_step_scales(row / 2, read).word[i / 8], row);
      const uint32_t byte = bytes.word[i % 8 / 4] >> i % 4 * 8 & 255;
      const int column = step * Kind::step + i / 4 * 16 + 4 * in_quad() + i % 4;
      out[column] = byte % 128 == kE4m3Nan ? NAN : static_cast<float>(from_e4m3(byte) * factor);
    }
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void pack_on_cpu(const char* format, const PackExperts* pack) {
  with_format(format, [&]<ExpertFormat Format>() {
    if constexpr (traits_of(Format).packed()) {
      for_each_slab(pack->matrix, pack->experts, [&](int expert, int slab) {
        for (int row = 0; row < 4; ++row)
          Kind<Format>::pack_row(RowPacker(*pack, expert, slab, row));
      });
    }
  });
}

// `x` is [8, k], and `out` [experts, n, 8].
void stream_on_cpu(const char* format, const FewTokens* few, bool is_down, int experts,
                   const uint16_t* x, float* out) {
  const ExpertMatrix& matrix = is_down ? few->down : few->gate_up;
  with_format(format, [&]<ExpertFormat Format>() {
    if constexpr (!traits_of(Format).becomes_fp8()) {
      for_each_slab(matrix, experts,
                    [&](int expert, int slab) { stream<Format>(matrix, expert, slab, x, out); });
    }
  });
}

// `out` is [experts, n, k], with k rounded up to whole steps.
void convert_on_cpu(const char* format, const PackExperts* pack, float* out) {
  const ExpertMatrix& matrix = pack->matrix;
  with_format(format, [&]<ExpertFormat Format>() {
    if constexpr (Kind<Format>::bits == 4 && Kind<Format>::fp8_rows) {
      for_each_slab(matrix, pack->experts, [&](int expert, int slab) {
        for (int row = 0; row < 4; ++row) {
          const int64_t number = row_among_all(matrix, expert, slab, row);
          convert<Format>(matrix, expert, slab, row,
                          out + number * matrix.steps * Kind<Format>::step);
        }
      });
    }
  });
}
}
#pragma GCC visibility pop
