// SHAP values along a Tour. gbdt_gpu/explain/tour.py has the mathematics.
//
// A thread takes one row of one output (blockIdx.y) through that output's stops in order, which
// fixes the order of the sums. Every thread meets the same stop, so a warp does not diverge. Trees
// may have any depth, so a row's stack is in global memory, in lines of a value for each row, which
// a warp reads and writes whole. The generated header names value_t.
#include "generated.cuh"

// For each depth: the two sides' slots, with a line for each point; and the side that the row
// follows at their parent, or NONE. A slot holds the chance to reach its node, and then its score.
constexpr int WAY = 2 * POINTS, FRAME_LINES = WAY + 1;

struct Stack {
  double* first;
  i64 n_rows;

  __device__ __forceinline__ double& at(i64 depth, int line) const {
    return first[(depth * FRAME_LINES + line) * n_rows];
  }
};

__device__ __forceinline__ double pull_of(double way, double share) {
  return way == 0 ? 1 - share : way == 1 ? -share : 0.0;
}

__device__ __forceinline__ void enter(const Stop& stop, const Node* __restrict__ nodes, bool left,
                                      const Stack& stack) {
  const bool followed = !stop.earlier || stack.at(stop.earlier, WAY) == stop.earlier_side;
  const double way = followed ? !left : NONE, pull = pull_of(way, stop.share);
  stack.at(stop.depth + 1, WAY) = way;
  const u32 child = nodes[stop.node].left;
  const Node &first = nodes[child], &second = nodes[child + 1];
#pragma unroll
  for (int point = 0; point < POINTS; point++) {
    const double reach = stop.depth ? stack.at(stop.depth, stop.side * POINTS + point) : 1.0;
    const double to_left = reach * (stop.share + stop.known[point] * pull);
    stack.at(stop.depth + 1, point) = first.left == child ? first.value : to_left;
    stack.at(stop.depth + 1, POINTS + point) =
        second.left == child + 1 ? second.value : reach - to_left;
  }
}

// Returns the split's term of its column's value.
__device__ __forceinline__ double leave(const Stop& stop, const Stack& stack) {
  const double pull = pull_of(stack.at(stop.depth + 1, WAY), stop.share);
  double slope = -0.0;
#pragma unroll
  for (int point = 0; point < POINTS; point++) {
    double& slot = stack.at(stop.depth, stop.side * POINTS + point);
    const double second = stack.at(stop.depth + 1, POINTS + point);
    const double gap = stack.at(stop.depth + 1, point) - second;
    slope += stop.weight[point] * (stop.depth ? slot : 1.0) * gap;
    slot = second + (stop.share + stop.known[point] * pull) * gap;
  }
  return pull * slope;
}

// `frames` is shaped (outputs, n_lines, n_rows), and `sums`, which start at 0, (outputs, n_sums,
// n_rows).
extern "C" __global__ void __launch_bounds__(128, 4)
contributions(const value_t* __restrict__ page, i64 n_rows, i32 n_features,
              const Node* __restrict__ nodes, const u32* __restrict__ sets,
              const Stop* __restrict__ stops, const i64* __restrict__ first_stop, i64 n_lines,
              i64 n_sums, double* frames, double* sums) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const Stack stack{frames + blockIdx.y * n_lines * n_rows + row, n_rows};
    double* own = sums + blockIdx.y * n_sums * n_rows + row;
    for (i64 index = first_stop[blockIdx.y]; index < first_stop[blockIdx.y + 1]; index++) {
      const Node& node = nodes[stops[index].node];
      const bool left = node.sends_left(page[row * n_features + node.feature], sets);
      enter(stops[index], nodes, left, stack);
      i64 done = index;
      for (int count = stops[index].finished; count > 0; count--) {
        own[stops[done].column * n_rows] += leave(stops[done], stack);
        done -= stops[done].back;
      }
    }
  }
}
