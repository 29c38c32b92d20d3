#include "fit.hpp"

namespace cubinet::tuning {
namespace {

constexpr NamedRate kNamedRates[] = {
    {"per_column", &Rates::per_column},
    {"per_scaled_column", &Rates::per_scaled_column},
    {"per_scale", &Rates::per_scale},
    {"lone_scaling", &Rates::lone_scaling},
    {"step_latency", &Rates::step_latency},
    {"third_warpgroup", &Rates::third_warpgroup},
    {"sm_per_line", &Rates::sm_per_line},
    {"per_part_line", &Rates::per_part_line},
    {"odd_pairing", &Rates::odd_pairing},
    {"short_ring", &Rates::short_ring},
    {"l2_per_line", &Rates::l2_per_line},
    {"multicast_saving", &Rates::multicast_saving},
    {"power_per_result", &Rates::power_per_result},
    {"memory_per_line", &Rates::memory_per_line},
    {"per_second_block", &Rates::per_second_block},
    {"per_tile_column", &Rates::per_tile_column},
    {"rereading", &Rates::rereading},
    {"shared_sm", &Rates::shared_sm},
    {"crowded_clusters", &Rates::crowded_clusters},
    {"per_tile", &Rates::per_tile},
    {"per_group_tile", &Rates::per_group_tile},
    {"per_paired_group_tile", &Rates::per_paired_group_tile},
    {"per_result", &Rates::per_result},
    {"per_swapped_result", &Rates::per_swapped_result},
    {"wide_store", &Rates::wide_store},
    {"overlapping_box", &Rates::overlapping_box},
    {"per_tile_row", &Rates::per_tile_row},
    {"per_pair", &Rates::per_pair},
    {"per_split", &Rates::per_split},
    {"per_split_result", &Rates::per_split_result},
    {"per_result_by_warps", &Rates::per_result_by_warps},
    {"per_help", &Rates::per_help},
    {"per_helped_result", &Rates::per_helped_result},
    {"large_clusters", &Rates::large_clusters},
    {"whole_sm_clusters", &Rates::whole_sm_clusters},
    {"no_room_beside", &Rates::no_room_beside},
};
static_assert(std::size(kNamedRates) * sizeof(double) == sizeof(Rates), "name every rate");

// The model leaves out what every plan pays alike, such as its launch. That is fitted too.
struct Guess {
  Rates rates;
  double overhead = 2;
};

// Squared errors of log time. Only the order of a shape's plans matters, so an error that they all
// share counts for little. It must count for something, or the rates would have no scale.
double loss_of(const Guess& guess, std::span<const TimedShape> shapes) {
  constexpr double kSharedWeight = 0.1;
  double loss = 0;
  for (const auto& [shape, plans] : shapes) {
    double sum = 0;
    double squares = 0;
    for (const TimedPlan& timed : plans) {
      const double time = estimate(guess.rates, shape, timed) + guess.overhead;
      const double error = std::log(time / timed.microseconds);
      sum += error;
      squares += error * error;
    }
    const auto count = static_cast<double>(plans.size());
    loss += squares / count - (1 - kSharedWeight) * (sum / count) * (sum / count);
  }
  return loss;
}

}  // namespace

std::span<const NamedRate> named_rates() { return kNamedRates; }

double estimate(const Rates& rates, const ops::Shape& shape, const TimedPlan& timed) {
  return ops::hopper::cost_of(rates, timed.plan.swapped ? shape.transposed() : shape, timed.tile,
                              timed.blocks_per_sm, timed.plan);
}

Regret regret_of(const Rates& rates, std::span<const TimedShape> shapes) {
  Regret regret;
  for (const TimedShape& each : shapes) {
    const auto cost = [&](const TimedPlan& timed) { return estimate(rates, each.shape, timed); };
    const double ratio = std::ranges::min(each.plans, {}, cost).microseconds /
                         std::ranges::min(each.plans, {}, &TimedPlan::microseconds).microseconds;
    regret.mean *= std::pow(ratio, 1 / static_cast<double>(shapes.size()));
    regret.worst = std::max(regret.worst, ratio);
  }
  return regret;
}

// A compass search: it scales one value at a time for as long as that helps, and then takes smaller
// steps. Scaling keeps the rates positive, and leaves alone any that the data say nothing about.
Rates fit(const Rates& start, std::span<const TimedShape> shapes) {
  constexpr double kLeastGain = 0.9995;  // of the loss, so that a flat valley ends the search
  Guess guess{start};
  double loss = loss_of(guess, shapes);
  const auto try_scaling = [&](double& value, double factor) {
    const double before = value;
    for (const double tried : {before * factor, before / factor}) {
      value = tried;
      if (const double next = loss_of(guess, shapes); next < kLeastGain * loss) {
        loss = next;
        return true;
      }
    }
    value = before;
    return false;
  };
  for (double factor = 1.2; factor > 1.002;) {
    bool improved = try_scaling(guess.overhead, factor);
    for (const NamedRate& rate : kNamedRates)
      improved |= try_scaling(guess.rates.*rate.member, factor);
    if (!improved) factor = std::sqrt(factor);
  }
  return guess.rates;
}

}  // namespace cubinet::tuning
