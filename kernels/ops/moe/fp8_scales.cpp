#include "ops/moe/fp8_scales.hpp"

#include <optional>
#include <vector>

#include "abi/experts.hpp"

namespace cubinet::ops {
namespace {

// The pack kernel has tables for this many exponents below a row's largest: the format's kTopScale.
// It divides the values of a group that lies lower still.
constexpr int kExponentsBelowTop = 11;
constexpr int kNanExponent = 255;
constexpr size_t kGroupBytes = kernels::kRunColumns / 2;

// The bits of all the group's magnitudes, each counted in halves.
unsigned halves_in(std::span<const uint8_t> values, size_t group) {
  constexpr unsigned kHalves[] = {0, 1, 2, 3, 4, 6, 8, 12};
  unsigned bits = 0;
  for (const uint8_t pair : values.subspan(group * kGroupBytes, kGroupBytes))
    bits |= kHalves[pair & 7] | kHalves[pair >> 4 & 7];
  return bits;
}

std::optional<size_t> first_rounded_group(std::span<const uint8_t> exponents,
                                          std::span<const uint8_t> values) {
  int top = 0;
  for (size_t group = 0; group < exponents.size(); ++group) {
    if (halves_in(values, group) != 0) top = std::max<int>(top, exponents[group]);
  }
  for (size_t group = 0; top != kNanExponent && group < exponents.size(); ++group) {
    const int shift = std::clamp(top - exponents[group] - kExponentsBelowTop, 0, 4);
    if (halves_in(values, group) % (1U << shift) != 0) return group;
  }
  return std::nullopt;
}

}  // namespace

void expect_exact_for_fp8(const Validator& checker, const Queue& queue,
                          const cubinet_pack_args& args) {
  const Device::ContextGuard context(queue.device());
  const auto read = [&](const void* array, size_t expert, size_t bytes_each) {
    std::vector<uint8_t> bytes(bytes_each);
    driver().copy_to_host(bytes.data(), static_cast<const char*>(array) + expert * bytes_each,
                          bytes_each, queue.stream());
    driver().stream_synchronize(queue.stream());
    return bytes;
  };
  const size_t rows = args.n;
  const size_t groups = args.k / kernels::kRunColumns;
  for (int32_t expert = 0; expert < args.experts; ++expert) {
    const std::vector<uint8_t> scales = read(args.scales, expert, rows * groups);
    std::vector<uint8_t> values;  // read only if the scales leave a doubt
    for (size_t row = 0; row < rows; ++row) {
      const auto exponents = std::span(scales).subspan(row * groups, groups);
      const auto [lowest, highest] = std::ranges::minmax(exponents);
      if (highest - lowest <= kExponentsBelowTop) continue;
      if (values.empty()) values = read(args.values, expert, rows * groups * kGroupBytes);
      const auto group =
          first_rounded_group(exponents, std::span(values).subspan(row * groups * kGroupBytes));
      if (!group) continue;
      checker.refuse("in row " + std::to_string(row) + " of expert " + std::to_string(expert) +
                     ", the scale of group " + std::to_string(*group) + " is over 2^" +
                     std::to_string(kExponentsBelowTop) +
                     " times below the row's largest, so FP8 rows would round its values. Pack "
                     "these experts for BF16 rows.");
    }
  }
}

}  // namespace cubinet::ops
