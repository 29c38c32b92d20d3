#include "timings.hpp"

#include <fstream>
#include <sstream>

#include "ops/problem/arguments.hpp"

namespace cubinet::tuning {
namespace {

constexpr std::string_view kHeader =
    "sms,type,layout,groups,m,n,k,expected_rows,rows,columns,blocks_per_sm,blocks,split,paired,"
    "swapped,used_rows,used_columns,helped_parts,microseconds";

void add_row(std::string line, std::vector<TimedShape>& shapes) {
  std::ranges::replace(line, ',', ' ');
  std::istringstream row(line);
  int sms = 0;
  int type = 0;
  int layout = 0;
  cubinet_gemm_args args{};
  TimedPlan timed;
  ops::Plan& plan = timed.plan;
  row >> sms >> type >> layout >> args.groups >> args.m >> args.n >> args.k >> args.expected_rows >>
      timed.tile.rows >> timed.tile.columns >> timed.blocks_per_sm >> plan.blocks >> plan.split >>
      plan.paired >> plan.swapped >> plan.used.rows >> plan.used.columns >> plan.helped_parts >>
      timed.microseconds;
  const int64_t least = std::min<int64_t>({sms, args.m, args.n, timed.tile.rows, timed.tile.columns,
                                           timed.blocks_per_sm, plan.blocks, plan.split,
                                           plan.used.rows, plan.used.columns});
  if (!row || least < 1 || timed.microseconds <= 0) {
    throw std::runtime_error("a row must have 19 numbers, with sizes and a time above 0");
  }
  args.type = static_cast<cubinet_type>(type);
  args.layout = static_cast<cubinet_layout>(layout);
  ops::Shape shape = ops::shape_of(args);
  shape.sms = sms;
  if (shapes.empty() || shapes.back().shape != shape) shapes.push_back({shape, {}});
  shapes.back().plans.push_back(timed);
}

}  // namespace

Timings read_timings(const std::string& path) {
  std::ifstream file(path);
  std::string title;
  std::string line;
  if (!std::getline(file, title) || !title.starts_with("# ") || !std::getline(file, line) ||
      line != kHeader) {
    throw std::runtime_error(path + " is missing, or is not what sweep.py writes. Run that first.");
  }
  Timings timings{title.substr(2), {}};
  for (int number = 3; std::getline(file, line); ++number) {
    try {
      add_row(line, timings.shapes);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(path + ':' + std::to_string(number) + ": " + error.what());
    }
  }
  return timings;
}

}  // namespace cubinet::tuning
