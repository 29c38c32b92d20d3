// A usage record is text, one line for each variant, with fields separated by tabs:
//
//   <kind> <set> <kernel> <implementation> <name>=<value>...
//
// Lines may repeat and come in any order, so records can be appended to and concatenated.
#pragma once

#include <algorithm>
#include <string>

#include "format/records.hpp"

namespace cubinet::usage {

inline constexpr std::string_view kUsed = "used";
// Loaded by start-up to prove a required kernel.
inline constexpr std::string_view kStarted = "started";
// Asked for in vain, as it was asked for: the implementation and parameters may be left out.
inline constexpr std::string_view kMissed = "missed";

inline std::string line(std::string_view kind, const std::string& set, const Variant& variant) {
  std::string text(kind);
  const auto add = [&](std::string field) {
    std::ranges::replace_if(
        field, [](unsigned char c) { return c < ' '; }, '?');
    (text += '\t') += field;
  };
  add(set);
  add(variant.kernel);
  add(variant.implementation);
  for (const Param& param : variant.params) add(param.name + '=' + param.value);
  return text + '\n';
}

}  // namespace cubinet::usage
