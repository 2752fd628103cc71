// Adds up finished trees over a page of raw values.
//
// A block takes `block_rows` rows of one output (blockIdx.y), a power of two. With fewer rows than
// threads, as in a small batch, several threads share a row, and each walks other trees. The first
// of them adds the leaves in the trees' order, so the sum is the same for any shape.
//
// The cache limits a walk, since lanes are at different nodes. So dense rows read a node as one
// Step of 8 bytes, and compare in single precision. Rounding keeps the order of any two numbers
// that it leaves unequal, so only a tie needs the exact value and the whole Node.
#include "generated.cuh"
#include "sparse.cuh"
#include "staged_rows.cuh"

constexpr int THREADS = 256;
// A thread walks so many trees in step, whose loads overlap.
constexpr int TREES_AT_ONCE = 4;

// The whole block calls this. `score` is the thread's row's, or null past the page's end. It starts
// from `base_score`, unless that is null. `walk(first, leaves)` gives the row's leaves in GROUP
// trees from `first` on, as far as there are trees.
template <int GROUP, class Walk>
__device__ __forceinline__ void add_trees(i64 first_tree, i64 stop_tree, int block_rows,
                                          const double* base_score, double* score, Walk walk) {
  __shared__ double shared_leaves[GROUP * THREADS];
  const int n_at_once = THREADS / block_rows * GROUP, row = threadIdx.x % block_rows;
  const int own_first = threadIdx.x / block_rows * GROUP;
  const bool adds = score && own_first == 0;
  double sum = !adds ? 0 : base_score ? *base_score : *score;
  for (i64 first = first_tree; first < stop_tree; first += n_at_once) {
    const int n_trees = lesser<i64>(n_at_once, stop_tree - first);
    double leaves[GROUP] = {};
    if (score && own_first < n_trees) walk(first + own_first, leaves);
#pragma unroll
    for (int k = 0; k < GROUP; k++) {
      if (k < n_trees) sum += leaves[k];
    }
    if (n_trees <= GROUP) continue;
#pragma unroll
    for (int k = 0; k < GROUP; k++) shared_leaves[(own_first + k) * block_rows + row] = leaves[k];
    __syncthreads();
    for (int other = GROUP; adds && other < n_trees; other++) {
      sum += shared_leaves[other * block_rows + row];
    }
    __syncthreads();
  }
  if (adds) *score = sum;
}

// Takes each of `current` to its leaf, in at most `depth` steps. `rounded` gives the row's value of
// a feature in single precision.
template <class Rounded>
__device__ __forceinline__ void descend(u32 (&current)[TREES_AT_ONCE], int depth,
                                        const Step* __restrict__ steps,
                                        const Node* __restrict__ nodes,
                                        const u32* __restrict__ sets,
                                        const value_t* __restrict__ exact, Rounded rounded) {
#pragma unroll 1
  for (bool moves = true; moves && depth > 0; depth--) {
    u32 next[TREES_AT_ONCE];
    bool is_tie[TREES_AT_ONCE], any_tie = false;
#pragma unroll
    for (int k = 0; k < TREES_AT_ONCE; k++) {
      const Step step = steps[current[k]];
      const float x = rounded(step.link >> 1 & ((1 << STEP_FEATURE_BITS) - 1));
      const bool right = (x > step.threshold) | ((x != x) & !(step.link & 1));
      next[k] = current[k] + (step.link >> (STEP_FEATURE_BITS + 1)) + right;
      any_tie |= is_tie[k] = (x == step.threshold) | (step.threshold != step.threshold);
    }
    if (any_tie) {
#pragma unroll
      for (int k = 0; k < TREES_AT_ONCE; k++) {
        const Node& node = nodes[current[k]];
        if (is_tie[k]) next[k] = node.left + !node.sends_left(exact[node.feature], sets);
      }
    }
    moves = false;
#pragma unroll
    for (int k = 0; k < TREES_AT_ONCE; k++) moves |= next[k] != current[k], current[k] = next[k];
  }
}

