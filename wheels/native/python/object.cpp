#include "python/object.hpp"

namespace cubinet::native {

Object import_module(const char* name) { return Object::steal(PyImport_ImportModule(name)); }

Object new_str(const char* text) { return Object::steal(PyUnicode_DecodeFSDefault(text)); }

Object new_bytes(std::string_view bytes) {
  return Object::steal(PyBytes_FromStringAndSize(bytes.data(), bytes.size()));
}

Object new_dict(std::initializer_list<std::pair<const char*, Object>> items) {
  Object dict = Object::steal(PyDict_New());
  for (const auto& [key, value] : items) {
    if (PyDict_SetItemString(dict.get(), key, value.get()) != 0) throw PythonError();
  }
  return dict;
}

std::string_view view_of_bytes(PyObject* bytes) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(bytes, &data, &size) != 0) throw PythonError();
  return {data, static_cast<size_t>(size)};
}

std::string str_of(PyObject* object) {
  const Object text = Object::steal(PyObject_Str(object));
  return std::string(view_of_bytes(Object::steal(PyUnicode_EncodeFSDefault(text.get())).get()));
}

std::string type_name_of(PyObject* object) {
  return str_of(Object::steal(PyObject_Type(object)).attribute("__name__").get());
}

}  // namespace cubinet::native
