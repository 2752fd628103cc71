// The driver's calls (cu*) that CuPy and NVRTC make for gbdt_gpu: contexts, modules and launches.
#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "cards.h"

struct CUmod_st {
  std::string cubin_path;
  int card;
  std::map<std::string, CUfunction> functions;  // as in CUDA, each has one handle
};

struct CUfunc_st {
  Kernel kernel;
  std::string name;
  int card, shared_bytes = SHARED_BYTES;
};

namespace {

// The driver cannot know where an array ends, so a kernel may touch each allocation that it points
// into. Returns false if a pointer is not to the card's memory.
bool find_regions(const CUfunc_st& function, const std::vector<size_t>& values,
                  std::vector<Argument>& regions) {
  std::map<Allocation*, Argument> touched;
  for (size_t index = 0; index < values.size(); index++) {
    const char kind = function.kernel.parameters[2 * index];
    if ((kind != 'c' && kind != 'p') || !values[index]) continue;
    Allocation* allocation = allocation_at((void*)values[index]);
    if (!allocation || !allocation->written || allocation->card != function.card) return false;
    const Argument whole{allocation->data, allocation->bytes, allocation->written, 8, true};
    Argument& region = touched.emplace(allocation, whole).first->second;
    region.element_bytes =
        std::min<size_t>(region.element_bytes, function.kernel.element_bytes[index]);
    region.is_const &= kind == 'c';
  }
  for (auto& [allocation, region] : touched) regions.push_back(region);
  return true;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
// NVRTC asks any driver that it finds for this, and does without.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

// cuda-bindings finds every function by this, and raises an error if it calls one that is absent.
CUresult cuGetProcAddress(const char* name, void** out, int, cuuint64_t,
                          CUdriverProcAddressQueryResult*) {
  *out = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* out) {
  *out = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* out) {
  *out = current_context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* out) {
  *out = current_card();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* out, int card) {
  *out = card;
  return card < N_CARDS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* out, CUdevice_attribute which, CUdevice card) {
  return CUresult(cudaDeviceGetAttribute(out, cudaDeviceAttr(which), card));  // the same numbers
}

CUresult cuGetErrorName(CUresult, const char** out) {
  *out = "STAND_IN";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** out) {
  *out = "see stderr";
  return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* out, const char* path) {
  *out = new CUmod_st{path, current_card(), {}};
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule*, const void*) {
  return refuse(CUDA_ERROR_NOT_SUPPORTED, "CuPy's own kernels are not emulated");
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* out, CUmodule module, const char* name) {
  if ((*out = module->functions[name])) return CUDA_SUCCESS;
  Kernel kernel{};
  stand_in_setup.resolve(module->cubin_path.c_str(), name, &kernel);
  if (!kernel.entry) return refuse(CUDA_ERROR_NOT_FOUND, std::string("no kernel ") + name);
  *out = module->functions[name] = new CUfunc_st{kernel, name, module->card};
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > OPT_IN_SHARED_BYTES) {
    return refuse(CUDA_ERROR_INVALID_VALUE, function->name + ": cannot set that attribute");
  }
  function->shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void** arguments, void**) {
  const Kernel& kernel = function->kernel;
  if (!current_context || !stream || current_card() != function->card ||
      stream->card != function->card) {
    return refuse(CUDA_ERROR_INVALID_CONTEXT, function->name + ": wrong card or stream");
  }
  if (!grid_x || !grid_y || grid_y > 65535 || grid_z * threads_y * threads_z != 1 || !threads ||
      threads % 32 || int(threads) > kernel.max_threads ||
      int(shared_bytes) > function->shared_bytes) {
    return refuse(CUDA_ERROR_INVALID_VALUE, function->name + ": bad launch shape");
  }
  Lock lock(mutex);
  const unsigned seed = ++stand_in_counts.launches;
  if (mode == REPLAY) return CUDA_SUCCESS;

  std::vector<size_t> values(strlen(kernel.parameters) / 2);
  for (size_t index = 0; index < values.size(); index++) {
    memcpy(&values[index], arguments[index], kernel.parameters[2 * index + 1] - '0');
  }
  queue.push_back([=]() mutable -> std::string {
    std::vector<Argument> regions;
    std::vector<void*> pointers;
    for (size_t& value : values) pointers.push_back(&value);
    const char* fault = "an argument is not this card's memory";
    if (find_regions(*function, values, regions)) {
      fault = stand_in_setup.launch(function->kernel.entry, pointers.data(), regions.data(),
                                    regions.size(), grid_x, grid_y, threads, shared_bytes,
                                    OPT_IN_SHARED_BYTES, seed);
    }
    return *fault ? function->name + ": " + fault : "";
  });
  return CUDA_SUCCESS;
}

}  // extern "C"
