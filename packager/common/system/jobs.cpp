#include "common/system/jobs.hpp"

#include <atomic>
#include <thread>
#include <vector>

#include "common/system/process.hpp"

namespace cubinet {

void JobPool::add(Job job) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(job));
  changed_.notify_one();
}

void JobPool::add_next(Job job) {
  const std::lock_guard lock(mutex_);
  waiting_.push_front(std::move(job));
  changed_.notify_one();
}

void JobPool::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  changed_.notify_all();
}

void JobPool::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return cancelled_ || !waiting_.empty() || running_ == 0; });
    if (cancelled_ || waiting_.empty()) return;
    Job job = std::move(waiting_.front());
    waiting_.pop_front();
    ++running_;
    lock.unlock();
    std::exception_ptr error;
    try {
      throw_if_interrupted();
      job();
    } catch (...) {
      error = std::current_exception();
    }
    job = nullptr;
    lock.lock();
    --running_;
    if (error && !error_) error_ = error;
    cancelled_ |= error_ != nullptr;
    changed_.notify_all();
  }
}

void JobPool::run(unsigned threads) {
  {
    std::vector<std::jthread> helpers;
    for (unsigned i = 1; i < threads; ++i) helpers.emplace_back([this] { work(); });
    work();
  }
  if (error_) std::rethrow_exception(error_);
}

void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& body) {
  threads = std::min<size_t>(threads, count);
  if (threads <= 1) {
    for (size_t i = 0; i < count; ++i) {
      throw_if_interrupted();
      body(i);
    }
    return;
  }
  std::atomic<size_t> next = 0;
  JobPool pool;
  JobPool::Job step = [&] {
    const size_t index = next++;
    if (index >= count) return;
    body(index);
    pool.add(step);
  };
  for (unsigned i = 0; i < threads; ++i) pool.add(step);
  pool.run(threads);
}

// Until a compiler has finished, each is taken to be as large as a CUTLASS one.
uint64_t MemoryGate::estimate() const {
  constexpr uint64_t kUnknown = uint64_t{3} << 30;
  constexpr uint64_t kLeast = uint64_t{1} << 30;
  return peak_ == 0 ? kUnknown : std::max(kLeast, peak_ + peak_ / 4);
}

void MemoryGate::admit(const std::function<void(uint64_t&)>& body) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return running_ == 0 || (running_ + 1) * estimate() <= budget_; });
  ++running_;
  lock.unlock();
  uint64_t peak = 0;
  const auto leave = [&] {
    lock.lock();
    --running_;
    peak_ = std::max(peak_, peak);
    changed_.notify_all();
  };
  try {
    body(peak);
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

}  // namespace cubinet
