// The runtime's calls (cuda*) that CuPy makes for gbdt_gpu: devices, memory, streams and events.
#include <chrono>
#include <cstring>

#include "cards.h"

using Clock = std::chrono::steady_clock;

struct CUevent_st {
  Clock::time_point time;
};

extern "C" {
Setup stand_in_setup;
Counts stand_in_counts;
}

namespace {

constexpr size_t ALIGNMENT = 512;
Counts& counts = stand_in_counts;
// What RECORD has kept of each download, and how many of those REPLAY has served.
std::vector<std::string> recorded;
size_t n_replayed;

// The runtime opens a context at its first use in a thread.
cudaError_t succeed() {
  if (!current_context) current_context = contexts;
  return cudaSuccess;
}

cudaError_t finish_queue() {
  Lock lock(mutex);
  if (queue.empty()) return succeed();
  const auto start = Clock::now();
  std::string fault;
  for (auto& work : queue) {
    if (fault.empty()) fault = work();
  }
  queue.clear();
  counts.emulated_nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  return fault.empty() ? succeed() : refuse(cudaErrorLaunchFailure, fault);
}

cudaError_t synchronize() {
  counts.syncs++;
  return finish_queue();
}

// The emulator's marks for a range of device memory, or null if it is not that.
char* marks_of(const void* address, size_t bytes) {
  const Allocation* allocation = allocation_at(address, bytes);
  if (!allocation || !allocation->written) return nullptr;
  return allocation->written + ((const char*)address - allocation->data);
}

cudaError_t allocate(void** out, size_t bytes, bool on_device) {
  Lock lock(mutex);
  if (on_device && counts.used_bytes + long(bytes) > stand_in_setup.memory_bytes) {
    return cudaErrorMemoryAllocation;
  }
  char* data = (char*)aligned_alloc(ALIGNMENT, (bytes / ALIGNMENT + 1) * ALIGNMENT);
  if (!data) return cudaErrorMemoryAllocation;
  if (mode != REPLAY) memset(data, 0xA5, bytes);
  char* written = on_device ? (char*)calloc(bytes + 1, 1) : nullptr;
  allocations[data] = {data, bytes, written, current_card()};
  if (on_device) {
    counts.allocations++;
    counts.used_bytes += bytes;
    counts.peak_bytes = std::max(counts.peak_bytes, counts.used_bytes);
  }
  *out = data;
  return succeed();
}

cudaError_t release(void* data) {
  Lock lock(mutex);
  const cudaError_t status = finish_queue();
  if (!data) return status;
  auto entry = allocations.extract(data);
  if (!entry) return cudaErrorInvalidValue;
  if (entry.mapped().written) counts.used_bytes -= entry.mapped().bytes;
  free(entry.mapped().written);
  free(data);
  return status;
}

cudaError_t download(void* to, const void* from, size_t bytes) {
  counts.downloads++;
  counts.bytes_down += bytes;
  if (mode == REPLAY) {
    if (n_replayed == recorded.size() || recorded[n_replayed].size() != bytes) {
      return refuse(cudaErrorInvalidValue, "this download was not recorded");
    }
    from = recorded[n_replayed++].data();
  }
  const cudaError_t status = finish_queue();  // as any copy to pageable memory does
  if (mode == RECORD) recorded.emplace_back((const char*)from, bytes);
  memmove(to, from, bytes);
  return status;
}

}  // namespace

extern "C" {

void stand_in_set_mode(Mode wanted) {
  Lock lock(mutex);
  finish_queue();
  if (wanted == RECORD) recorded.clear();
  mode = wanted;
  n_replayed = 0;
}

cudaError_t stand_in_unsupported() { return cudaErrorNotSupported; }

// Devices.

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* out) { return *out = CUDA_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* out) { return *out = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* out) { return *out = N_CARDS, cudaSuccess; }
cudaError_t cudaGetDevice(int* out) { return *out = current_card(), cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return synchronize(); }

