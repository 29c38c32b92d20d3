#include "torch/abi.hpp"

#include <dlfcn.h>

#include "message.hpp"

namespace cubinet::native {
namespace {

// The process's global symbols come first, as they would if this module were linked to PyTorch.
void* torch_symbol(const char* name, const char* library = "libtorch_cpu.so") {
  if (void* global = dlsym(RTLD_DEFAULT, name)) return global;
  void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return loaded == nullptr ? nullptr : dlsym(loaded, name);
}

template <typename Function>
void resolve(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(torch_symbol(name));
  if (function == nullptr) {
    throw Error(CUBINET_FAILED,
                message("cubinet's operators need PyTorch 2.11 or later, and this one has no ",
                        name, ". Upgrade PyTorch."));
  }
}

TorchAbi resolve_all() {
  TorchAbi abi{};
  resolve(abi.init_fragment, "aoti_torch_library_init_fragment");
  resolve(abi.init_impl, "aoti_torch_library_init_impl");
  resolve(abi.define, "aoti_torch_library_def");
  resolve(abi.implement, "torch_library_impl");
  resolve(abi.call, "torch_call_dispatcher");
  resolve(abi.is_grad_enabled, "aoti_torch_grad_mode_is_enabled");
  resolve(abi.copy_handle, "aoti_torch_new_tensor_handle");
  resolve(abi.is_defined, "aoti_torch_is_defined");
  resolve(abi.is_contiguous, "aoti_torch_is_contiguous");
  resolve(abi.get_data, "aoti_torch_get_data_ptr");
  resolve(abi.get_dim, "aoti_torch_get_dim");
  resolve(abi.get_sizes, "aoti_torch_get_sizes");
  resolve(abi.get_strides, "aoti_torch_get_strides");
  resolve(abi.get_dtype, "aoti_torch_get_dtype");
  resolve(abi.get_device_type, "aoti_torch_get_device_type");
  resolve(abi.get_device_index, "aoti_torch_get_device_index");
  resolve(abi.empty_strided, "aoti_torch_empty_strided");
  resolve(abi.delete_tensor, "aoti_torch_delete_tensor_object");
  resolve(abi.string_data, "torch_string_c_str");
  resolve(abi.delete_string, "torch_delete_string");
  resolve(abi.new_list, "torch_new_list_reserve_size");
  resolve(abi.list_size, "torch_list_size");
  resolve(abi.list_item, "torch_list_get_item");
  resolve(abi.list_append, "torch_list_push_back");
  resolve(abi.delete_list, "torch_delete_list");
  resolve(abi.throw_invalid_argument, "_ZSt24__throw_invalid_argumentPKc");
  resolve(abi.throw_runtime_error, "_ZSt21__throw_runtime_errorPKc");
  abi.delete_boxed =
      reinterpret_cast<decltype(abi.delete_boxed)>(torch_symbol("torch_delete_stable_ivalue"));
  abi.cpu = torch_constant("aoti_torch_device_type_cpu");
  abi.cuda = torch_constant("aoti_torch_device_type_cuda");
  return abi;
}

}  // namespace

const TorchAbi& torch_abi() {
  static const TorchAbi abi = resolve_all();
  return abi;
}

int32_t torch_constant(const char* function) {
  int32_t (*get)() = nullptr;
  resolve(get, function);
  return get();
}

std::optional<void*> torch_stream(int device) {
  static auto* const get = reinterpret_cast<TorchAbi::Status (*)(int32_t, void**)>(
      torch_symbol("aoti_torch_get_current_cuda_stream", "libtorch_cuda.so"));
  void* stream = nullptr;
  if (get == nullptr || get(device, &stream) != 0) return std::nullopt;
  return stream;
}

void* current_torch_stream(int device) {
  if (const std::optional<void*> stream = torch_stream(device)) return *stream;
  throw Error(CUBINET_NO_DEVICE,
              message("PyTorch has no stream on cuda:", device, ". Check that it was built for ",
                      "CUDA, and that torch.cuda.device_count() includes that GPU."));
}

}  // namespace cubinet::native
