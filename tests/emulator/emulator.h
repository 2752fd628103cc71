// What the scheduler, the checker and the compiled kernels know of each other.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

namespace emulator {

using Word = unsigned long long;
using Size = unsigned long;

struct Indices {
  dim3 thread, block, block_size, grid_size;
};
extern Indices indices;

// A device array passed to the kernel. `written` has a byte for each of its bytes.
struct Argument {
  char* data;
  Size bytes;
  char* written;
  Size element_bytes;
  Size is_const;
};

enum class Access { read, write, atomic };
enum class WarpOp { shuffle, ballot, match };

// scheduler.cpp
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));
bool on_own_stack(const void* address);
bool barrier(int line, bool vote = false);  // returns whether any thread has voted
Word warp_op(WarpOp op, unsigned mask, Word value, int source_lane, int line);

// checker.cpp
void begin_launch(const Argument* arguments, int count, Size dynamic_bytes, Size shared_limit);
void begin_block();
void begin_phase();  // the time between two barriers
void end_launch();
void fence();
void pass_warp_barrier();
void check(const void* address, Size bytes, Size alignment, Access access);
void* static_shared(int id, Size bytes, Size alignment);
void* dynamic_shared(Size alignment);

}  // namespace emulator
