// Fits the Hopper cost model to the times that sweep.py measured, and shows how well it chooses.
//
//   fit_costs [-o rates.inc] timings.csv...
//
// Dense and grouped GEMMs have rates of their own. Every fourth shape is held out of the fit. New
// rates are written only if they choose better on those than the ones that this was built with.
#include <fmt/format.h>
#include <fmt/os.h>
#include <fmt/ranges.h>

#include "fit.hpp"

using namespace cubinet::tuning;

namespace {

constexpr size_t kLeastShapes = 20;

struct Data {
  std::vector<std::string> gpus;
  std::vector<TimedShape> fitted;
  std::vector<TimedShape> held_out;

  size_t size() const { return fitted.size() + held_out.size(); }
};

Data read_data(std::span<char* const> paths, bool dense) {
  Data data;
  for (const char* path : paths) {
    const Timings timings = read_timings(path);
    data.gpus.push_back(timings.gpu);
    for (const TimedShape& shape : timings.shapes) {
      if (shape.shape.dense() != dense) continue;
      (data.size() % 4 == 3 ? data.held_out : data.fitted).push_back(shape);
    }
  }
  return data;
}

void print_regret(const char* name, const Rates& rates, const Data& data) {
  const Regret fitted = regret_of(rates, data.fitted);
  const Regret held_out = regret_of(rates, data.held_out);
  fmt::print(
      "{:<8} {:.3f} (worst {:.2f}) on {} fitted shapes, {:.3f} (worst {:.2f}) on {} held out\n",
      name, fitted.mean, fitted.worst, data.fitted.size(), held_out.mean, held_out.worst,
      data.held_out.size());
}

// The rates to keep for one kind of GEMM.
Rates refit(const char* kind, const Rates& current, const Data& data) {
  fmt::print("{} GEMMs, on {}\n", kind, fmt::join(data.gpus, " and "));
  if (data.size() < kLeastShapes) {
    fmt::print("There are {} shapes, but a fit needs {}, so the current rates stay.\n", data.size(),
               kLeastShapes);
    return current;
  }
  const Rates rates = fit(current, data.fitted);
  for (const auto& [name, member] : named_rates()) {
    if (current.*member == 0) continue;
    fmt::print("{:<22} {:<10.4g} -> {:.4g}\n", name, current.*member, rates.*member);
  }
  fmt::print("The first choice's time over the fastest plan's, as a geometric mean:\n");
  print_regret("current", current, data);
  print_regret("new", rates, data);
  if (regret_of(rates, data.held_out).mean < regret_of(current, data.held_out).mean) return rates;
  fmt::print("The new rates choose no better on the held-out shapes, so the current ones stay.\n");
  return current;
}

// A rate of 0 is one that the kind does not have, and is left out.
std::string text_of(const char* kind, const Rates& rates) {
  std::string text = fmt::format("// {} GEMMs, fitted by bench/kernels/fit_costs.\n{{\n", kind);
  for (const auto& [name, member] : named_rates()) {
    if (rates.*member != 0) text += fmt::format("  .{} = {:.4g},\n", name, rates.*member);
  }
  return text + "},\n";
}

}  // namespace

int main(int count, char** words) try {
  const bool writes = count > 2 && words[1] == std::string_view("-o");
  const std::span paths(words + (writes ? 3 : 1), words + count);
  if (paths.empty() || paths[0][0] == '-') {
    fmt::print(stderr, "usage: fit_costs [-o rates.inc] timings.csv...\n");
    return 2;
  }
  std::string text;
  for (const bool dense : {true, false}) {
    const char* kind = dense ? "Dense" : "Grouped";
    const Rates& current = cubinet::ops::hopper::kRates[dense ? 0 : 1];
    text += text_of(kind, refit(kind, current, read_data(paths, dense)));
  }
  if (writes) {
    auto file = fmt::output_file(words[2]);
    file.print("{}", text);
    file.close();
    fmt::print("Wrote {}\n", words[2]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "fit_costs: %s\n", error.what());
  return 1;
}
