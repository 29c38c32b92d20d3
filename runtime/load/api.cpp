// A parent project may define this for all its code, but cubinet_launch must keep its name here.
#undef CUDA_API_PER_THREAD_DEFAULT_STREAM

#include <cubinet_boundary.hpp>

#include "format/text.hpp"
#include "load/device_set.hpp"
#include "load/stopwatch.hpp"
#include "load/supplements.hpp"
#include "load/tensor_map.hpp"

using namespace cubinet;
using boundary::guard;
using boundary::not_null;

namespace {

thread_local std::string last_error;

template <typename T>
std::span<const T> array_of(const T* items, size_t count, const char* name) {
  return {count == 0 ? items : not_null(items, name), count};
}

std::vector<std::string> strings_of(const char* const* items, size_t count, const char* name) {
  std::vector<std::string> strings;
  for (const char* item : array_of(items, count, name)) strings.emplace_back(not_null(item, name));
  return strings;
}

// A handle is const in the calls that do not change what it stands for. Loading does not either.
cubinet_kernel& loadable(const cubinet_kernel* kernel) {
  return *const_cast<cubinet_kernel*>(not_null(kernel, "kernel"));
}

bool take_same_arguments(const Compiled& one, const Compiled& other) {
  return one.argument_sizes == other.argument_sizes && one.argument_types == other.argument_types &&
         one.argument_flags == other.argument_flags;
}

}  // namespace

struct cubinet_set {
 public:
  explicit cubinet_set(const cubinet_options& options)
      : warnings_(options), miss_(options.miss), miss_user_(options.miss_user) {
    Stopwatch watch;
    if (options.name != nullptr) catalog_.name = options.name;
    if (options.lock != nullptr) catalog_.lock = Lock::parse(options.lock);
    catalog_.trust = Trust::of_environment();
    if (options.trust != nullptr) {
      catalog_.trust.demand(parse_public_keys(options.trust, "the option `trust`"), "the program");
    }
    if ((options.flags & ~uint32_t{CUBINET_STRICT | CUBINET_ALLOW_DEBUG}) != 0) {
      fail(CUBINET_INVALID_ARGUMENT, "options has flags of a newer cubinet; upgrade the library");
    }
    if (options.required != nullptr || options.required_count != 0) {
      catalog_.required = strings_of(options.required, options.required_count, "required");
    }
    catalog_.allow_debug = (options.flags & CUBINET_ALLOW_DEBUG) != 0;
    catalog_.open_ended = miss_ != nullptr;
    std::vector<std::string_view> images;
    for (const cubinet_image& image : array_of(options.images, options.image_count, "images")) {
      images.emplace_back(static_cast<const char*>(not_null(image.data, "image data")), image.size);
    }
    catalog_.open(environment_path(), strings_of(options.paths, options.path_count, "paths"),
                  images);
    open_seconds = watch.lap();
  }

  void warn(const std::string& message) { warnings_.give({{message, message}}); }

  DeviceSet& on(int ordinal) { return *started(ordinal).kernels; }

  cubinet_kernel& find(int ordinal, const char* name, const char* implementation,
                       std::span<const cubinet_param> params) {
    Slot& slot = started(ordinal);
    const auto find_in = [&](DeviceSet& kernels) -> cubinet_kernel& {
      return kernels.find(name, implementation, params);
    };
    if (miss_ == nullptr) return find_in(*slot.kernels);
    const Variant request = request_of(name, implementation, params);
    if (cubinet_kernel* earlier = slot.supplements->earlier(request)) return *earlier;
    try {
      return find_in(*slot.kernels);
    } catch (const Error& error) {
      if (error.status() != CUBINET_NO_KERNEL) throw;
      // No lock is held, since the handler may take minutes.
      const char* path =
          miss_(miss_user_, ordinal, name, implementation, params.data(), params.size());
      if (path == nullptr) throw;
      return slot.supplements->take(path, request, find_in);
    }
  }

  std::string profile(int ordinal, cubinet_profile& totals) {
    Slot& slot = started(ordinal);
    const std::string skipped = slot.kernels->profile(totals);
    return skipped + slot.supplements->profile(totals);
  }

  double open_seconds = 0;

 private:
  struct Slot {
    std::mutex mutex;
    std::optional<DeviceSet> kernels;
    std::optional<Supplements> supplements;
  };

  // Devices start side by side: each has a lock of its own.
  Slot& started(int ordinal) {
    std::unique_lock all(mutex_);
    Slot& slot = devices_[ordinal];
    all.unlock();
    const std::lock_guard one(slot.mutex);
    if (!slot.kernels) {
      slot.supplements.emplace(catalog_, warnings_, ordinal);
      slot.kernels.emplace(catalog_, warnings_, ordinal);
    }
    return slot;
  }

