// For rows that lie in several pages, or with several workers.
//
// Every page adds to the same histograms, which lie end to end in `batch_sums`, so that one
// all-reduce can sum them over the workers. Only then do they go to their slots in the pool.
#include "generated.cuh"

// `by_worker` is shaped (workers, n_magnitudes).
extern "C" __global__ void __launch_bounds__(256, 3)
join_magnitudes(const Magnitudes* by_worker, i32 n_workers, i32 n_magnitudes,
                Magnitudes* magnitudes) {
  for (i64 index = thread_in_grid(); index < n_magnitudes; index += threads_in_grid()) {
    Magnitudes of_all = {};
    for (int worker = 0; worker < n_workers; worker++) {
      const Magnitudes part = by_worker[(i64)worker * n_magnitudes + index];
      of_all = {greater(of_all.largest, part.largest), of_all.sum_exponents + part.sum_exponents,
                of_all.n_nonzero + part.n_nonzero};
    }
    magnitudes[index] = of_all;
  }
}

// All pages and workers must build the same member of a sibling pair. None knows the rows of the
// others, but all know the hessians, so they take the lighter member. `built[index]` is that node
// alone, with slot `index`.
extern "C" __global__ void __launch_bounds__(256, 3)
list_built(const SiblingPair* sibling_pairs, const Batch* batch, const GrowingNode* nodes,
           SiblingPair* built) {
  for (i64 index = thread_in_grid(); index < batch->n_built; index += threads_in_grid()) {
    const int node = sibling_pairs[index].node, sibling = sibling_pairs[index].sibling;
    const bool sibling_is_lighter =
        sibling != NONE && nodes[sibling].split.hessian < nodes[node].split.hessian;
    built[index] = sibling_pairs[index];
    built[index].node = sibling_is_lighter ? sibling : node;
    built[index].sibling = NONE;
    built[index].slot = index;
  }
}

// Also writes `sizes`, which the search takes for spans: in them, the member that was built is the
// smaller one. With a `batch`, the pairs past its searched ones count the same members' rows.
extern "C" __global__ void __launch_bounds__(256, 3)
store_histograms(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
                 const Batch* batch, const SiblingPair* __restrict__ built, i64 slot_size,
                 const BinSums* __restrict__ batch_sums, BinSums* pool, Span* sizes) {
  const int n_built = batch ? batch->n_built : n_sibling_pairs;
  const int n_searched = batch ? batch->n_searched : n_sibling_pairs;
  for (int index = blockIdx.y; index < n_built; index += gridDim.y) {
    const SiblingPair& siblings = sibling_pairs[index];
    for (i64 bin = thread_in_grid(); bin < slot_size; bin += threads_in_grid()) {
      pool[siblings.slot * slot_size + bin] = batch_sums[index * slot_size + bin];
    }
    if (thread_in_grid() || siblings.sibling == NONE || index >= n_searched) continue;
    sizes[siblings.node] = {0, built[index].node != siblings.node};
    sizes[siblings.sibling] = {0, built[index].node != siblings.sibling};
  }
}

// Appends a page's sampled rows to the sample, whose arrays have `capacity` rows, and makes all
// that it has so far the rows of its roots. `n_gathered[0]` counts those of the earlier pages, and
// `n_gathered[1]` gets the new count. blockIdx.y shares out the columns.
//
// More rows than `capacity` are a fault (see RowSampler.most_rows), unless the round
// `may_be_aborted`. An aborted all-reduce leaves GOSS with any cutoff. The host refuses that round,
// and the worker must keep its GPU for the next try, which a trap would take from it.
extern "C" __global__ void __launch_bounds__(256, 3)
gather_rows(const bin_t* __restrict__ columns, i32 n_all_columns, i64 n_rows,
            const u32* __restrict__ order, const Span* __restrict__ spans,
            const Quanta* __restrict__ quanta, i32 n_outputs, i32 n_channels, i64 capacity,
            i32 may_be_aborted, i64* n_gathered, bin_t* sample_columns, Quanta* sample_quanta,
            u32* sample_order, Span* sample_spans) {
  // Every output's root has the same rows, and the first one's list begins at 0.
  const i64 first = n_gathered[0], n_chosen = row_count(spans, 0);
  const i64 count = lesser(n_chosen, capacity - first);
  if (count < n_chosen && !may_be_aborted) __trap();
  for (i64 index = thread_in_grid(); index < count; index += threads_in_grid()) {
    const i64 row = order[index], target = first + index;
    for (int column = blockIdx.y; column < n_all_columns; column += gridDim.y) {
      sample_columns[column * capacity + target] = columns[column * n_rows + row];
    }
    for (int channel = blockIdx.y; channel < n_channels; channel += gridDim.y) {
      sample_quanta[channel * capacity + target] = quanta[channel * n_rows + row];
      if (channel < n_outputs) sample_order[channel * capacity + target] = (u32)target;
    }
  }
  if (blockIdx.y) return;
  for (i64 output = thread_in_grid(); output < n_outputs; output += threads_in_grid()) {
    sample_spans[output] = {output * capacity, output * capacity + first + count};
  }
  if (thread_in_grid() == 0) n_gathered[1] = first + count;
}
