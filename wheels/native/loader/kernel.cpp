#include "loader/kernel.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace cubinet::native {

Object new_params(const cubinet_param* params, size_t count) {
  return new_tuple(params, count, [](const cubinet_param& param) {
    const char* const pair[] = {param.name, param.value};
    return new_tuple(pair, 2, new_str);
  });
}

Object describe_kernel(const SharedKernel& kernel) {
  const SharedSet::Lease lease(kernel.set());  // the description points into the set
  const auto info = kernel.use([](Kernel handle) { return handle.info(); });
  const size_t count = info.argument_count;
  const bool typed = info.argument_types != nullptr || count == 0;
  const size_t flagged = info.argument_flags == nullptr ? 0 : count;
  const auto new_int = [](uint32_t size) { return to_python(size); };
  return new_dict({{"name", new_str(info.name)},
                   {"implementation", new_str(info.implementation)},
                   {"params", new_params(info.params, info.param_count)},
                   {"target", new_str(info.target)},
                   {"archive", new_str(info.archive)},
                   {"symbol", new_str(info.symbol)},
                   {"argument_flags", new_tuple(info.argument_flags, flagged, new_int)},
                   {"argument_sizes", new_tuple(info.argument_sizes, count, new_int)},
                   {"argument_types", typed ? new_tuple(info.argument_types, count, new_str)
                                            : Object::borrow(Py_None)}});
}

std::string demangle(const std::string& symbol) {
  // Any other name could be taken for a type, as "f" is for float.
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text ? text.get() : symbol;
}

int64_t read_constant(const SharedKernel& kernel, const std::string& name) {
  return kernel.use([&](Kernel handle) { return handle.constant(name.c_str()); });
}

Object find_variable(const SharedKernel& kernel, const std::string& name) {
  const auto found = kernel.use([&](Kernel handle) { return handle.variable(name.c_str()); });
  return new_dict({{"address", to_python(reinterpret_cast<uintptr_t>(found.address))},
                   {"size", to_python(found.size)}});
}

Object encode_tensor_map(const SharedKernel& kernel, PyObject* memory, const std::string& type,
                         const std::vector<uint32_t>& box, uint32_t swizzle) {
  auto tiling = defaults<cubinet_tiling>();
  const auto shape = read_attribute<std::vector<uint64_t>>(memory, "shape");
  const auto strides = read_attribute<std::vector<uint64_t>>(memory, "strides");
  if (box.size() != shape.size() ||
      std::max(shape.size(), strides.size()) > std::size(tiling.box)) {
    refuse("the tensor has ", shape.size(), " axes and the box has ", box.size(),
           ". Both need the same number, up to ", std::size(tiling.box), ".");
  }
  tiling.address = reinterpret_cast<const void*>(read_attribute<uintptr_t>(memory, "address"));
  tiling.type = type.c_str();
  tiling.rank = shape.size();
  std::copy(shape.begin(), shape.end(), tiling.shape);
  std::copy(strides.begin(), strides.end(), tiling.strides);
  std::copy(box.begin(), box.end(), tiling.box);
  tiling.swizzle = swizzle;
  const auto map = kernel.use([&](Kernel handle) { return handle.tensor_map(tiling); });
  return new_bytes({reinterpret_cast<const char*>(map.bytes), sizeof map.bytes});
}

}  // namespace cubinet::native
