#include <fmt/format.h>

#include "cli/verbs.hpp"
#include "common/output/outputs.hpp"

namespace cubinet {

int place_wheels(const WheelArguments& arguments) {
  Outputs outputs({arguments.inputs.begin(), arguments.inputs.end()}, arguments.force);
  const auto place_of = [&](const fs::path& wheel) { return arguments.folder / wheel.filename(); };
  std::vector<Output> claimed;
  claimed.reserve(arguments.wheels.size());
  for (const std::string& wheel : arguments.wheels) {
    claimed.push_back(
        outputs.claim(place_of(wheel), kWheelOutput, [&] { return read_file(wheel); }));
  }
  for (size_t i = 0; i < claimed.size(); ++i) claimed[i].write(read_file(arguments.wheels[i]));
  for (const std::string& wheel : arguments.wheels) fmt::print("{}\n", place_of(wheel).string());
  return 0;
}

}  // namespace cubinet
