// One fiber per CUDA thread, one block at a time. Blocks, warps and lanes run in shuffled order,
// and each warp runs as far ahead of the others as the barriers let it.
#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "emulator.h"
#include "fiber.h"

namespace emulator {

Indices indices;

namespace {

constexpr int WARP = 32, MAX_THREADS = 1024;
constexpr Size STACK_BYTES = 64 << 10;

enum class State { ready, at_warp_op, at_barrier, done };

struct Thread {
  Fiber fiber;
  State state;
  int line, source_lane;
  WarpOp op;
  Word value, result;
};

Thread threads[MAX_THREADS];
Fiber scheduler;
char* stacks;
char error[512];
void (*kernel)(void**);
void** kernel_arguments;
std::minstd_rand chance;
bool any_vote, last_votes;  // at the coming barrier, and at the last

Thread& current() { return threads[indices.thread.x]; }

void pause(State state, int line) {
  Thread& thread = current();
  thread.state = state;
  thread.line = line;
  switch_fiber(thread.fiber, scheduler);
}

void thread_main() {
  kernel(kernel_arguments);
  pause(State::done, 0);
}

std::vector<int> shuffled(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), chance);
  return order;
}

bool report(const char* fault, int line) {
  snprintf(error, sizeof error, "block %u: %s at line %d", indices.block.x, fault, line);
  return false;
}

Word lanes_with(const Thread* lanes, Word value) {
  Word mask = 0;
  for (int lane = 0; lane < WARP; lane++) mask |= Word(lanes[lane].value == value) << lane;
  return mask;
}

// Runs one warp until every lane has ended or waits at a barrier.
bool run_warp(int first, const std::vector<int>& lane_order) {
  Thread* lanes = threads + first;
  for (;;) {
    for (int lane : lane_order) {
      if (lanes[lane].state != State::ready) continue;
      indices.thread.x = first + lane;
      switch_fiber(scheduler, lanes[lane].fiber);
      if (*error) return false;
    }
    const Thread* waiting =
        std::find_if(lanes, lanes + WARP, [](Thread& t) { return t.state == State::at_warp_op; });
    if (waiting == lanes + WARP) return true;
    Word votes = 0;
    for (int lane = 0; lane < WARP; lane++) {
      const Thread& t = lanes[lane];
      if (t.state != State::at_warp_op || t.line != waiting->line || t.op != waiting->op) {
        return report("not all lanes reach the warp operation", waiting->line);
      }
      votes |= Word(t.value != 0) << lane;
    }
    for (Thread* t = lanes; t < lanes + WARP; t++) {
      t->result = t->op == WarpOp::ballot  ? votes
                  : t->op == WarpOp::match ? lanes_with(lanes, t->value)
                                           : lanes[t->source_lane].value;
      t->state = State::ready;
    }
  }
}

bool run_block(int n_threads) {
  begin_block();
  for (int t = 0; t < n_threads; t++) {
    // Staggered, or the tops of all stacks would share a cache set.
    start_fiber(threads[t].fiber, stacks + t * STACK_BYTES, STACK_BYTES - t % 64 * 64, thread_main);
    threads[t].state = State::ready;
  }
  for (;;) {
    begin_phase();
    last_votes = any_vote;
    any_vote = false;
    const std::vector<int> lane_order = shuffled(WARP);
    for (int warp : shuffled(n_threads / WARP)) {
      if (!run_warp(warp * WARP, lane_order)) return false;
    }
    const State state = threads[0].state;
    for (Thread* t = threads; t < threads + n_threads; t++) {
      if (t->state != state || t->line != threads[0].line) {
        return report("not all threads reach the barrier", std::max(t->line, threads[0].line));
      }
      t->state = State::ready;
    }
    if (state == State::done) return true;
  }
}

}  // namespace

void fail(const char* format, ...) {
  const int used = snprintf(error, sizeof error, "block %u thread %u: ", indices.block.x,
                            indices.thread.x);
  va_list values;
  va_start(values, format);
  vsnprintf(error + used, sizeof error - used, format, values);
  va_end(values);
  pause(State::done, 0);
  __builtin_unreachable();
}

bool on_own_stack(const void* address) {
  return Size((const char*)address - (stacks + indices.thread.x * STACK_BYTES)) < STACK_BYTES;
}

bool barrier(int line, bool vote) {
  any_vote |= vote;
  pause(State::at_barrier, line);
  return last_votes;
}

Word warp_op(WarpOp op, unsigned mask, Word value, int source_lane, int line) {
  if (mask != ~0u) fail("only whole-warp operations are emulated, at line %d", line);
  Thread& thread = current();
  thread.op = op;
  thread.value = value;
  thread.source_lane = source_lane;
  pause(State::at_warp_op, line);
  return thread.result;
}

// Returns a description of the first fault, or an empty string.
extern "C" const char* launch(void (*function)(void**), void** values, const Argument* arrays,
                              int n_arrays, unsigned grid_x, unsigned grid_y, unsigned n_threads,
                              Size dynamic_bytes, Size shared_limit, unsigned seed) {
  if (!stacks) {
    stacks = (char*)mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  kernel = function;
  kernel_arguments = values;
  chance.seed(seed);
  *error = 0;
  indices = {{0, 0, 0}, {0, 0, 0}, {n_threads, 1, 1}, {grid_x, grid_y, 1}};
  begin_launch(arrays, n_arrays, dynamic_bytes, shared_limit);
  for (unsigned block : shuffled(grid_x * grid_y)) {
    indices.block = {block % grid_x, block / grid_x, 0};
    if (!run_block(n_threads)) break;
  }
  end_launch();
  return error;
}

}  // namespace emulator