// `scores` is shaped (outputs, n_rows), and the page's rows begin at `first_row`. Without
// `base_scores`, the trees are added to what it holds. If it `stages`, the block's rows fit in its
// dynamic shared memory, in single precision.
extern "C" __global__ void __launch_bounds__(256, 4)
predict_page(const value_t* __restrict__ page, i32 n_features, i32 stages, i64 page_rows,
             i64 first_row, i64 n_rows, i32 block_rows, const Step* __restrict__ steps,
             const double* __restrict__ node_values, const Node* __restrict__ nodes,
             const u32* __restrict__ sets, const i64* __restrict__ roots,
             const i64* __restrict__ depths, const i64* __restrict__ first_tree,
             const double* __restrict__ base_scores, double* scores) {
  extern __shared__ float shared[];
  const i64 stop_tree = first_tree[blockIdx.y + 1];
  const int row = threadIdx.x % block_rows;
  scores += blockIdx.y * n_rows + first_row;
  for (i64 top = (i64)blockIdx.x * block_rows; top < page_rows;
       top += (i64)gridDim.x * block_rows) {
    const int height = lesser<i64>(block_rows, page_rows - top);
    const value_t* exact = page + (top + row) * n_features;
    if (stages) stage_rows(page + top * n_features, height, n_features, block_rows, shared);
    const auto walk = [&](i64 first, double(&leaves)[TREES_AT_ONCE]) {
      u32 current[TREES_AT_ONCE];
      int depth = 0;
#pragma unroll
      for (int k = 0; k < TREES_AT_ONCE; k++) {
        const i64 tree = lesser(first + k, stop_tree - 1);
        current[k] = roots[tree], depth = greater<int>(depth, depths[tree]);
      }
      if (stages) {
        descend(current, depth, steps, nodes, sets, exact,
                [&](u32 feature) { return shared[feature * block_rows + row]; });
      } else {
        descend(current, depth, steps, nodes, sets, exact,
                [&](u32 feature) { return (float)exact[feature]; });
      }
#pragma unroll
      for (int k = 0; k < TREES_AT_ONCE; k++) leaves[k] = node_values[current[k]];
    };
    add_trees<TREES_AT_ONCE>(first_tree[blockIdx.y], stop_tree, block_rows,
                             base_scores ? base_scores + blockIdx.y : nullptr,
                             row < height ? scores + top + row : nullptr, walk);
  }
}

// The same for a SparsePage (gbdt_gpu/backends/sparse.py), whose absent entries are `blank`.
extern "C" __global__ void __launch_bounds__(256, 3)
predict_sparse_page(const i64* __restrict__ starts, const i32* __restrict__ features,
                    const value_t* __restrict__ values, double blank, i64 page_rows, i64 first_row,
                    i64 n_rows, i32 block_rows, const Node* __restrict__ nodes,
                    const u32* __restrict__ sets, const i64* __restrict__ roots,
                    const i64* __restrict__ first_tree, const double* __restrict__ base_scores,
                    double* scores) {
  scores += blockIdx.y * n_rows + first_row;
  for (i64 top = (i64)blockIdx.x * block_rows; top < page_rows;
       top += (i64)gridDim.x * block_rows) {
    const i64 row = top + threadIdx.x % block_rows;
    const i64 begin = row < page_rows ? starts[row] : 0,
              end = row < page_rows ? starts[row + 1] : 0;
    const auto value_of = [&](i32 feature) {
      const i64 entry = first_from(features, begin, end, feature);
      return entry < end && features[entry] == feature ? (double)values[entry] : blank;
    };
    const auto walk = [&](i64 tree, double(&leaf)[1]) {
      u32 current = roots[tree];
      while (nodes[current].left != current) {
        const Node& node = nodes[current];
        current = node.left + !node.sends_left(value_of(node.feature), sets);
      }
      leaf[0] = nodes[current].value;
    };
    add_trees<1>(first_tree[blockIdx.y], first_tree[blockIdx.y + 1], block_rows,
                 base_scores ? base_scores + blockIdx.y : nullptr,
                 row < page_rows ? scores + row : nullptr, walk);
  }
}
