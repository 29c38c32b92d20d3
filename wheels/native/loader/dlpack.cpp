#include "loader/dlpack.hpp"

#include <algorithm>

#include "python/bind.hpp"

namespace cubinet::native {
namespace {

// The layouts of DLPack 1.
struct DlTensor {
  void* data;
  int32_t device_type;
  int32_t device;
  int32_t ndim;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // may be null if it is contiguous
  uint64_t byte_offset;
};

struct DlExchange {
  uint32_t major;
  uint32_t minor;
  const void* older;
  const void* allocate;
  const void* export_owned;
  const void* import_owned;
  int (*describe)(PyObject*, DlTensor*);  // may be null
};

constexpr int32_t kDlCuda = 2;

struct DlType {
  uint8_t code;
  uint8_t bits;
  std::string_view name;
};

constexpr DlType kDlTypes[] = {
    {4, 16, "bfloat16"},        {2, 16, "float16"},     {2, 32, "float32"},
    {2, 64, "float64"},         {0, 8, "int8"},         {0, 16, "int16"},
    {0, 32, "int32"},           {0, 64, "int64"},       {1, 8, "uint8"},
    {1, 16, "uint16"},          {1, 32, "uint32"},      {1, 64, "uint64"},
    {5, 64, "complex64"},       {5, 128, "complex128"}, {6, 8, "bool"},
    {10, 8, "float8_e4m3fn"},   {12, 8, "float8_e5m2"}, {14, 8, "float8_e8m0fnu"},
    {17, 4, "float4_e2m1fn_x2"}};

bool is_row_major(const DlTensor& tensor) {
  const int64_t* end = tensor.shape + tensor.ndim;
  if (tensor.strides == nullptr || std::find(tensor.shape, end, 0) != end) return true;
  int64_t packed = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != packed) return false;
    packed *= tensor.shape[axis];
  }
  return true;
}

// The dtype is empty if it is none of the above.
Memory memory_of(const DlTensor& tensor) {
  const auto* type = std::find_if(std::begin(kDlTypes), std::end(kDlTypes), [&](DlType each) {
    return each.code == tensor.code && each.bits == tensor.bits;
  });
  return {reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset, is_row_major(tensor),
          type == std::end(kDlTypes) ? "" : type->name};
}

struct TorchExchange {
  PyTypeObject* tensor_type = nullptr;  // null until PyTorch has been imported
  const DlExchange* functions = nullptr;
};

// It never imports PyTorch. The references that it takes last as long as the process.
const TorchExchange& torch_exchange() {
  static TorchExchange found;
  if (found.tensor_type != nullptr) return found;
  PyObject* torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (torch == nullptr) return found;
  if (PyObject* type = PyObject_GetAttrString(torch, "Tensor")) {
    if (PyObject* capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__")) {
      const auto* table =
          static_cast<const DlExchange*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
      if (table != nullptr && table->major == 1 && table->describe != nullptr) {
        found.functions = table;
      }
    }
    found.tensor_type = reinterpret_cast<PyTypeObject*>(type);
  }
  PyErr_Clear();
  return found;
}

}  // namespace

bool is_torch_tensor(PyObject* object) {
  PyTypeObject* type = torch_exchange().tensor_type;
  return type != nullptr && PyObject_TypeCheck(object, type);
}

std::optional<Memory> read_torch_tensor(PyObject* object, int device) {
  const TorchExchange& torch = torch_exchange();
  if (torch.functions == nullptr || !is_torch_tensor(object)) return std::nullopt;
  DlTensor tensor{};
  if (torch.functions->describe(object, &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const Memory memory = memory_of(tensor);
  if (tensor.device_type != kDlCuda || tensor.device != device || memory.dtype.empty()) {
    return std::nullopt;
  }
  return memory;
}

Object read_dlpack(PyObject* capsule) {
  const auto* tensor = static_cast<const DlTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  if (tensor == nullptr) throw PythonError();
  const Memory memory = memory_of(*tensor);
  const std::string dtype = memory.dtype.empty() ? message("type", tensor->code, "_", tensor->bits)
                                                 : std::string(memory.dtype);
  const size_t strides = tensor->strides == nullptr ? 0 : tensor->ndim;
  const auto new_int = [](int64_t extent) { return to_python(extent); };
  return new_dict({{"address", to_python(memory.address)},
                   {"contiguous", to_python(memory.contiguous)},
                   {"dtype", to_python(dtype)},
                   {"shape", new_tuple(tensor->shape, tensor->ndim, new_int)},
                   {"strides", new_tuple(tensor->strides, strides, new_int)}});
}

}  // namespace cubinet::native
