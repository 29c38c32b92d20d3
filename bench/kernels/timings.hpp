// Reads the times that sweep.py measured.
#pragma once

#include <string>
#include <vector>

#include "ops/families/plan.hpp"

namespace cubinet::tuning {

struct TimedPlan {
  ops::Tile tile;
  int blocks_per_sm = 0;
  ops::Plan plan;
  double microseconds = 0;
};

struct TimedShape {
  ops::Shape shape;
  std::vector<TimedPlan> plans;
};

struct Timings {
  std::string gpu;
  std::vector<TimedShape> shapes;
};

// An error names the file and the line.
Timings read_timings(const std::string& path);

}  // namespace cubinet::tuning
