#include "load/tensor_map.hpp"

#include <algorithm>
#include <iterator>

#include "format/error.hpp"

namespace cubinet {
namespace {

struct Element {
  std::string_view name;
  int type;  // a CUtensorMapDataType
  uint32_t size;
};

// The driver has no signed types of one or two bytes. Copies do not care.
constexpr Element kElements[] = {{"uint8", 0, 1},   {"int8", 0, 1},    {"uint16", 1, 2},
                                 {"int16", 1, 2},   {"uint32", 2, 4},  {"int32", 3, 4},
                                 {"uint64", 4, 8},  {"int64", 5, 8},   {"float16", 6, 2},
                                 {"float32", 7, 4}, {"float64", 8, 8}, {"bfloat16", 9, 2}};
constexpr uint32_t kSwizzles[] = {0, 32, 64, 128};  // by CUtensorMapSwizzle
constexpr uint32_t kMaxRank = 5;
constexpr uint32_t kMaxBox = 256;
constexpr uint64_t kMaxExtent = 1ULL << 32;
constexpr uint64_t kStrideLimit = 1ULL << 40;
constexpr uint32_t kAlignment = 16;
constexpr int kPromoteTo256Bytes = 3;

template <typename... Parts>
void expect(bool condition, const Parts&... rule) {
  if (!condition) fail(CUBINET_INVALID_ARGUMENT, "a tensor map needs ", rule...);
}

const Element& element_of(const char* name) {
  const std::string_view given = name == nullptr ? "" : name;
  const Element* found = std::ranges::find(kElements, given, &Element::name);
  expect(found != std::end(kElements), "a type such as float16, bfloat16, float32 or int32, not '",
         given, "'. For FP8, give uint8.");
  return *found;
}

}  // namespace

EncodedTensorMap encode_tensor_map(Gpu& gpu, const cubinet_tiling& tiling) {
  const Element& element = element_of(tiling.type);
  const uint32_t rank = tiling.rank;
  expect(gpu.device.capability >= 90, "a GPU of compute capability 9.0 or later");
  expect(rank >= 1 && rank <= kMaxRank, "1 to 5 axes, not ", rank);
  expect(tiling.address != nullptr && reinterpret_cast<uintptr_t>(tiling.address) % kAlignment == 0,
         "an address that is a multiple of 16, not ", tiling.address);
  const uint32_t* swizzle = std::ranges::find(kSwizzles, tiling.swizzle);
  expect(swizzle != std::end(kSwizzles), "a swizzle of 0, 32, 64 or 128, not ", tiling.swizzle);

  // The driver counts axes from the innermost, and strides in bytes.
  const bool strided = std::ranges::max(tiling.strides) != 0;
  uint64_t extents[kMaxRank] = {};
  uint64_t strides[kMaxRank] = {};
  uint32_t box[kMaxRank] = {};
  uint64_t packed = 1;
  for (uint32_t i = 0; i < rank; ++i) {
    const uint32_t axis = rank - 1 - i;
    extents[i] = tiling.shape[axis];
    box[i] = tiling.box[axis];
    const uint64_t stride = strided ? tiling.strides[axis] : packed;
    strides[i] = std::min(stride, kStrideLimit) * element.size;
    expect(extents[i] >= 1 && extents[i] <= kMaxExtent, "extents from 1 to 2^32, but axis ", axis,
           " has ", extents[i]);
    expect(box[i] >= 1 && box[i] <= kMaxBox, "a box of 1 to 256 along each axis, but axis ", axis,
           " has ", box[i]);
    expect(i > 0 || stride == 1 || extents[0] == 1, "a contiguous last axis, but its stride is ",
           stride);
    expect(i == 0 || (strides[i] % kAlignment == 0 && strides[i] < kStrideLimit),
           "strides that are multiples of 16 bytes and below 2^40, but axis ", axis, " has ",
           strides[i], ". Pad the rows.");
    if (__builtin_mul_overflow(packed, extents[i], &packed)) packed = kStrideLimit;
  }
  const uint32_t row = box[0] * element.size;
  expect(row % kAlignment == 0, "box rows of a multiple of 16 bytes, not ", row);
  expect(*swizzle == 0 || row <= *swizzle, "box rows within the swizzle's ", *swizzle,
         " bytes, not ", row);

  using Encode = int (*)(void*, int, uint32_t, const void*, const uint64_t*, const uint64_t*,
                         const uint32_t*, const uint32_t*, int, int, int, int);
  static const auto encode = reinterpret_cast<Encode>(gpu.driver.symbol("cuTensorMapEncodeTiled"));
  constexpr uint32_t kEveryElement[kMaxRank] = {1, 1, 1, 1, 1};
  EncodedTensorMap map;
  const Gpu::Scope scope(gpu);
  gpu.driver.check(encode(&map, element.type, rank, tiling.address, extents, strides + 1, box,
                          kEveryElement, 0, swizzle - kSwizzles, kPromoteTo256Bytes, 0),
                   "encoding a tensor map");
  return map;
}

}  // namespace cubinet
