// Judges every load and store of a kernel: bounds, alignment, reads of memory never written, and
// races. Kernels are compiled with -fsanitize=thread, but linked to these hooks, not to libtsan.
//
// Two accesses race if they are by different threads, are not both reads or both atomic, and no
// barrier of their block or warp lies between them. So a race is found whichever thread happened to
// run first. Blocks are ordered only as in kernels/block.cuh: one does a barrier, a fence and an
// atomic, and the other an atomic on the same word, a fence and a barrier.
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

constexpr int WARP = 32, BANKS = 32, SECTOR = 32, SEVERAL_THREADS = 0xffff;
// Plus its first thread, this stands for several threads of one warp.
constexpr unsigned SEVERAL_LANES = 0x8000;
constexpr Size RED_ZONE = 4096, STATIC_SHARED_LIMIT = 48 << 10;
constexpr int DYNAMIC = -1, GLOBAL = -2;
const char* const ACCESS_NAMES[] = {"read", "write", "atomic"};

struct Stamp {
  // `turn` counts the warp's own barriers within the phase.
  Word phase : 32, thread : 16, turn : 16;
};

// The latest access of each kind to one word, or to one byte in arrays of narrow elements.
struct History {
  Stamp latest[3];
};

struct Region {
  int id;  // GLOBAL, DYNAMIC, or that of a static shared variable
  char* data;
  Size bytes;
  char* written;
  int shift;
  History* history;  // null if the kernel cannot write here
  void* own_memory;
  // Of a global array: for each sector, the latest phase that read it and that changed it.
  unsigned (*sector_phases)[2] = nullptr;
};

std::vector<Region> regions;
Size last_region, dynamic_bytes, shared_limit, static_bytes;
Word phase, block_phase;
unsigned short turns[1024];

// Lanes in step issue their nth shared atomic as one instruction. These are the banks that each
// instruction of each warp has met so far in this phase.
std::vector<unsigned> banks_met[1024 / WARP];
unsigned atomics_issued[1024];
Word shared_atomics, bank_conflicts;

// A sector counts once for being read and once for being changed by each block between two
// barriers, as if each phase began with empty caches. A block is busy if it changes global memory.
Word sectors[2], busy_blocks;
bool block_is_busy;

// By the address of an atomic, the runs of phases that blocks have published there; and for each
// phase, the first phase of the latest block to have taken it in.
std::map<const void*, std::vector<std::pair<Word, Word>>> published;
std::vector<Word> seen_by;
// The running block's latest fence and global atomic, and what it will see after its next barrier.
Stamp latest_fence, latest_atomic;
const void *latest_atomic_address, *awaited_address;

bool is_now(Stamp stamp) { return stamp.phase == phase && stamp.thread == indices.thread.x; }

void note_atomic(const void* address) {
  if (is_now(latest_fence)) published[address].push_back({block_phase, phase});
  latest_atomic = {phase, indices.thread.x};
  latest_atomic_address = address;
}

History* new_history(Size bytes, int shift) {
  return (History*)calloc((bytes >> shift) + 1, sizeof(History));
}

void* shared_region(int id, Size bytes, Size alignment) {
  for (Region& region : regions) {
    if (region.id == id) return region.data;
  }
  if (id != DYNAMIC) static_bytes += bytes;
  if (static_bytes > STATIC_SHARED_LIMIT || static_bytes + dynamic_bytes > shared_limit) {
    fail("too much shared memory: %lu static and %lu dynamic bytes", static_bytes, dynamic_bytes);
  }
  // Aligned as declared and no better.
  char* memory = (char*)aligned_alloc(RED_ZONE, (bytes / RED_ZONE + 3) * RED_ZONE);
  char* data = memory + RED_ZONE + alignment;
  const int shift = alignment >= 4 ? 2 : 0;
  regions.push_back(
      {id, data, bytes, (char*)calloc(bytes + 1, 1), shift, new_history(bytes, shift), memory});
  return data;
}

