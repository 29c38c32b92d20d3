#include "cli/packing.hpp"

#include "cli/output.hpp"
#include "system/failure.hpp"
#include "system/resources.hpp"

namespace cubinet {

Packing::Packing(PackArguments arguments, const std::vector<fs::path>& inputs)
    : arguments_(std::move(arguments)) {
  if (arguments_.jobs == 0) arguments_.jobs = available_cores();
  check_output(arguments_.output, inputs);
  if (arguments_.lock.empty()) return;
  check_lock_output(arguments_.lock, inputs);
  if (fs::weakly_canonical(fs::absolute(arguments_.lock)) ==
      fs::weakly_canonical(fs::absolute(arguments_.output))) {
    misuse("the lock and the archive are both {}. Give each its own file.", arguments_.output);
  }
}

uint64_t Packing::write(const Contents& contents, const Lock& lock, const Store* store) const {
  const PackedArchive archive(contents, arguments_.jobs, store);
  archive.expect_at_most(arguments_.max_size);
  // Both are made ready before either replaces its predecessor.
  std::optional<NewFile> lock_file;
  if (!arguments_.lock.empty()) lock_file.emplace(arguments_.lock).append(lock.text());
  archive.write(arguments_.output);
  if (lock_file) lock_file->publish(true);
  return archive.size();
}

}  // namespace cubinet
