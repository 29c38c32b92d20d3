// Turns Python values into the bytes of a kernel's arguments.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "loader/dlpack.hpp"
#include "python/bind.hpp"

namespace cubinet::native {

// One parameter of a kernel, as cubinet._loader.parameters reads it from its C++ type.
//
// A value converts as it would in C++, except that none is cut to fit. If nothing tells the
// parameter's type, a number has to bring its own. Each `write` fills `size()`
// bytes, or throws an error that does not yet say which argument it is about.
class Parameter {
 public:
  // In the order of the Python enum.
  enum class Kind { unknown, pointer, boolean, signed_integer, unsigned_integer, real, structure };

  explicit Parameter(PyObject* described);
  size_t size() const { return size_; }
  bool takes_numbers() const { return kind_ != Kind::unknown && kind_ != Kind::structure; }
  bool may_write() const { return may_write_; }  // through a pointer that it is given
  void require_pointer() const;                  // throws unless it can take a tensor

  // Returns false unless the value is None, an int, a float or bytes. It also leaves a NumPy float
  // to `write_buffer`, if the parameter's type is unknown.
  bool write_builtin(PyObject* value, std::byte* out) const;
  void write_tensor(const Memory& tensor, std::byte* out) const;
  void write_buffer(PyObject* value, std::byte* out) const;

 private:
  void write_int(PyObject* value, std::byte* out) const;
  void write_real(PyObject* value, std::byte* out) const;
  void write_bytes(const void* bytes, size_t size, std::byte* out) const;
  [[noreturn]] void refuse_guess(PyObject* value) const;
  [[noreturn]] void refuse_type(const std::string& given) const;

  std::string type_;
  size_t size_;
  Kind kind_;
  bool may_write_;
  // Of a real, its own. Of a pointer, those of the tensors that it takes; none means any. A name
  // that ends in "_" stands for all that start so.
  std::vector<std::string> dtypes_;
};

template <>
struct FromPython<Parameter> {
  static Parameter read(PyObject* object) { return Parameter(object); }
};

}  // namespace cubinet::native
