#include "torch/tensor.hpp"

#include "message.hpp"

namespace cubinet::native {
namespace {

// In the order of Dtype.
constexpr std::array<std::string_view, static_cast<size_t>(Dtype::other)> kDtypeNames = {
    "bfloat16", "float16", "float8_e4m3fn", "float32", "float64",        "int8",
    "int32",    "int64",   "uint8",         "bool",    "float8_e8m0fnu", "float4_e2m1fn_x2"};

std::array<int32_t, kDtypeNames.size()> dtype_codes;

}  // namespace

void load_dtypes() {
  for (size_t i = 0; i < kDtypeNames.size(); ++i) {
    const char* prefix = Dtype(i) < Dtype::ue8m0 ? "aoti_torch_dtype_" : "torch_dtype_";
    dtype_codes[i] = torch_constant(message(prefix, kDtypeNames[i]).c_str());
  }
}

Tensor::Tensor(TensorHandle* owned) : handle_(owned) {
  const TorchAbi& abi = torch_abi();
  bool defined = false;
  int64_t dim = 0;
  int64_t* sizes = nullptr;
  int64_t* strides = nullptr;
  int32_t dtype = 0;
  int32_t device = 0;
  strided_ = abi.is_defined(owned, &defined) == 0 && defined && abi.get_dim(owned, &dim) == 0 &&
             abi.get_sizes(owned, &sizes) == 0 && abi.get_strides(owned, &strides) == 0 &&
             abi.get_data(owned, &data_) == 0 && abi.is_contiguous(owned, &contiguous_) == 0 &&
             abi.get_dtype(owned, &dtype) == 0 && abi.get_device_type(owned, &device_type_) == 0 &&
             abi.get_device_index(owned, &device) == 0;
  if (!strided_) return;
  shape_ = {sizes, static_cast<size_t>(dim)};
  strides_ = {strides, static_cast<size_t>(dim)};
  dtype_ = Dtype(std::find(dtype_codes.begin(), dtype_codes.end(), dtype) - dtype_codes.begin());
  if (device_type_ == abi.cuda) device_ = device;
}

Tensor Tensor::empty(const Shape& shape, Dtype dtype, int device) {
  const Extents extents = shape;
  Shape strides;
  int64_t step = 1;
  for (size_t axis = extents.size(); axis-- > 0;) {
    strides = Shape{step} + strides;
    // PyTorch refuses a shape that overflows.
    if (__builtin_mul_overflow(step, std::max<int64_t>(extents[axis], 1), &step)) step = 1;
  }
  return empty(shape, strides, dtype, device);
}

Tensor Tensor::empty(const Shape& shape, const Shape& strides, Dtype dtype, int device) {
  const TorchAbi& abi = torch_abi();
  const Extents extents = shape;
  TensorHandle* made = nullptr;
  if (abi.empty_strided(extents.size(), extents.data(), Extents(strides).data(),
                        dtype_codes[static_cast<size_t>(dtype)], abi.cuda, device, &made) != 0) {
    // The stable ABI gives no reason. Frameworks, and cubinet.torch, know the usual one by its
    // text.
    throw std::runtime_error(message("CUDA out of memory. PyTorch could not allocate ", dtype, " ",
                                     extents, " on cuda:", device,
                                     ". Free some memory, unless it has logged another reason."));
  }
  return Tensor(made);
}

std::string Tensor::place() const {
  if (device_ >= 0) return message("cuda:", device_);
  return device_type_ == torch_abi().cpu ? "cpu" : "another kind of device";
}

void append(std::string& text, Dtype dtype) {
  text += dtype == Dtype::other ? "of another dtype"
                                : message("torch.", kDtypeNames[static_cast<size_t>(dtype)]);
}

}  // namespace cubinet::native
