// `cubinet ninja-inputs`: for the script that stands in for Ninja.
#include <fmt/format.h>

#include "cli/verbs.hpp"
#include "record/ninja.hpp"

namespace cubinet {

Verb ninja_inputs_verb() {
  return {"ninja-inputs", kHidden, {}, [] {
            fmt::print("{}\n", ninja_inputs("."));
            return 0;
          }};
}

}  // namespace cubinet
