#include "torch/library.hpp"

#include "message.hpp"

namespace cubinet::native {
namespace {

void check_registration(TorchAbi::Status status, std::string_view what) {
  if (status == 0) return;
  throw Error(CUBINET_FAILED, message("PyTorch refused to register ", what,
                                      ". Import only one copy of cubinet in a process."));
}

}  // namespace

std::string unbox(Boxed value, std::type_identity<std::string>) {
  auto* handle = reinterpret_cast<StringHandle*>(value);
  const char* data = "";
  torch_abi().string_data(handle, &data);
  std::string text = data;
  torch_abi().delete_string(handle);
  return text;
}

std::vector<int64_t> unbox(Boxed value, std::type_identity<std::vector<int64_t>>) {
  auto* handle = reinterpret_cast<ListHandle*>(value);
  size_t size = 0;
  torch_abi().list_size(handle, &size);
  std::vector<int64_t> items(size);
  for (size_t i = 0; i < size; ++i) {
    Boxed item = 0;
    torch_abi().list_item(handle, i, &item);
    items[i] = item;
  }
  torch_abi().delete_list(handle);
  return items;
}

Boxed unbox_optional(Boxed value) {
  auto* holder = reinterpret_cast<Boxed*>(value);
  const Boxed held = *holder;
  if (auto* const release = torch_abi().delete_boxed) {
    release(holder);
  } else {
    delete holder;
  }
  return held;
}

void box(const std::vector<int64_t>& result, Boxed* stack) {
  ListHandle* list = nullptr;
  torch_abi().new_list(result.size(), &list);
  for (const int64_t item : result) torch_abi().list_append(list, item);
  *stack = reinterpret_cast<Boxed>(list);
}

void run_operator(void (*body)(Boxed*), Boxed* stack) {
  thread_local std::string failure;
  bool invalid = false;
  try {
    body(stack);
    return;
  } catch (const Error& error) {
    invalid = error.status() == CUBINET_INVALID_ARGUMENT;
    failure = message(invalid ? "" : "cubinet: ", error.what());
  } catch (const std::exception& error) {
    failure = error.what();
  }
  (invalid ? torch_abi().throw_invalid_argument : torch_abi().throw_runtime_error)(failure.c_str());
}

Library::Library(const char* space) {
  const TorchAbi& abi = torch_abi();
  load_dtypes();
  const char* file = "cubinet._native";
  check_registration(abi.init_fragment(space, file, 0, &schemas_), space);
  check_registration(abi.init_impl(space, "CompositeExplicitAutograd", file, 0, &any_device_),
                     space);
  check_registration(abi.init_impl(space, "CUDA", file, 0, &cuda_), space);
  check_registration(abi.init_impl(space, "CPU", file, 0, &cpu_), space);
}

void Library::add(const std::string& schema, BoxedKernel boxed,
                  std::initializer_list<LibraryHandle*> keys) const {
  const std::string name = schema.substr(0, schema.find('('));
  check_registration(torch_abi().define(schemas_, schema.c_str()), name);
  for (LibraryHandle* key : keys) {
    check_registration(torch_abi().implement(key, name.c_str(), boxed, kTorchVersion), name);
  }
}

}  // namespace cubinet::native
