#include "loader/set.hpp"

#include "loader/kernel.hpp"
#include "python/bind.hpp"

namespace cubinet::native {
namespace {

const char* c_string(const Text& text) { return text ? text->c_str() : nullptr; }

const char* handle_miss(void* handler, int, const char* name, const char* implementation,
                        const cubinet_param* params, size_t count) {
  thread_local std::string path;
  const WithGil held;
  try {
    const Object archive =
        Object::steal(PyObject_CallFunction(static_cast<PyObject*>(handler), "yyN", name,
                                            implementation, new_params(params, count).release()));
    if (archive.get() == Py_None) return nullptr;
    path = FromPython<std::string>::read(archive.get());
    return path.c_str();
  } catch (const PythonError&) {
    PyErr_WriteUnraisable(static_cast<PyObject*>(handler));
    return nullptr;
  }
}

Object new_kernel(PyObject* set, cubinet_kernel* handle) {
  return to_python(std::make_unique<SharedKernel>(set, handle));
}

}  // namespace

SharedSet::Lease::Lease(SharedSet& set) : set_(set) {
  if (set.closed_) refuse("this kernel set is closed. Open it again.");
  ++set.leases_;
}

SharedSet::SharedSet(cubinet_options options, std::string advice, PyObject* miss)
    : advice_(std::move(advice)), miss_(Object::borrow(miss)) {
  options.warn = log_warning;
  if (miss != Py_None) {
    options.miss = handle_miss;
    options.miss_user = miss;
  }
  cubinet::check(without_gil([&] { return cubinet_open(&options, &handle_); }));
}

void SharedSet::close() {
  if (!std::exchange(closed_, true)) drop_lease();
}

void SharedSet::drop_lease() {
  if (--leases_ == 0) without_gil([&] { cubinet_close(handle_); });
}

std::vector<const char*> c_strings(const Texts& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size() + 1);  // so that an empty list is not null
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

std::unique_ptr<SharedSet> open_set(PyObject* options) {
  const auto name = read_attribute<Text>(options, "name");
  const auto lock = read_attribute<Text>(options, "lock");
  const auto trust = read_attribute<Text>(options, "trust");
  const auto paths = read_attribute<Texts>(options, "paths");
  const auto required = read_attribute<std::optional<Texts>>(options, "required");
  const auto c_paths = c_strings(paths);
  const auto c_required = required ? c_strings(*required) : std::vector<const char*>();

  auto given = defaults<cubinet_options>();
  given.name = c_string(name);
  given.lock = c_string(lock);
  given.trust = c_string(trust);
  given.paths = c_paths.data();
  given.path_count = c_paths.size();
  given.required = required ? c_required.data() : nullptr;
  given.required_count = c_required.size();
  if (read_attribute<bool>(options, "strict")) given.flags |= CUBINET_STRICT;
  if (read_attribute<bool>(options, "allow_debug")) given.flags |= CUBINET_ALLOW_DEBUG;
  return std::make_unique<SharedSet>(given, read_attribute<std::string>(options, "advice"),
                                     Object::borrow(options).attribute("miss").get());
}

void close_set(SharedSet& set) { set.close(); }

void preload_set(SharedSet& set, int device, const Text& kernel) {
  const SharedSet::Lease lease(set);
  check(without_gil([&] { return cubinet_preload(lease.get(), device, c_string(kernel)); }),
        set.advice());
}

Object profile_set(SharedSet& set, int device) {
  const SharedSet::Lease lease(set);
  auto profile = defaults<cubinet_profile>();
  check(without_gil([&] { return cubinet_get_profile(lease.get(), device, &profile); }),
        set.advice());
  return new_dict({{"cubins", to_python(profile.cubins)},
                   {"ptx", to_python(profile.ptx)},
                   {"open_seconds", to_python(profile.open_seconds)},
                   {"read_seconds", to_python(profile.read_seconds)},
                   {"driver_seconds", to_python(profile.driver_seconds)},
                   {"skipped", new_str(profile.skipped)}});
}

Object find_kernel(PyObject* set, int device, const std::string& name, const Text& implementation,
                   const std::vector<Texts>& params) {
  std::vector<cubinet_param> wanted;
  wanted.reserve(params.size());
  for (const Texts& param : params) wanted.push_back({param.at(0).c_str(), param.at(1).c_str()});
  SharedSet& shared = FromPython<SharedSet>::read(set);
  const SharedSet::Lease lease(shared);
  cubinet_kernel* kernel = nullptr;
  const cubinet_status status = without_gil([&] {
    return cubinet_find(lease.get(), device, name.c_str(), c_string(implementation), wanted.data(),
                        wanted.size(), &kernel);
  });
  check(status, shared.advice());
  return new_kernel(set, kernel);
}

Object list_kernels(PyObject* set, int device, const std::string& name) {
  SharedSet& shared = FromPython<SharedSet>::read(set);
  const SharedSet::Lease lease(shared);
  cubinet_kernel* const* kernels = nullptr;
  size_t count = 0;
  const cubinet_status status = without_gil(
      [&] { return cubinet_list(lease.get(), device, name.c_str(), &kernels, &count); });
  check(status, shared.advice());
  return new_tuple(kernels, count, [&](cubinet_kernel* kernel) { return new_kernel(set, kernel); });
}

}  // namespace cubinet::native