Region& find_region(const char* address, Size bytes, Access access) {
  for (Size tried = 0; tried < regions.size(); tried++) {
    Region& region = regions[last_region];
    if (address >= region.data && address + bytes <= region.data + region.bytes) return region;
    if (++last_region == regions.size()) last_region = 0;
  }
  fail("out-of-bounds %s of %lu bytes", ACCESS_NAMES[int(access)], bytes);
}

void check_races(const Region& region, History& history, Access access) {
  const unsigned thread = indices.thread.x;
  const auto in_this_warp = [&](Stamp stamp) {
    return (stamp.thread & ~SEVERAL_LANES) / WARP == thread / WARP;
  };
  const auto is_unordered = [&](Stamp stamp) {
    return stamp.phase == phase && stamp.thread != thread &&
           !(in_this_warp(stamp) && stamp.turn != turns[thread]);
  };
  const auto by_other_block = [&](Stamp stamp) {
    return region.id == GLOBAL && stamp.phase && stamp.phase < block_phase &&
           seen_by[stamp.phase] != block_phase;
  };
  for (int kind = 0; kind < 3; kind++) {
    if (kind == int(access) && access != Access::write) continue;
    const Stamp stamp = history.latest[kind];
    if (is_unordered(stamp) || by_other_block(stamp)) {
      fail("race in %s memory: this %s against another thread's %s",
           region.id == GLOBAL ? "global" : "shared", ACCESS_NAMES[int(access)],
           ACCESS_NAMES[kind]);
    }
  }
  Stamp& latest = history.latest[int(access)];
  if (by_other_block(latest)) return;  // that one races with more than this one would
  const Word several =
      in_this_warp(latest) ? SEVERAL_LANES + thread / WARP * WARP : SEVERAL_THREADS;
  latest = {phase, is_unordered(latest) ? several : thread, turns[thread]};
}

void count_bank(const char* address) {
  std::vector<unsigned>& met = banks_met[indices.thread.x / WARP];
  const unsigned instruction = atomics_issued[indices.thread.x]++;
  const unsigned bank = 1u << (Size)address / 4 % BANKS;
  if (instruction == met.size()) met.push_back(0);
  shared_atomics++;
  bank_conflicts += (met[instruction] & bank) != 0;
  met[instruction] |= bank;
}

void count_sectors(Region& region, const char* address, Size bytes, Access access) {
  const bool changes = access != Access::read;
  const Size origin = (Size)region.data / SECTOR, last = ((Size)address + bytes - 1) / SECTOR;
  for (Size sector = (Size)address / SECTOR; sector <= last; sector++) {
    unsigned& latest = region.sector_phases[sector - origin][changes];
    sectors[changes] += latest != phase;
    latest = phase;
  }
  busy_blocks += changes && !block_is_busy;
  block_is_busy |= changes;
}

}  // namespace

void begin_launch(const Argument* arguments, int count, Size dynamic, Size limit) {
  dynamic_bytes = dynamic;
  shared_limit = limit;
  sectors[0] = sectors[1] = 0;
  published.clear();
  seen_by.assign(1, 0);
  latest_fence = latest_atomic = {};
  last_region = static_bytes = phase = shared_atomics = bank_conflicts = busy_blocks = 0;
  for (const Argument* a = arguments; a < arguments + count; a++) {
    const int shift = a->element_bytes >= 4 ? 2 : 0;
    History* history = a->is_const ? nullptr : new_history(a->bytes, shift);
    regions.push_back({GLOBAL, a->data, a->bytes, a->written, shift, history, nullptr});
    regions.back().sector_phases = (unsigned(*)[2])calloc(a->bytes / SECTOR + 2, 2 * sizeof(int));
  }
}

void begin_block() {
  block_phase = phase + 1;
  block_is_busy = false;
  awaited_address = nullptr;
  for (Region& region : regions) {
    if (region.id != GLOBAL) memset(region.written, 0, region.bytes);
  }
}

