// The state of two pretended cards, which driver.cpp and runtime.cpp share.
//
// Device memory is host memory. As on hardware, a launch or a copy of pinned memory is only queued,
// and is carried out when the host next waits; so a buffer that is reused too early gives wrong
// results. All streams share the one queue.
#pragma once
#include <cuda.h>
#include <cuda_runtime_api.h>  // NVIDIA's headers check the signature of every call

#include <cstdio>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace project {  // it has a dim3 of its own
#include "emulator.h"
}
using project::emulator::Argument;

constexpr int N_CARDS = 2, MAJOR = 9, MINOR = 0;
constexpr int SHARED_BYTES = 48 << 10, OPT_IN_SHARED_BYTES = 227 << 10;

// The next four declarations have twins in __init__.py.

struct Counts {
  long launches, syncs, uploads, bytes_up, downloads, bytes_down, fills, allocations,
      set_device_calls, used_bytes, peak_bytes, emulated_nanoseconds;
};

enum Mode { RUN, RECORD, REPLAY };

struct Kernel {
  void (*entry)(void**);
  int max_threads;
  // Two characters for each parameter, from describe() in ../cuda.h: its kind, and its size.
  char parameters[128];
  unsigned char element_bytes[64];
};

struct Setup {
  void (*resolve)(const char* cubin, const char* name, Kernel*);
  const char* (*launch)(void (*)(void**), void**, const Argument*, int, unsigned, unsigned,
                        unsigned, size_t, size_t, unsigned);
  long multiprocessors, memory_bytes;
};

extern "C" {
extern Setup stand_in_setup;
extern Counts stand_in_counts;
}

struct CUctx_st {
  int card;
};

struct CUstream_st {
  int card;
};

struct Allocation {
  char* data;
  size_t bytes;
  char* written;  // the emulator's mark for each byte; null in pinned host memory
  int card;
};

using Lock = std::lock_guard<std::recursive_mutex>;
inline std::recursive_mutex mutex;
inline std::map<const void*, Allocation> allocations;
inline Mode mode;
inline CUctx_st contexts[N_CARDS] = {{0}, {1}};
inline thread_local CUcontext current_context;
// Each piece of work returns a description of its fault, or an empty string.
inline std::vector<std::function<std::string()>> queue;

inline int current_card() { return current_context ? current_context->card : 0; }

template <class Error>
Error refuse(Error error, const std::string& why) {
  fprintf(stderr, "stand-in for CUDA: %s\n", why.c_str());
  return error;
}

// The allocation that holds a range of addresses, or null.
inline Allocation* allocation_at(const void* address, size_t bytes = 0) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  Allocation& allocation = (--after)->second;
  return (const char*)address + bytes <= allocation.data + allocation.bytes ? &allocation : nullptr;
}