cudaError_t cudaSetDevice(int card) {
  counts.set_device_calls++;
  if (card < 0 || card >= N_CARDS) return cudaErrorInvalidDevice;
  current_context = contexts + card;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int card) {
  *out = {};
  strcpy(out->name, "Stand-in (not a GPU)");
  out->major = MAJOR;
  out->minor = MINOR;
  out->warpSize = 32;
  out->pciDeviceID = card;  // on one bus, as in a virtual machine
  out->totalGlobalMem = stand_in_setup.memory_bytes;
  out->sharedMemPerBlock = SHARED_BYTES;
  out->sharedMemPerBlockOptin = OPT_IN_SHARED_BYTES;
  out->multiProcessorCount = stand_in_setup.multiprocessors;
  return card < N_CARDS ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaDeviceGetAttribute(int* out, cudaDeviceAttr which, int) {
  *out = 0;  // clock rates and the like
  if (which == cudaDevAttrComputeCapabilityMajor) *out = MAJOR;
  if (which == cudaDevAttrComputeCapabilityMinor) *out = MINOR;
  return cudaSuccess;
}

// Memory. The cards share one amount of it.

cudaError_t cudaMalloc(void** out, size_t bytes) { return allocate(out, bytes, true); }
cudaError_t cudaHostAlloc(void** out, size_t bytes, unsigned) {
  return allocate(out, bytes, false);
}
cudaError_t cudaFree(void* data) { return release(data); }
cudaError_t cudaFreeHost(void* data) { return release(data); }

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  Lock lock(mutex);
  *total_bytes = stand_in_setup.memory_bytes;
  *free_bytes = std::max(0L, stand_in_setup.memory_bytes - counts.used_bytes);
  return succeed();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* address) {
  Lock lock(mutex);
  *out = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
  if (const Allocation* allocation = allocation_at(address, 1)) {
    const auto type = allocation->written ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    *out = {type, allocation->card, (void*)address};
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) {
  Lock lock(mutex);
  char* written = marks_of(to, bytes);
  if (!written) return refuse(cudaErrorInvalidValue, "a fill outside device memory");
  counts.fills++;
  if (mode == REPLAY) return succeed();
  queue.push_back([=] {
    memset(to, value, bytes);
    memset(written, 1, bytes);
    return "";
  });
  return succeed();
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t) {
  Lock lock(mutex);
  if (!bytes) return succeed();
  char* written = marks_of(to, bytes);
  const bool from_device = marks_of(from, bytes);
  const int direction = 2 * from_device + bool(written);  // as cudaMemcpyKind is numbered
  if (kind != cudaMemcpyDefault && kind != direction) {
    return refuse(cudaErrorInvalidValue, "a copy out of bounds, or in the wrong direction");
  }
  if (!written) return download(to, from, bytes);
  if (!from_device) {
    counts.uploads++;
    counts.bytes_up += bytes;
  }
  if (mode == REPLAY) return succeed();
  queue.push_back([=] {
    memmove(to, from, bytes);
    memset(written, 1, bytes);
    return "";
  });
  const bool from_pageable = !allocation_at(from, bytes);
  return from_pageable ? finish_queue() : succeed();
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t status = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return status ? status : synchronize();
}

// Streams and events.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* out, unsigned) {
  *out = new CUstream_st{current_card()};
  return succeed();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* out, unsigned flags, int) {
  return cudaStreamCreateWithFlags(out, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return succeed();
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return synchronize(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return succeed(); }

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* out) {
  *out = cudaStreamCaptureStatusNone;
  return succeed();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* out, unsigned) {
  *out = new CUevent_st;
  return succeed();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return succeed();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  const cudaError_t status = finish_queue();
  event->time = Clock::now();
  return status;
}

cudaError_t cudaEventQuery(cudaEvent_t) { return succeed(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return synchronize(); }

cudaError_t cudaEventElapsedTime(float* out, cudaEvent_t start, cudaEvent_t stop) {
  *out = std::chrono::duration<float, std::milli>(stop->time - start->time).count();
  return succeed();
}

}  // extern "C"
