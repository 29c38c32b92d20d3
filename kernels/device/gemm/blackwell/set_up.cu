// Turns the counts or ids on the device into the table that CUTLASS's grouped kernels read.
#include "../scales.cuh"
#include "operands.hpp"

namespace cubinet::kernels::blackwell {

// Whether a segment carries on the group that fills the one before it.
__device__ inline bool continues(const GemmProblem& problem, int segment) {
  const int row = segment * kSegmentRows;
  if (row == 0 || row >= problem.m) return false;
  const int id = problem.index[row];
  return id >= 0 && id < problem.groups && id == problem.index[row - 1];
}

__device__ inline Tile segment_at(const GemmProblem& problem, int segment) {
  const int row = segment * kSegmentRows;
  Tile tile{0, row, min(kSegmentRows, problem.m - row), 0};
  read_segment<kSegmentRows>(problem, tile);
  return tile;
}

// The first of a run of segments gets all their rows, so that tiles may span them.
__device__ inline Tile run_from(const GemmProblem& problem, int first) {
  if (continues(problem, first)) return {};
  Tile run = segment_at(problem, first);
  int last = first;
  for (int more = 32; more == 32; last += more) {
    const unsigned ends = __ballot_sync(kWholeWarp, !continues(problem, last + 1 + lane()));
    more = ends == 0 ? 32 : __ffs(ends) - 1;
  }
  run.rows = (last - first) * kSegmentRows + segment_at(problem, last).rows;
  return run;
}

__device__ void write_entry(const GroupSetUp& set_up, int entry, const Tile& group) {
  const PlainGemm& gemm = set_up.gemm;
  const GemmProblem& problem = gemm.problem;
  // One kernel serves all formats. Of those that Variant accepts, only the 8-bit one has scales.
  const bool scaled = problem.a_scale != nullptr;
  const int size = scaled ? 1 : 2;
  const GroupTable table(set_up.table, set_up.entries);
  const int n = problem.epilogue == Epilogue::swiglu ? problem.n / 2 : problem.n;
  const int k = gemm.k_bytes / size;

  table.shape[entry] = set_up.swapped ? GroupShape{n, group.rows, k} : GroupShape{group.rows, n, k};
  table.a[entry] = gemm.a + group.row * gemm.a_pitch;
  table.d[entry] = problem.d + group.row * problem.d_stride;
  for (int half = 0; half < 2; ++half) {
    const int at = half * set_up.entries + entry;
    table.b[at] = gemm.b + group.group * gemm.b_group_pitch + half * n * gemm.b_pitch;
    table.bias[at] = problem.bias + int64_t{group.group} * problem.n + half * n;
  }
  table.a_stride[entry] = {gemm.a_pitch / size, {}, {}};
  table.b_stride[entry] = {gemm.b_pitch / size, {}, {}};
  table.d_stride[entry] = {problem.d_stride, {}, {}};
  table.swapped_d_stride[entry] = {{}, problem.d_stride, {}};
  if (!scaled) return;
  table.a_scale[entry] = problem.a_scale + a_scale_index(problem, group, 0);
  table.b_scale[entry] = problem.b_scale + b_scale_index(problem, group, 0);
  table.a_scale_layout[entry] = a_scale_layout(problem, group.rows);
  table.b_scale_layout[entry] = b_scale_layout(problem);
}

// A warp makes each entry.
__global__ void group_set_up(const __grid_constant__ GroupSetUp set_up) {
  await_and_launch_dependents();
  const GemmProblem& problem = set_up.gemm.problem;
  const int warps = blockDim.x / 32;
  for (int entry = blockIdx.x * warps + warp_in_block(); entry < set_up.entries;
       entry += gridDim.x * warps) {
    Tile group;
    if (problem.layout == Layout::segments) {
      group = run_from(problem, entry);
    } else {
      const int2 rows = group_span(problem, entry, offsets_fall(problem));
      group = {entry, rows.x, rows.y, 0};
    }
    if (lane() == 0) write_entry(set_up, entry, group);
  }
}

}  // namespace cubinet::kernels::blackwell

// For the manifest's expressions.
using cubinet::kernels::blackwell::group_set_up;