void begin_phase() {
  phase++;
  seen_by.push_back(0);
  if (awaited_address) {
    for (auto [first, stop] : published[awaited_address]) {
      for (Word earlier = first; earlier < stop; earlier++) seen_by[earlier] = block_phase;
    }
    awaited_address = nullptr;
  }
  memset(turns, 0, sizeof turns);
  memset(atomics_issued, 0, sizeof atomics_issued);
  for (auto& met : banks_met) met.clear();
}

void end_launch() {
  for (Region& region : regions) {
    free(region.history);
    free(region.own_memory);
    free(region.sector_phases);
    if (region.id != GLOBAL) free(region.written);
  }
  regions.clear();
}

void fence() {
  latest_fence = {phase, indices.thread.x};
  if (is_now(latest_atomic)) awaited_address = latest_atomic_address;
}

void pass_warp_barrier() { turns[indices.thread.x]++; }

void* static_shared(int id, Size bytes, Size alignment) {
  return shared_region(id, bytes, alignment);
}

void* dynamic_shared(Size alignment) { return shared_region(DYNAMIC, dynamic_bytes, alignment); }

void check(const void* pointer, Size bytes, Size alignment, Access access) {
  const char* address = (const char*)pointer;
  if (access == Access::read && Size(address - (char*)&indices) < sizeof indices) return;
  if (on_own_stack(address)) return;
  Region& region = find_region(address, bytes, access);
  const Size offset = address - region.data;
  if ((Size)address & (alignment - 1)) fail("misaligned access of %lu bytes", bytes);
  if (!region.history && access != Access::read) fail("write to a const array");
  if (region.history) {
    for (Size unit = offset >> region.shift; unit <= (offset + bytes - 1) >> region.shift; unit++) {
      check_races(region, region.history[unit], access);
    }
  }
  if (access == Access::write) {
    memset(region.written + offset, 1, bytes);
  } else if (memchr(region.written + offset, 0, bytes)) {
    fail("uninitialised %s memory read at byte %lu", region.id == GLOBAL ? "global" : "shared",
         offset);
  }
  if (access == Access::atomic && region.id != GLOBAL) count_bank(address);
  if (access == Access::atomic && region.id == GLOBAL) note_atomic(address);
  if (region.id == GLOBAL) count_sectors(region, address, bytes, access);
}

extern "C" {

// Of the latest launch.
Word count_shared_atomics() { return shared_atomics; }
Word count_bank_conflicts() { return bank_conflicts; }
Word count_sectors_read() { return sectors[0]; }
Word count_sectors_changed() { return sectors[1]; }
Word count_busy_blocks() { return busy_blocks; }

#define HOOKS(n)                                                           \
  void __tsan_read##n(void* address) { check(address, n, n, Access::read); } \
  void __tsan_write##n(void* address) { check(address, n, n, Access::write); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

void __tsan_read_range(void* address, Size bytes) { check(address, bytes, 1, Access::read); }
void __tsan_write_range(void* address, Size bytes) { check(address, bytes, 1, Access::write); }
void __tsan_init() {}

// An index past the end of an array whose size the compiler knows, such as one in registers.
void __ubsan_handle_out_of_bounds(void*, void*) { fail("out-of-bounds array index"); }
// C++ leaves these undefined, and a GPU does not do what a CPU does.
void __ubsan_handle_shift_out_of_bounds(void*, void*, void*) { fail("shift out of range"); }
void __ubsan_handle_divrem_overflow(void*, void*, void*) { fail("integer division by zero"); }
void __ubsan_handle_add_overflow(void*, void*, void*) { fail("signed overflow"); }
void __ubsan_handle_sub_overflow(void*, void*, void*) { fail("signed overflow"); }
void __ubsan_handle_mul_overflow(void*, void*, void*) { fail("signed overflow"); }
void __ubsan_handle_negate_overflow(void*, void*) { fail("signed overflow"); }
}

}  // namespace emulator
