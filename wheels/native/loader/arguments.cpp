#include "loader/arguments.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace cubinet::native {
namespace {

static_assert(std::endian::native == std::endian::little, "an integer is cut to its first bytes");

constexpr size_t kWidestInteger = 16;

// The bits of a 16-bit float, rounded to nearest with ties to even. None if it is too large.
std::optional<uint16_t> round_to_16_bits(double value, int fraction_bits) {
  const int exponent_bits = 15 - fraction_bits;
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int infinity = ((1 << exponent_bits) - 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  // The significand's leading 1 adds one to the exponent's field. A subnormal number has none.
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const double significand = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
  const int bits = ((exponent + bias - 1) << fraction_bits) + static_cast<int>(significand);
  if (bits >= infinity) return std::nullopt;
  return sign | bits;
}

// None if it is beyond 64 bits, signed or not.
std::optional<__int128> read_narrow_int(PyObject* value) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow == 0) return number;
  const uint64_t large = PyLong_AsUnsignedLongLong(value);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace

Parameter::Parameter(PyObject* described)
    : type_(read_attribute<std::string>(described, "type")),
      size_(read_attribute<size_t>(described, "size")),
      kind_(Kind(read_attribute<int>(described, "kind"))),
      may_write_(read_attribute<bool>(described, "may_write")),
      dtypes_(read_attribute<std::vector<std::string>>(described, "dtypes")) {}

bool Parameter::write_builtin(PyObject* value, std::byte* out) const {
  const bool any = kind_ == Kind::unknown;
  if (value == Py_None) {
    if (!any && kind_ != Kind::pointer) refuse_type("NoneType");
    const void* null = nullptr;
    write_bytes(&null, sizeof null, out);
  } else if (PyLong_Check(value)) {
    if (kind_ == Kind::structure || (kind_ == Kind::pointer && PyBool_Check(value))) {
      refuse_type(type_name_of(value));
    }
    // Zero has the same bytes in every type, and no float of C++ has one byte.
    if (any && size_ > 1 && FromPython<bool>::read(value)) refuse_guess(value);
    kind_ == Kind::real ? write_real(value, out) : write_int(value, out);
  } else if (PyBytes_Check(value)) {
    const std::string_view bytes = view_of_bytes(value);
    write_bytes(bytes.data(), bytes.size(), out);
  } else if (PyFloat_Check(value)) {
    if (any && !PyFloat_CheckExact(value)) return false;
    if (any) refuse_guess(value);
    if (kind_ != Kind::real) refuse_type("float");
    write_real(value, out);
  } else {
    return false;
  }
  return true;
}

void Parameter::require_pointer() const {
  if (kind_ != Kind::unknown && kind_ != Kind::pointer) refuse_type("tensor");
}

void Parameter::write_tensor(const Memory& tensor, std::byte* out) const {
  require_pointer();
  const auto fits = [&](const std::string& name) {
    return name.ends_with('_') ? tensor.dtype.starts_with(name) : tensor.dtype == name;
  };
  if (!dtypes_.empty() && std::none_of(dtypes_.begin(), dtypes_.end(), fits)) {
    throw WrongType(message("the kernel takes ", type_, ", and the tensor holds ", tensor.dtype));
  }
  if (!tensor.contiguous) {
    refuse(
        "the tensor is not contiguous. Copy it or, if the kernel takes strides, pass its address "
        "as an int.");
  }
  write_bytes(&tensor.address, sizeof tensor.address, out);
}

void Parameter::write_buffer(PyObject* value, std::byte* out) const {
  // A complex number of NumPy has a buffer, and is no number that the kernel could take.
  if (takes_numbers()) {
    const Object complex = import_module("numbers").attribute("Complex");
    if (PyObject_IsInstance(value, complex.get()) == 1) refuse_type(type_name_of(value));
  }
  PyObject* view = PyMemoryView_FromObject(value);
  if (view == nullptr) {
    PyErr_Clear();
    throw WrongType(message("a ", type_name_of(value), " cannot be passed. Give a tensor, a ",
                            "number, None, bytes or a ctypes value."));
  }
  const Object copy = Object::steal(PyBytes_FromObject(Object::steal(view).get()));
  const std::string_view bytes = view_of_bytes(copy.get());
  write_bytes(bytes.data(), bytes.size(), out);
}

void Parameter::write_int(PyObject* value, std::byte* out) const {
  if (kind_ == Kind::boolean) {
    const bool truth = FromPython<bool>::read(value);
    write_bytes(&truth, sizeof truth, out);
    return;
  }
  const int bits = 8 * static_cast<int>(size_);
  const std::optional<__int128> number = read_narrow_int(value);
  bool negative = false;
  if (number && size_ > 0 && size_ <= sizeof(uint64_t)) {
    negative = *number < 0;
    if (*number >> (negative ? bits - 1 : bits) != (negative ? -1 : 0)) {
      refuse(str_of(value), " is no integer of ", size_, " bytes");
    }
    std::memcpy(out, &*number, size_);
  } else {
    negative = PyObject_RichCompareBool(value, to_python(0).get(), Py_LT) == 1;
    const Object place = Object::steal(Py_BuildValue("(is)", bits / 8, "little"));
    const Object sign = new_dict({{"signed", to_python(negative)}});
    const Object to_bytes = Object::borrow(value).attribute("to_bytes");
    PyObject* bytes =
        size_ > kWidestInteger ? nullptr : PyObject_Call(to_bytes.get(), place.get(), sign.get());
    if (bytes == nullptr) {
      PyErr_Clear();
      refuse(str_of(value), " is no integer of ", size_, " bytes");
    }
    std::memcpy(out, view_of_bytes(Object::steal(bytes).get()).data(), size_);
  }
  if (kind_ == Kind::signed_integer && !negative && out[size_ - 1] >= std::byte{0x80}) {
    refuse(str_of(value), " is too large for the kernel's ", type_);
  }
}

void Parameter::write_real(PyObject* value, std::byte* out) const {
  const double number = PyFloat_AsDouble(value);
  bool fits = number != -1 || PyErr_Occurred() == nullptr;
  if (!fits) {
    PyErr_Clear();
  } else if (size_ == sizeof(double)) {
    std::memcpy(out, &number, size_);
  } else if (size_ == sizeof(float)) {
    const auto narrow = static_cast<float>(number);
    fits = std::isinf(narrow) == std::isinf(number);
    std::memcpy(out, &narrow, size_);
  } else {
    const auto narrow = round_to_16_bits(number, dtypes_.at(0) == "bfloat16" ? 7 : 10);
    fits = narrow.has_value();
    if (fits) write_bytes(&*narrow, sizeof *narrow, out);
  }
  if (!fits) refuse(str_of(value), " is too large for a float of ", size_, " bytes");
}

void Parameter::write_bytes(const void* bytes, size_t size, std::byte* out) const {
  if (size != size_) refuse("it has ", size, " bytes, but the kernel takes ", size_);
  std::memcpy(out, bytes, size);
}

void Parameter::refuse_guess(PyObject* value) const {
  const char* example = size_ == 4   ? "ctypes.c_int or ctypes.c_float"
                        : size_ == 8 ? "ctypes.c_int64, ctypes.c_double or ctypes.c_void_p"
                                     : "a NumPy or ctypes value of that size";
  throw WrongType(message("the archive says that it has ", size_, " bytes, but not its type. Pass ",
                          str_of(value), " with the kernel's type, such as ", example, "."));
}

void Parameter::refuse_type(const std::string& given) const {
  throw WrongType(
      message("the kernel takes ", type_, ", and a ", given, " cannot be passed as that"));
}

}  // namespace cubinet::native
