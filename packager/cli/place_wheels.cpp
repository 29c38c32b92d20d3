// `cubinet place-wheels`: copies cubinet-wheel's wheels into a folder, by the rules for outputs.
#include <fmt/format.h>

#include "cli/verbs.hpp"
#include "common/output/outputs.hpp"

namespace cubinet {
namespace {

struct PlaceWheelsOptions {
  std::vector<std::string> wheels;
  std::vector<std::string> inputs;  // what they were made from
  std::string folder;
  bool force = false;

  void declare(OptionList& list) {
    list.add("wheels", wheels).required();
    list.add("--input", inputs);
    list.add("--output", folder).required();
    add_force(list, force);
  }
};

int place_wheels(const PlaceWheelsOptions& options) {
  Outputs outputs({options.inputs.begin(), options.inputs.end()}, options.force);
  const auto place_of = [&](const fs::path& wheel) { return options.folder / wheel.filename(); };
  std::vector<Output> claimed;
  claimed.reserve(options.wheels.size());
  for (const std::string& wheel : options.wheels) {
    claimed.push_back(
        outputs.claim(place_of(wheel), kWheelOutput, [&] { return read_file(wheel); }));
  }
  for (size_t i = 0; i < claimed.size(); ++i) claimed[i].write(read_file(options.wheels[i]));
  for (const std::string& wheel : options.wheels) fmt::print("{}\n", place_of(wheel).string());
  return 0;
}

}  // namespace

Verb place_wheels_verb() { return make_verb("place-wheels", kHidden, place_wheels); }

}  // namespace cubinet
