// References to Python objects, and the interpreter's lock.
//
// Release that lock around each call into the loader, which holds its own locks while it logs a
// warning or calls a miss handler.
#pragma once

#include <Python.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace cubinet::native {

// Thrown when a call into Python has failed. The exception itself is in the interpreter's state.
struct PythonError {};

// Owns one reference, or none if it is empty. It may be used and destroyed only under the GIL.
// A plain PyObject* in these bindings is always borrowed.
class Object {
 public:
  Object() = default;
  Object(Object&& other) noexcept : owned_(other.release()) {}
  Object& operator=(Object&& other) noexcept {
    std::swap(owned_, other.owned_);
    return *this;
  }
  ~Object() { Py_XDECREF(owned_); }

  // Takes the result of a function that returns a new reference, or null on failure.
  static Object steal(PyObject* result) {
    if (result == nullptr) throw PythonError();
    return Object(result);
  }
  static Object borrow(PyObject* object) { return Object(Py_NewRef(object)); }

  explicit operator bool() const { return owned_ != nullptr; }
  PyObject* get() const { return owned_; }
  PyObject* release() { return std::exchange(owned_, nullptr); }
  Object attribute(const char* name) const { return steal(PyObject_GetAttrString(owned_, name)); }

 private:
  explicit Object(PyObject* owned) : owned_(owned) {}

  PyObject* owned_ = nullptr;
};

Object import_module(const char* name);
Object new_str(const char* text);  // decoded as a file's name is, so any bytes survive
Object new_bytes(std::string_view bytes);
Object new_dict(std::initializer_list<std::pair<const char*, Object>> items);
std::string_view view_of_bytes(PyObject* bytes);
std::string str_of(PyObject* object);
std::string type_name_of(PyObject* object);

template <typename Item, typename Convert>
Object new_tuple(const Item* items, size_t count, const Convert& convert) {
  Object tuple = Object::steal(PyTuple_New(count));
  for (size_t i = 0; i < count; ++i) PyTuple_SetItem(tuple.get(), i, convert(items[i]).release());
  return tuple;
}

// Lets other threads run. Every call into cubinet's libraries needs this: they hold locks of their
// own while they call back into Python.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  // At the interpreter's exit, this ends a daemon thread by unwinding its stack.
  // NOLINTNEXTLINE(bugprone-unsafe-to-allow-exceptions)
  ~WithoutGil() noexcept(false) { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// For a callback, which may come on any thread.
class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
};

template <typename Body>
auto without_gil(const Body& body) {
  const WithoutGil released;
  return body();
}

}  // namespace cubinet::native
