// How many compilers run at once. The command cannot be shown another machine's limits, so these
// are tested here.
#include <atomic>
#include <latch>
#include <thread>

#include "common/system/jobs.hpp"
#include "common/system/resources.hpp"
#include "support/test.hpp"

namespace cubinet {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

// The most of 8 jobs that ran at once, after one that used `peak`.
int most_at_once(uint64_t budget, uint64_t peak) {
  MemoryGate gate(budget);
  gate.admit([&](uint64_t& used) { used = peak; });
  std::mutex mutex;
  int running = 0;
  int most = 0;
  const auto count = [&](int step) {
    const std::lock_guard lock(mutex);
    most = std::max(most, running += step);
  };
  parallel_for(8, 8, [&](size_t /*index*/) {
    gate.admit([&](uint64_t& /*used*/) {
      count(1);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      count(-1);
    });
  });
  return most;
}

TEST_CASE("compilers are admitted by the memory that they were seen to use") {
  CHECK(most_at_once(11 * kGiB, 4 * kGiB) <= 2);
  CHECK(most_at_once(kGiB, 4 * kGiB) == 1);

  MemoryGate gate(4 * kGiB);
  gate.admit([](uint64_t& used) { used = kGiB / 4; });
  std::latch all_inside(4);
  std::atomic<int> passed = 0;
  parallel_for(4, 4, [&](size_t /*index*/) {
    gate.admit([&](uint64_t& /*used*/) {
      all_inside.arrive_and_wait();
      ++passed;
    });
  });
  CHECK(passed == 4);
}

TEST_CASE("the tightest cgroup above the process sets the limits") {
  const Scratch scratch;
  const fs::path& root = scratch.path();
  write_file(root / "proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable: 8388608 kB\n");
  CHECK(available_memory(root) == 8 * kGiB);

  SECTION("version 2") {
    write_file(root / "proc/self/cgroup", "0::/pod/job\n");
    write_file(root / "sys/fs/cgroup/pod/job/memory.max", "max\n");
    write_file(root / "sys/fs/cgroup/pod/memory.max", "2147483648\n");
    write_file(root / "sys/fs/cgroup/pod/job/cpu.max", "50000 100000\n");
  }
  SECTION("version 1") {
    write_file(root / "proc/self/cgroup", "4:memory:/job\n3:cpu,cpuacct:/job\n");
    write_file(root / "sys/fs/cgroup/memory/job/memory.limit_in_bytes", "2147483648\n");
    write_file(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    write_file(root / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  }
  CHECK(available_memory(root) == 2 * kGiB);
  CHECK(available_cores(root) == 1);
}

}  // namespace
}  // namespace cubinet
