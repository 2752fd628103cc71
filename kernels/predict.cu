// Adds up finished trees over a page of raw values.
//
// A block takes `block_rows` rows of one output (blockIdx.y), a power of two. With fewer rows than
// threads, as in a small batch, several threads share a row and walk one tree each at a time. The
// first of them adds the leaves in the trees' order, so the sum is the same for any shape.
#include "generated.cuh"
#include "sparse.cuh"
#include "staged_rows.cuh"

constexpr int THREADS = 256;

struct Trees {
  const Node* __restrict__ nodes;
  const u32* __restrict__ sets;
  const i64* __restrict__ roots;
  i64 first, stop;
};

// The whole block calls this. `score` is the thread's row's, or null past the page's end. It starts
// from `base_score`, unless that is null. `value_of` gives the row's value of a feature.
template <class ValueOf>
__device__ __forceinline__ void add_trees(const Trees& trees, int block_rows,
                                          const double* base_score, double* score,
                                          ValueOf value_of) {
  __shared__ double leaves[THREADS];
  const int n_sharing = THREADS / block_rows, tree_offset = threadIdx.x / block_rows;
  const bool adds = score && tree_offset == 0;
  double sum = !adds ? 0 : base_score ? *base_score : *score;
  for (i64 first = trees.first; first < trees.stop; first += n_sharing) {
    double leaf = 0;
    if (score && first + tree_offset < trees.stop) {
      u32 current = (u32)trees.roots[first + tree_offset];
      while (trees.nodes[current].left != current) {
        const Node& node = trees.nodes[current];
        current = node.left + !node.sends_left(value_of(node.feature), trees.sets);
      }
      leaf = trees.nodes[current].value;
    }
    sum += leaf;
    if (n_sharing == 1) continue;
    leaves[threadIdx.x] = leaf;
    __syncthreads();
    for (int other = 1; adds && other < lesser<i64>(n_sharing, trees.stop - first); other++) {
      sum += leaves[other * block_rows + threadIdx.x];
    }
    __syncthreads();
  }
  if (adds) *score = sum;
}

// `scores` is shaped (outputs, n_rows), and the page's rows begin at `first_row`. Without
// `base_scores`, the trees are added to what it holds. If it `stages`, the block's rows fit in its
// dynamic shared memory.
extern "C" __global__ void __launch_bounds__(256, 3)
predict_page(const value_t* __restrict__ page, i32 n_features, i32 stages, i64 page_rows,
             i64 first_row, i64 n_rows, i32 block_rows, const Node* __restrict__ nodes,
             const u32* __restrict__ sets, const i64* __restrict__ roots,
             const i64* __restrict__ first_tree, const double* __restrict__ base_scores,
             double* scores) {
  extern __shared__ value_t shared[];
  const Trees trees = {nodes, sets, roots, first_tree[blockIdx.y], first_tree[blockIdx.y + 1]};
  const int row = threadIdx.x % block_rows;
  scores += blockIdx.y * n_rows + first_row;
  for (i64 top = (i64)blockIdx.x * block_rows; top < page_rows;
       top += (i64)gridDim.x * block_rows) {
    const int height = lesser<i64>(block_rows, page_rows - top);
    const BlockRows rows(page + top * n_features, height, n_features, block_rows,
                         stages ? shared : nullptr);
    add_trees(trees, block_rows, base_scores ? base_scores + blockIdx.y : nullptr,
              row < height ? scores + top + row : nullptr,
              [&](u32 feature) { return rows.at(row, feature); });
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
  const Trees trees = {nodes, sets, roots, first_tree[blockIdx.y], first_tree[blockIdx.y + 1]};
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
    add_trees(trees, block_rows, base_scores ? base_scores + blockIdx.y : nullptr,
              row < page_rows ? scores + row : nullptr, value_of);
  }
}
