#include "loader/launch.hpp"

#include "torch/abi.hpp"

namespace cubinet::native {
namespace {

uint32_t read_uint32(const char* name, PyObject* value, int64_t least) {
  const Object index = Object::steal(PyNumber_Index(value));
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(index.get(), &overflow);
  if (overflow != 0 || number < least || number > UINT32_MAX) {
    refuse(name, " has ", str_of(value), "; it must be from ", least, " to 2^32 - 1");
  }
  return number;
}

// A number, or a sequence of up to three.
void read_extent(const char* name, PyObject* extent, uint32_t (&sizes)[3]) {
  sizes[1] = sizes[2] = 1;
  if (PyIndex_Check(extent) != 0 || PySequence_Check(extent) == 0) {
    sizes[0] = read_uint32(name, extent, 1);
    return;
  }
  const Object items = Object::steal(PySequence_Tuple(extent));
  const Py_ssize_t count = PyTuple_Size(items.get());
  if (count < 1 || count > 3) refuse(name, " has ", count, " dimensions; give one, two or three");
  for (Py_ssize_t i = 0; i < count; ++i) {
    sizes[i] = read_uint32(name, PyTuple_GetItem(items.get(), i), 1);
  }
}

// The default stream, if the arguments settle it without Python: see `stream_of` there.
std::optional<void*> default_stream(const Launcher& launcher, PyObject* arguments) {
  for (size_t i = 0; i < launcher.parameters.size(); ++i) {
    PyObject* value = PyTuple_GetItem(arguments, i);
    if (value == Py_None || PyLong_Check(value) || PyFloat_CheckExact(value) ||
        PyBytes_CheckExact(value)) {
      continue;
    }
    const bool of_torch = reinterpret_cast<PyObject*>(Py_TYPE(value)) == launcher.torch_map.get() ||
                          read_torch_tensor(value, launcher.device);
    return of_torch ? torch_stream(launcher.device) : std::nullopt;
  }
  return std::nullopt;
}

void* read_stream(const Launcher& launcher, PyObject* stream, PyObject* arguments) {
  if (stream == Py_None) {
    if (const auto settled = default_stream(launcher, arguments)) return *settled;
  }
  const Object handle = Object::steal(PyObject_CallMethod(
      launcher.conversions.get(), "stream_of", "OOi", stream, arguments, launcher.device));
  return reinterpret_cast<void*>(FromPython<uintptr_t>::read(handle.get()));
}

void write_argument(const Launcher& launcher, const Parameter& parameter, PyObject* value,
                    void* stream, std::byte* out) {
  if (parameter.write_builtin(value, out)) return;
  if (const auto tensor = read_torch_tensor(value, launcher.device)) {
    parameter.write_tensor(*tensor, out);
    return;
  }
  PyObject* conversions = launcher.conversions.get();
  if (parameter.takes_numbers()) {
    const Object number = Object::steal(PyObject_CallMethod(conversions, "plain", "(O)", value));
    if (parameter.write_builtin(number.get(), out)) return;
  }
  if (PyObject_HasAttrString(value, "__dlpack__") != 0) {
    parameter.require_pointer();
    const Object memory = Object::steal(
        PyObject_CallMethod(conversions, "memory_of", "OiN", value, launcher.device,
                            to_python(reinterpret_cast<uintptr_t>(stream)).release()));
    const auto dtype = read_attribute<std::string>(memory.get(), "dtype");
    parameter.write_tensor({read_attribute<uint64_t>(memory.get(), "address"),
                            read_attribute<bool>(memory.get(), "contiguous"), dtype},
                           out);
    return;
  }
  parameter.write_buffer(value, out);
}

// Tells autograd of the tensors that the kernel may write. If it has saved one, `backward` raises.
void count_writes(const Launcher& launcher, PyObject* arguments) {
  Object written;
  for (size_t i = 0; i < launcher.parameters.size(); ++i) {
    PyObject* value = PyTuple_GetItem(arguments, i);
    if (!launcher.parameters[i].may_write() || !is_torch_tensor(value)) continue;
    if (!written) written = Object::steal(PyList_New(0));
    if (PyList_Append(written.get(), value) != 0) throw PythonError();
  }
  if (!written) return;
  static PyObject* increment = nullptr;  // guarded by the GIL
  if (increment == nullptr)
    increment = import_module("torch.autograd.graph").attribute("increment_version").release();
  Object::steal(PyObject_CallFunctionObjArgs(increment, written.get(), nullptr));
}

// Throws the error that is being handled again, and says which argument it is about.
[[noreturn]] void blame_argument(const Launcher& launcher, size_t index) {
  const std::string where = message("argument ", index + 1, " of ", launcher.name, ": ");
  try {
    throw;
  } catch (const WrongType& error) {
    throw WrongType(where + error.what());
  } catch (const Error& error) {
    refuse(where, error.what());
  } catch (const PythonError&) {
    if (PyErr_ExceptionMatches(PyExc_TypeError)) throw WrongType(where + take_python_error());
    if (PyErr_ExceptionMatches(PyExc_ValueError)) refuse(where, take_python_error());
    throw;
  }
}

}  // namespace

std::unique_ptr<Launcher> new_launcher(PyObject* kernel, const std::string& name, int device,
                                       std::vector<Parameter> parameters, PyObject* conversions) {
  auto launcher = std::make_unique<Launcher>();
  launcher->capsule = Object::borrow(kernel);
  launcher->kernel = &FromPython<SharedKernel>::read(kernel);
  launcher->name = name;
  launcher->device = device;
  launcher->parameters = std::move(parameters);
  for (const Parameter& parameter : launcher->parameters) {
    launcher->sizes.push_back(parameter.size());
    launcher->total_size += parameter.size();
  }
  launcher->conversions = Object::borrow(conversions);
  launcher->torch_map = launcher->conversions.attribute("TorchMap");
  return launcher;
}

void launch(const Launcher& launcher, PyObject* grid, PyObject* block, PyObject* arguments,
            PyObject* stream, PyObject* cluster, PyObject* shared_memory, bool dependent) {
  const size_t count = launcher.parameters.size();
  if (const Py_ssize_t given = PyTuple_Size(arguments); std::cmp_not_equal(given, count)) {
    if (given < 0) throw PythonError();
    refuse(launcher.name, " takes ", count, " arguments, not ", given);
  }
  auto config = defaults<cubinet_launch_config>();
  read_extent("grid", grid, config.grid);
  if (block != Py_None) read_extent("block", block, config.block);
  if (cluster != Py_None) read_extent("cluster", cluster, config.cluster);
  config.shared_memory = read_uint32("shared_memory", shared_memory, 0);
  config.dependent = dependent ? 1 : 0;
  config.stream = read_stream(launcher, stream, arguments);

  std::vector<std::byte> bytes(launcher.total_size);
  std::vector<const void*> pointers(count);
  std::byte* out = bytes.data();
  for (size_t i = 0; i < count; out += launcher.sizes[i++]) {
    pointers[i] = out;
    try {
      write_argument(launcher, launcher.parameters[i], PyTuple_GetItem(arguments, i), config.stream,
                     out);
    } catch (...) {
      blame_argument(launcher, i);
    }
  }
  launcher.kernel->use([&](Kernel kernel) {
    cubinet::check(
        cubinet_launch(kernel.handle(), &config, pointers.data(), launcher.sizes.data(), count));
  });
  count_writes(launcher, arguments);
}

uintptr_t torch_stream_handle(int device) {
  return reinterpret_cast<uintptr_t>(current_torch_stream(device));
}

}  // namespace cubinet::native
