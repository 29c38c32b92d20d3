// How dense Hopper plans cut up their work, and what they do with a workspace.
#include "ops/families/hopper/dense.hpp"

#include <set>

#include "operators.hpp"
#include "ops/problem/arguments.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

cubinet_gemm_args random_dense(std::mt19937& random) {
  const auto type = random() % 3 == 0 ? CUBINET_FP8 : CUBINET_BF16;
  const int64_t m = 1 + random() % (random() % 2 == 0 ? 300 : 5000);
  const int64_t n = 8 * (1 + random() % 2000);
  return gemm_of(type, m, n, 16 * (1 + static_cast<int64_t>(random() % 2000)));
}

cubinet_gemm_args with_room(cubinet_gemm_args args, size_t bytes) {
  args.workspace = somewhere(2 * kFar + 1);
  args.workspace_size = bytes;
  args.split_in_workspace = 1;
  return args;
}

size_t asked_for(Operators& ops, const cubinet_gemm_args& args) {
  size_t bytes = 0;
  check(cubinet_gemm_workspace(ops.handle, &ops.queue, &args, &bytes));
  return bytes;
}

// Whether stretches of `length` at these starts lie in `extent`, and leave no gap in it.
bool covers(const std::set<int>& starts, int length, int extent) {
  int end = 0;
  for (const int start : starts) {
    if (start > end || start >= extent) return false;
    end = start + length;
  }
  return end >= extent;
}

}  // namespace

TEST_CASE("a divisor is exact up to the largest number of tiles") {
  const uint32_t value = GENERATE(1U, 2U, 3U, 7U, 132U, 65537U, (1U << 30) + 1, (1U << 31) - 1);
  const auto divisor = kernels::Divisor::of(value);
  const uint32_t most = INT32_MAX;
  for (const uint32_t number : {0U, value - 1, value, most / value * value - 1, most}) {
    CHECK(divisor.into(number) == number / value);
  }
}

TEST_CASE("the tiles of any plan cover D, and its parts cover K") {
  Operators ops;
  std::mt19937 random(GENERATE(1, 2));
  int helped = 0;
  for (int i = 0; i < 400; ++i) {
    cubinet_gemm_args args = with_room(random_dense(random), SIZE_MAX);
    ops.queue.max_sms = i % 2 == 0 ? 0 : static_cast<int>(2 + random() % 130);
    args.plan = static_cast<int>(random() % 8);
    CAPTURE(args.m, args.n, args.k, args.plan, ops.queue.max_sms);
    const cubinet_plan given = ops.plan(args);
    const ops::Plan plan{.blocks = given.blocks,
                         .paired = given.paired == 1,
                         .swapped = given.swapped == 1,
                         .used = {given.rows, given.columns},
                         .helped_parts = given.helped_parts};
    const ops::Shape shape = plan.swapped ? ops::shape_of(args).transposed() : ops::shape_of(args);
    const kernels::Tiling tiling = ops::hopper::tiling_of(shape, plan, given.rows / 2, true);
    std::set<std::pair<int, int>> corners;
    std::set<int> rows;
    std::set<int> columns;
    for (int index = 0; index < tiling.tiles; ++index) {
      const auto [row, column] = tiling.corner_of(index);
      corners.emplace(row, column);
      rows.insert(row);
      columns.insert(column);
    }
    CHECK(corners.size() == rows.size() * columns.size());
    CHECK(std::ssize(corners) == tiling.tiles);
    CHECK(covers(rows, given.rows, shape.m));
    CHECK(covers(columns, given.columns, shape.n));
    if (plan.helped_parts == 0) continue;

    ++helped;
    const kernels::Help help = ops::hopper::help_of(shape, plan);
    const std::span starts(help.starts, help.parts + 2);
    CHECK(starts.front() == 0);
    CHECK(starts.back() == shape.steps);
    CHECK(std::ranges::adjacent_find(starts, std::greater_equal()) == starts.end());
    CHECK(help.tiles < plan.blocks);
    // Tiles that overlapped would add their shared results in different orders.
    CHECK(*rows.rbegin() % given.rows == 0);
    CHECK(*columns.rbegin() % given.columns == 0);
  }
  CHECK(helped > 40);
}

TEST_CASE("a dense GEMM asks for the workspace of its best plan, and runs with less or none") {
  Operators ops;
  std::mt19937 random(GENERATE(1, 2));
  int asking = 0;
  for (int i = 0; i < 200; ++i) {
    const cubinet_gemm_args args = random_dense(random);
    CAPTURE(args.m, args.n, args.k);
    const size_t bytes = asked_for(ops, with_room(args, 0));
    const cubinet_plan best = ops.plan(with_room(args, SIZE_MAX));
    CHECK((bytes != 0) == (best.helped_parts != 0));
    CHECK(bytes < 32 << 20);
    CHECK(ops.plan(args).helped_parts == 0);
    if (bytes == 0) continue;

    ++asking;
    const auto same = [&](const cubinet_plan& plan) {
      return plan.kernel == best.kernel && plan.columns == best.columns &&
             plan.swapped == best.swapped && plan.paired == best.paired &&
             plan.helped_parts == best.helped_parts;
    };
    CHECK(same(ops.plan(with_room(args, bytes))));
    CHECK_FALSE(same(ops.plan(with_room(args, bytes - 1))));
    for (const size_t room : {bytes, bytes - 1, size_t{0}}) {
      CHECK(ops.run(cubinet_gemm, with_room(args, room)).size() == 1);
    }
  }
  CHECK(asking > 10);
  CHECK(ops.warnings.empty());
}

TEST_CASE("a dense GEMM leaves its workspace alone unless it is told to split there") {
  Operators ops;
  cubinet_gemm_args args = with_room(gemm_of(CUBINET_BF16, 200, 4096, 14336), SIZE_MAX);
  args.a_type = CUBINET_BF16;
  REQUIRE(ops.plan(args).helped_parts != 0);
  args.split_in_workspace = 0;
  CHECK(asked_for(ops, args) == 0);
  CHECK(ops.plan(args).helped_parts == 0);
}

TEST_CASE("the plans of a BF16 A have only the workspace that its quantised copy leaves") {
  Operators ops;
  const cubinet_gemm_args narrow = gemm_of(CUBINET_FP8, 5000, 4096, 7168);
  cubinet_gemm_args wide = with_room(narrow, 5000 * 7168);
  REQUIRE(ops.plan(wide).count > ops.plan(narrow).count);
  wide.a_type = CUBINET_BF16;
  wide.a_scale = nullptr;
  CHECK(ops.plan(wide).count == ops.plan(narrow).count);
}
