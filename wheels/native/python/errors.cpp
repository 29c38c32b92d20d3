#include "python/errors.hpp"

namespace cubinet::native {

void raise_in_python(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  try {
    Object type;
    if (dynamic_cast<const WrongType*>(&error) != nullptr) {
      type = Object::borrow(PyExc_TypeError);
    } else if (ours != nullptr && ours->status() == CUBINET_INVALID_ARGUMENT) {
      type = Object::borrow(PyExc_ValueError);
    } else {
      type = import_module("cubinet._loader.errors").attribute("Error");
    }
    PyErr_SetObject(type.get(), new_str(error.what()).get());
  } catch (const PythonError&) {
    return;  // that exception is raised instead
  }
}

std::string take_python_error() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return str_of(Object::steal(value).get());
}

void check(cubinet_status status, const std::string& advice) {
  if (status == CUBINET_NO_KERNEL && !advice.empty()) {
    throw Error(status, cubinet_last_error() + ("\n" + advice));
  }
  cubinet::check(status);
}

void log_warning(void*, const char* warning) {
  const WithGil held;
  try {
    const Object logger = Object::steal(
        PyObject_CallMethod(import_module("logging").get(), "getLogger", "s", "cubinet"));
    Object::steal(
        PyObject_CallMethod(logger.get(), "warning", "sO", "cubinet: %s", new_str(warning).get()));
  } catch (const PythonError&) {
    PyErr_WriteUnraisable(nullptr);
  }
}

}  // namespace cubinet::native