  Catalog catalog_;
  Warnings warnings_;
  cubinet_miss_handler miss_;
  void* miss_user_;
  std::mutex mutex_;
  std::map<int, Slot> devices_;
};

const char* cubinet_last_error() { return last_error.c_str(); }

void cubinet_set_last_error(const char* message) {
  guard([&] { last_error = printable(message == nullptr ? "" : message); });
}

cubinet_status cubinet_open(const cubinet_options* options, cubinet_set** set) {
  return guard([&] {
    *not_null(set, "set") = nullptr;
    *set = new cubinet_set(boundary::read(options, "options"));
  });
}

void cubinet_close(cubinet_set* set) { delete set; }

cubinet_status cubinet_start(cubinet_set* set, int device) {
  return guard([&] { not_null(set, "set")->on(device); });
}

cubinet_status cubinet_preload(cubinet_set* set, int device, const char* kernel) {
  return guard([&] { not_null(set, "set")->on(device).preload(kernel); });
}

cubinet_status cubinet_warn(cubinet_set* set, const char* message) {
  return guard([&] { not_null(set, "set")->warn(not_null(message, "message")); });
}

cubinet_status cubinet_get_profile(cubinet_set* set, int device, cubinet_profile* profile) {
  return guard([&] {
    thread_local std::string skipped;
    cubinet_profile totals{};
    totals.open_seconds = not_null(set, "set")->open_seconds;
    skipped = set->profile(device, totals);
    totals.skipped = skipped.c_str();
    boundary::write(totals, profile, "profile");
  });
}

cubinet_status cubinet_find(cubinet_set* set, int device, const char* name,
                            const char* implementation, const cubinet_param* params,
                            size_t param_count, cubinet_kernel** kernel) {
  return guard([&] {
    const auto wanted = array_of(params, param_count, "params");
    for (const cubinet_param& param : wanted) {
      not_null(param.name, "a parameter's name");
      not_null(param.value, "a parameter's value");
    }
    *not_null(kernel, "kernel") =
        &not_null(set, "set")->find(device, not_null(name, "name"), implementation, wanted);
  });
}

cubinet_status cubinet_list(cubinet_set* set, int device, const char* name,
                            cubinet_kernel* const** kernels, size_t* count) {
  return guard([&] {
    const auto& usable = not_null(set, "set")->on(device).list(not_null(name, "name"));
    *not_null(kernels, "kernels") = usable.data();
    *not_null(count, "count") = usable.size();
  });
}

cubinet_status cubinet_describe(const cubinet_kernel* kernel, cubinet_kernel_info* info) {
  return guard([&] {
    loadable(kernel).load_unless(take_same_arguments);
    boundary::write(kernel->info(), info, "info");
  });
}

cubinet_status cubinet_constant(const cubinet_kernel* kernel, const char* name, int64_t* value) {
  return guard([&] {
    not_null(name, "name");
    loadable(kernel).load_unless([&](const Compiled& one, const Compiled& other) {
      return one.constant(name) == other.constant(name);
    });
    const Entry& entry = *kernel->current().entry;
    const auto found = entry.compiled.constant(name);
    if (!found) {
      fail(CUBINET_INVALID_ARGUMENT, entry.variant.label(), " has no constant '", name,
           "'. Add it to the manifest's `constants`.");
    }
    *not_null(value, "value") = *found;
  });
}

cubinet_status cubinet_function(cubinet_kernel* kernel, void** function) {
  return guard([&] {
    void* found = not_null(kernel, "kernel")->function();
    if (function != nullptr) *function = found;
  });
}

cubinet_status cubinet_global(cubinet_kernel* kernel, const char* symbol, void** address,
                              size_t* size) {
  return guard([&] {
    std::tie(*not_null(address, "address"), *not_null(size, "size")) =
        not_null(kernel, "kernel")->global(not_null(symbol, "symbol"));
  });
}

cubinet_status cubinet_tensor_map(cubinet_kernel* kernel, const cubinet_tiling* tiling, void* map) {
  return guard([&] {
    const EncodedTensorMap encoded =
        encode_tensor_map(not_null(kernel, "kernel")->gpu(), boundary::read(tiling, "tiling"));
    std::memcpy(not_null(map, "map"), &encoded, sizeof encoded);
  });
}

cubinet_status cubinet_launch(cubinet_kernel* kernel, const cubinet_launch_config* config,
                              const void* const* arguments, const size_t* sizes, size_t count) {
  return guard([&] {
    for (const void* argument : array_of(arguments, count, "arguments")) {
      not_null(argument, "a pointer to an argument");
    }
    not_null(kernel, "kernel")
        ->launch(boundary::read(config, "config"), arguments, array_of(sizes, count, "sizes"));
  });
}

cubinet_status cubinet_driver_symbol(const char* name, void** address) {
  return guard(
      [&] { *not_null(address, "address") = Driver::get().symbol(not_null(name, "name")); });
}
