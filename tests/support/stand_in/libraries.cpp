// Loading. As with the real driver, code for the wrong device loads without complaint, and is
// refused only when one of its kernels is asked for.
#include "support/stand_in/machine.hpp"

using namespace stand_in;

const Image::Kernel& CUkern_st::layout() const { return library->image.kernels.at(symbol); }

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  auto image = Image::read(code);
  return call(__func__, [&](Machine& machine) {
    ++machine.tally.images;
    if (!image) return CUDA_ERROR_INVALID_IMAGE;
    auto made = std::make_unique<CUlib_st>(CUlib_st{std::move(*image)});
    *library = made.get();
    machine.libraries[*library] = std::move(made);
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return call(__func__, [&](Machine& machine) {
    return machine.libraries.erase(library) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

// A library belongs to no context, so it is enough that one device can run it.
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return call(__func__, [&](Machine& machine) {
    if (!machine.libraries.contains(library)) return CUDA_ERROR_INVALID_HANDLE;
    CUresult result = CUDA_ERROR_NO_DEVICE;
    for (int device = 0; machine.has_device(device) && result != CUDA_SUCCESS; ++device) {
      result = machine.check(library->image, device);
    }
    if (result != CUDA_SUCCESS) return result;
    if (!library->image.kernels.contains(name)) return CUDA_ERROR_NOT_FOUND;
    return answer(kernel,
                  &library->kernels.try_emplace(name, CUkern_st{library, name}).first->second);
  });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library,
                            const char* name) {
  return call_in_context(__func__, [&](Machine&, int device) {
    const auto found = library->image.global_sizes.find(name);
    if (found == library->image.global_sizes.end()) return CUDA_ERROR_NOT_FOUND;
    std::string& memory = library->globals[{device, name}];
    memory.resize(found->second);
    *size = memory.size();
    return answer(address, reinterpret_cast<CUdeviceptr>(memory.data()));
  });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return call_in_context(__func__, [&](Machine& machine, int device) {
    const CUresult result = machine.check(kernel->library->image, device);
    return result != CUDA_SUCCESS ? result : answer(function, reinterpret_cast<CUfunction>(kernel));
  });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice device) {
  return call(__func__, [&](Machine& machine) {
    if (!machine.has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
      return answer(&kernel->attributes[device].large_clusters, value != 0);
    }
    const int64_t total = int64_t{value} + kernel->layout().static_shared;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
        total > machine.shared_memory(device)) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    return answer(&kernel->attributes[device].dynamic_shared, value);
  });
}
