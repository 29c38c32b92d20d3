// The tool that fits the cost model, on an imaginary GPU whose times follow known rates.
#include "fit.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "operators.hpp"
#include "ops/problem/arguments.hpp"

using namespace cubinet;
using namespace cubinet::test;
using namespace cubinet::tuning;

namespace {

// The library's first plans for random dense shapes.
std::vector<TimedShape> timed_by(const Rates& rates, int count, std::mt19937& random) {
  Operators ops;
  std::vector<TimedShape> shapes(count);
  for (auto& [shape, plans] : shapes) {
    cubinet_gemm_args args = random_gemm(random);
    args = gemm_of(args.type, args.m, args.n, args.k);
    args.workspace = somewhere();
    args.workspace_size = SIZE_MAX;
    args.split_in_workspace = 1;
    shape = ops::shape_of(args);
    shape.sms = stand_in::Device{}.multiprocessors;
    for (; args.plan < 20 && implementation(ops.plan(args)) == "hopper"; ++args.plan) {
      const cubinet_plan plan = ops.plan(args);
      const Kernel kernel(plan.kernel);
      TimedPlan& timed = plans.emplace_back(TimedPlan{
          {static_cast<int>(kernel.constant("rows")), static_cast<int>(kernel.constant("columns"))},
          static_cast<int>(kernel.constant("blocks")),
          {nullptr,
           plan.blocks,
           plan.split,
           plan.paired == 1,
           plan.swapped == 1,
           {plan.rows, plan.columns},
           plan.helped_parts}});
      timed.microseconds = 3 + estimate(rates, shape, timed);
    }
  }
  return shapes;
}

Timings read_text(const std::string& text) {
  struct File {
    std::filesystem::path path =
        std::filesystem::temp_directory_path() / ("timings-" + std::to_string(getpid()));
    ~File() { unlink(path.c_str()); }
  } file;
  std::ofstream(file.path) << text;
  return read_timings(file.path);
}

}  // namespace

TEST_CASE("the fit finds the rates of another GPU, and then chooses better on new shapes") {
  const Rates& shipped = ops::hopper::kRates[0];
  Rates other = shipped;
  other.memory_per_line *= 1.8;
  other.per_column *= 1.5;
  other.per_split *= 12;
  other.per_tile_row *= 20;
  other.per_tile_column *= 5;
  std::mt19937 random(GENERATE(1, 2));
  const Rates found = fit(shipped, timed_by(other, 120, random));
  CHECK(std::abs(found.memory_per_line / other.memory_per_line - 1) < 0.1);
  CHECK(std::abs(found.per_column / other.per_column - 1) < 0.1);
  CHECK(std::abs(found.per_split / other.per_split - 1) < 0.1);

  const std::vector<TimedShape> unseen = timed_by(other, 60, random);
  CHECK(regret_of(other, unseen).worst == 1);
  CHECK(regret_of(shipped, unseen).mean > 1.01);
  CHECK(regret_of(found, unseen).mean < 1.002);
}

TEST_CASE("timings are read shape by shape, and a bad row is named") {
  const std::string good =
      "# Some GPU\n"
      "sms,type,layout,groups,m,n,k,expected_rows,rows,columns,blocks_per_sm,blocks,split,paired,"
      "swapped,used_rows,used_columns,helped_parts,microseconds\n"
      "114,1,0,1,200,4096,1024,200,128,208,1,32,1,0,1,128,200,2,9.5\n"
      "114,1,0,1,200,4096,1024,200,128,128,1,128,2,1,0,112,128,0,11\n"
      "114,3,1,8,640,4096,1024,80,128,256,1,114,1,0,0,128,256,0,30\n";
  const Timings timings = read_text(good);
  CHECK(timings.gpu == "Some GPU");
  REQUIRE(timings.shapes.size() == 2);
  CHECK(timings.shapes[0].plans.at(0).plan.swapped);
  CHECK(timings.shapes[0].plans.at(0).plan.used == ops::Tile{128, 200});
  CHECK(timings.shapes[0].plans.at(0).plan.helped_parts == 2);
  CHECK(timings.shapes[0].plans.at(1).plan.cluster() == 4);
  CHECK(timings.shapes[1].shape.steps == 8);
  CHECK(timings.shapes[1].shape.sms == 114);

  CHECK_THROWS_WITH(read_text(good + "114,3,1\n"), has(":6: a row must have 19 numbers"));
  CHECK_THROWS_WITH(read_text(good + "114,1,0,1,8,12,64,8,16,64,2,1,1,0,0,16,64,0,3\n"),
                    has(":6: gemm: n"));
  CHECK_THROWS_WITH(read_text("m,n,k\n"), has("sweep.py"));
}
