#include "operators/engine.hpp"

#include <atomic>

#include "loader/set.hpp"
#include "python/bind.hpp"
#include "torch/abi.hpp"

namespace cubinet::native {
namespace {

PyObject* locator = nullptr;  // guarded by the GIL
std::atomic<const Engine*> opened_engine = nullptr;
std::atomic<int32_t> max_sms = 0;
std::atomic<bool> overlap = true;

std::unique_ptr<Engine> open_engine() {
  auto engine = std::make_unique<Engine>();
  Texts paths;
  {
    const WithGil held;
    try {
      const Object found = Object::steal(PyObject_CallNoArgs(locator));
      paths = read_attribute<Texts>(found.get(), "paths");
      engine->advice = read_attribute<std::string>(found.get(), "advice");
    } catch (const PythonError&) {
      throw Error(CUBINET_FAILED, take_python_error());
    }
  }
  const auto c_paths = c_strings(paths);
  auto options = defaults<cubinet_options>();
  options.paths = c_paths.data();
  options.path_count = c_paths.size();
  options.warn = log_warning;
  engine->check(cubinet_ops_open(&options, &engine->ops));
  return engine;
}

}  // namespace

// Opening takes the GIL, so it holds no lock. Threads that race each open one, and the first wins.
const Engine& Engine::get() {
  const Engine* first = opened_engine.load();
  if (first != nullptr) return *first;
  std::unique_ptr<Engine> own = open_engine();
  if (opened_engine.compare_exchange_strong(first, own.get())) return *own.release();
  cubinet_ops_close(own->ops);
  return *first;
}

void Engine::check(cubinet_status status) const { native::check(status, advice); }

cubinet_queue default_queue(int device) {
  auto queue = defaults<cubinet_queue>();
  queue.device = device;
  return queue;
}

cubinet_queue current_queue(int device) {
  cubinet_queue queue = default_queue(device);
  queue.stream = current_torch_stream(device);
  queue.max_sms = max_sms;
  queue.flags = overlap ? 0 : CUBINET_NO_OVERLAP;
  return queue;
}

void set_locator(PyObject* locate) { locator = Py_NewRef(locate); }

void preload_operators(int device, bool on_torch_stream) {
  const WithoutGil released;
  const Engine& engine = Engine::get();
  engine.check(cubinet_preload(cubinet_ops_set(engine.ops), device, nullptr));
  // A GEMM with nothing to do, so that Blackwell's check at start-up is over too.
  auto nothing = defaults<cubinet_gemm_args>();
  nothing.k = 8;
  const cubinet_queue queue = on_torch_stream ? current_queue(device) : default_queue(device);
  engine.check(cubinet_gemm(engine.ops, &queue, &nothing));
}

std::string gemm_implementation(int device) {
  const WithoutGil released;
  const Engine& engine = Engine::get();
  auto ordinary = defaults<cubinet_gemm_args>();
  ordinary.m = ordinary.n = ordinary.k = 128;
  auto plan = defaults<cubinet_plan>();
  const cubinet_queue queue = default_queue(device);
  engine.check(cubinet_gemm_plan(engine.ops, &queue, &ordinary, &plan));
  return Kernel(plan.kernel).info().implementation;
}

int32_t get_max_sms() { return max_sms; }
void set_max_sms(int32_t count) { max_sms = count; }
bool get_overlap() { return overlap; }
void set_overlap(bool enabled) { overlap = enabled; }

}  // namespace cubinet::native
