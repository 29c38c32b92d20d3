// Exports a C++ function to Python. Its signature says how each argument and the result convert.
//
// Binding libraries need a build for each Python before 3.12, and this needs only the limited API
// of 3.10. It has no classes and no keywords, since the package's Python wraps every function.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "message.hpp"
#include "python/errors.hpp"
#include "python/object.hpp"

namespace cubinet::native {

// A C++ object travels as a capsule, which its class names in `kCapsule`.
template <typename T>
struct FromPython {
  static T& read(PyObject* object) {
    void* held = PyCapsule_GetPointer(object, T::kCapsule);
    if (held == nullptr) throw PythonError();
    return *static_cast<T*>(held);
  }
};

template <>
struct FromPython<PyObject*> {
  static PyObject* read(PyObject* object) { return object; }
};

template <>
struct FromPython<bool> {
  static bool read(PyObject* object) {
    const int truth = PyObject_IsTrue(object);
    if (truth < 0) throw PythonError();
    return truth != 0;
  }
};

template <std::integral T>
struct FromPython<T> {
  static T read(PyObject* object) {
    const Object index = Object::steal(PyNumber_Index(object));
    std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> wide = 0;
    wide = std::is_signed_v<T> ? PyLong_AsLongLong(index.get())
                               : PyLong_AsUnsignedLongLong(index.get());
    if (PyErr_Occurred() == nullptr && std::in_range<T>(wide)) return static_cast<T>(wide);
    PyErr_Clear();
    refuse(str_of(object), " is out of range for an integer of ", sizeof(T), " bytes");
  }
};

template <>
struct FromPython<double> {
  static double read(PyObject* object) {
    const double value = PyFloat_AsDouble(object);
    if (value == -1 && PyErr_Occurred() != nullptr) throw PythonError();
    return value;
  }
};

// A str, bytes or a path, for a C string.
template <>
struct FromPython<std::string> {
  static std::string read(PyObject* object) {
    Object text = Object::steal(PyOS_FSPath(object));
    if (PyUnicode_Check(text.get())) text = Object::steal(PyUnicode_EncodeFSDefault(text.get()));
    const std::string_view bytes = view_of_bytes(text.get());
    if (bytes.find('\0') != std::string_view::npos) {
      refuse(str_of(Object::steal(PyObject_Repr(object)).get()),
             " holds a null character, which no name or path can");
    }
    return std::string(bytes);
  }
};

template <typename T>
struct FromPython<std::optional<T>> {
  static std::optional<T> read(PyObject* object) {
    if (object == Py_None) return std::nullopt;
    return FromPython<T>::read(object);
  }
};

template <typename T>
struct FromPython<std::vector<T>> {
  static std::vector<T> read(PyObject* object) {
    const Object items = Object::steal(PySequence_Tuple(object));
    std::vector<T> values;
    values.reserve(PyTuple_Size(items.get()));
    for (Py_ssize_t i = 0; i < PyTuple_Size(items.get()); ++i) {
      values.push_back(FromPython<T>::read(PyTuple_GetItem(items.get(), i)));
    }
    return values;
  }
};

template <typename T>
T read_attribute(PyObject* object, const char* name) {
  return FromPython<T>::read(Object::borrow(object).attribute(name).get());
}

inline Object to_python(Object object) { return object; }
inline Object to_python(const std::string& text) { return new_str(text.c_str()); }
inline Object to_python(double number) { return Object::steal(PyFloat_FromDouble(number)); }
inline Object to_python(bool truth) { return Object::borrow(truth ? Py_True : Py_False); }

Object to_python(std::integral auto number) {
  return Object::steal(std::is_signed_v<decltype(number)> ? PyLong_FromLongLong(number)
                                                          : PyLong_FromUnsignedLongLong(number));
}

template <typename T>
Object to_python(std::unique_ptr<T> owned) {
  Object capsule = Object::steal(PyCapsule_New(owned.get(), T::kCapsule, [](PyObject* dying) {
    delete static_cast<T*>(PyCapsule_GetPointer(dying, T::kCapsule));
  }));
  std::ignore = owned.release();
  return capsule;
}

template <typename Result, typename... Parameters>
Object call_from_python(Result (*function)(Parameters...), PyObject* const* given, size_t count) {
  if (count != sizeof...(Parameters)) {
    throw WrongType(message("the function takes ", sizeof...(Parameters), " arguments"));
  }
  const auto call = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return function(FromPython<std::remove_cvref_t<Parameters>>::read(given[kIndex])...);
  };
  if constexpr (std::is_void_v<Result>) {
    call(std::index_sequence_for<Parameters...>());
    return Object::borrow(Py_None);
  } else {
    return to_python(call(std::index_sequence_for<Parameters...>()));
  }
}

template <auto kFunction>
PyObject* entry_point(PyObject*, PyObject* const* given, Py_ssize_t count) {
  try {
    return call_from_python(kFunction, given, count).release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::exception& error) {
    raise_in_python(error);
    return nullptr;
  }
}

template <auto kFunction>
PyMethodDef def(const char* name) {
  auto* untyped = reinterpret_cast<void (*)()>(&entry_point<kFunction>);
  return {name, reinterpret_cast<PyCFunction>(untyped), METH_FASTCALL, nullptr};
}

}  // namespace cubinet::native
