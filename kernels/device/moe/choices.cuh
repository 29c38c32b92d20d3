// From the ids that the router chose to this GPU's experts.
#pragma once

#include "../../abi/experts.hpp"

namespace cubinet::kernels::experts {

inline constexpr int kNoExpert = -1;

// The experts of the choices `choice(i)`, which count through all tokens. It is written in stages
// so that each stage's loads are in flight together.
template <int Count, typename Choice>
__device__ void experts_of(const Choices& choices, int (&experts)[Count], const Choice& choice) {
  const auto within = [](auto value, int limit) {
    return value < 0 || value >= limit ? kNoExpert : static_cast<int>(value);
  };
  const auto read = [&](const auto* ids) {
#pragma unroll
    for (int i = 0; i < Count; ++i) experts[i] = within(ids[choice(i)], choices.id_limit);
  };
  if (choices.ids_type == Element::int64) {
    read(static_cast<const int64_t*>(choices.ids));
  } else {
    read(static_cast<const int32_t*>(choices.ids));
  }
  if (choices.expert_map == nullptr) return;
#pragma unroll
  for (int& expert : experts) {
    const int mapped = within(choices.expert_map[max(expert, 0)], choices.experts);
    expert = expert == kNoExpert ? kNoExpert : mapped;
  }
}

}  // namespace cubinet::kernels::experts
