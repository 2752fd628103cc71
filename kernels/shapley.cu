// SHAP values, and interaction values if it has links, along a TraversalPlan.
// gbdt_gpu/explain/traversal.py has the mathematics.
//
// A thread takes one row of one output (blockIdx.y) through that output's visits in order, which
// fixes the order of the sums. Every thread meets the same split, so a warp does not diverge. Trees
// may have any depth, so a row's stack is in global memory, with all rows' values of a field side
// by side, so that a warp's reads and writes are coalesced. Where rows are too few to fill a GPU,
// blockIdx.y is a part of the trees instead: each split's term is then stored, and add_terms adds
// them in that same order.
#include "generated.cuh"
#include "staged_rows.cuh"

constexpr int THREADS = 128;

// For each depth: the two sides' slots, with a field for each point; and the side that the row
// follows at their parent, or NONE. A slot holds the chance to reach its node, and then its score.
constexpr int SIDE_TAKEN = 2 * POINTS, FRAME_SIZE = SIDE_TAKEN + 1;

struct Stack {
  double* first;
  i64 n_rows;

  __device__ __forceinline__ double& at(i64 depth, int field) const {
    return first[(depth * FRAME_SIZE + field) * n_rows];
  }
};

__device__ __forceinline__ double pull_of(double taken, double share) {
  return taken == 0 ? 1 - share : taken == 1 ? -share : 0.0;
}

__device__ __forceinline__ void enter(const Visit& visit, const Node* __restrict__ nodes, bool left,
                                      const Stack& stack) {
  const bool followed = !visit.earlier || stack.at(visit.earlier, SIDE_TAKEN) == visit.earlier_side;
  const double taken = followed ? !left : NONE, pull = pull_of(taken, visit.share);
  stack.at(visit.depth + 1, SIDE_TAKEN) = taken;
  const u32 child = nodes[visit.node].left;
  const Node &first = nodes[child], &second = nodes[child + 1];
#pragma unroll
  for (int point = 0; point < POINTS; point++) {
    const double reach = visit.depth ? stack.at(visit.depth, visit.side * POINTS + point) : 1.0;
    const double to_left = reach * (visit.share + visit.known[point] * pull);
    stack.at(visit.depth + 1, point) = first.left == child ? first.value : to_left;
    stack.at(visit.depth + 1, POINTS + point) =
        second.left == child + 1 ? second.value : reach - to_left;
  }
}

// Returns the split's term of its column's value. `pulled` gets each point's part of it.
__device__ __forceinline__ double leave(const Visit& visit, const Stack& stack, double* pulled) {
  const double pull = pull_of(stack.at(visit.depth + 1, SIDE_TAKEN), visit.share);
  double slope = -0.0;
#pragma unroll
  for (int point = 0; point < POINTS; point++) {
    double& slot = stack.at(visit.depth, visit.side * POINTS + point);
    const double second = stack.at(visit.depth + 1, POINTS + point);
    const double gap = stack.at(visit.depth + 1, point) - second;
    const double part = visit.weight[point] * (visit.depth ? slot : 1.0) * gap;
    slope += part, pulled[point] = pull * part;
    slot = second + (visit.share + visit.known[point] * pull) * gap;
  }
  return pull * slope;
}

// A split's term of its interaction with one above it.
__device__ __forceinline__ double pair_term(const Link& link, const double* __restrict__ slopes,
                                            const double* pulled, const Stack& stack) {
  const double taken = stack.at(link.depth, SIDE_TAKEN);
  const int way = taken == link.side ? link.side : STRAYING;
  const double* factors = slopes + (3LL * link.visit + way) * POINTS;
  double term = -0.0;
#pragma unroll
  for (int point = 0; point < POINTS; point++) term += pulled[point] * factors[point];
  return taken >= 0 ? term : 0.0;
}

// `frames` is shaped (gridDim.y, stack_size, n_rows). One of the last two is null: `sums`, which
// start at 0, are shaped (outputs, n_sums, n_rows), and `terms` (visits and then links, n_rows).
// If it `stages`, the block's rows fit in its dynamic shared memory. `links` may be null.
extern "C" __global__ void __launch_bounds__(128, 4)
contributions(const value_t* __restrict__ page, i64 n_rows, i32 n_features, i32 stages,
              const Node* __restrict__ nodes, const u32* __restrict__ sets,
              const Visit* __restrict__ visits, const i64* __restrict__ first_visit, i64 stack_size,
              const Link* __restrict__ links, const i64* __restrict__ first_link,
              const double* __restrict__ slopes, i64 n_visits, i64 n_sums, double* frames,
              double* sums, double* terms) {
  extern __shared__ value_t shared[];
  for (i64 top = (i64)blockIdx.x * THREADS; top < n_rows; top += threads_in_grid()) {
    const int height = lesser<i64>(THREADS, n_rows - top);
    if (stages) stage_rows(page + top * n_features, height, n_features, THREADS, shared);
    const i64 row = top + threadIdx.x;
    if (row >= n_rows) continue;
    const Stack stack{frames + blockIdx.y * stack_size * n_rows + row, n_rows};
    for (i64 index = first_visit[blockIdx.y]; index < first_visit[blockIdx.y + 1]; index++) {
      const Node& node = nodes[visits[index].node];
      const double x = stages ? shared[node.feature * THREADS + threadIdx.x]
                              : page[row * n_features + node.feature];
      enter(visits[index], nodes, node.sends_left(x, sets), stack);
      i64 done = index;
      for (int count = visits[index].finished; count > 0; count--) {
        const auto add = [&](i64 position, int column, double term) {
          if (terms) {
            terms[position * n_rows + row] = term;
          } else {
            sums[(blockIdx.y * n_sums + column) * n_rows + row] += term;
          }
        };
        double pulled[POINTS];
        add(done, visits[done].column, leave(visits[done], stack, pulled));
        if (links) {
          for (i64 link = first_link[done]; link < first_link[done + 1]; link++) {
            add(n_visits + link, links[link].column, pair_term(links[link], slopes, pulled, stack));
          }
        }
        done -= visits[done].back;
      }
    }
  }
}

// A thread for each of the `size` sums. The sums of one output and column, k, take the terms that
// `term_order` lists from `first_term[k]` on.
extern "C" __global__ void __launch_bounds__(256, 3)
add_terms(const double* __restrict__ terms, i64 n_rows, const i64* __restrict__ term_order,
          const i64* __restrict__ first_term, i64 size, double* sums) {
  for (i64 index = thread_in_grid(); index < size; index += threads_in_grid()) {
    const i64 sum_index = index / n_rows, row = index % n_rows;
    double sum = 0;
#pragma unroll 8
    for (i64 position = first_term[sum_index]; position < first_term[sum_index + 1]; position++) {
      sum += terms[term_order[position] * n_rows + row];
    }
    sums[index] = sum;
  }
}
