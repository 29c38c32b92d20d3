#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace cubinet {

// Runs jobs, which may add more, on a fixed number of threads.
class JobPool {
 public:
  using Job = std::function<void()>;

  void add(Job job);
  // Ahead of the rest: started work finishes first, and so reaches the cache sooner.
  void add_next(Job job);
  // Drops the jobs that have not started, and any added later.
  void cancel();
  // Returns when all are done. The first exception cancels the rest and is thrown again here.
  void run(unsigned threads);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> waiting_;
  size_t running_ = 0;
  bool cancelled_ = false;
  std::exception_ptr error_;
};

void parallel_for(size_t count, unsigned threads, const std::function<void(size_t)>& body);

// Admits as many compilers as fit in memory, judging by the largest seen so far. One always fits.
class MemoryGate {
 public:
  explicit MemoryGate(uint64_t budget) : budget_(budget) {}
  // Waits for room, then runs `body`, which sets the peak memory it used.
  void admit(const std::function<void(uint64_t&)>& body);

 private:
  uint64_t estimate() const;

  uint64_t budget_;
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t running_ = 0;
  uint64_t peak_ = 0;
};

}  // namespace cubinet
