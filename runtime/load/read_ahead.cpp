#include "load/read_ahead.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <map>

#include "format/error.hpp"
#include "load/stopwatch.hpp"

namespace cubinet {
namespace {

constexpr size_t kBlocksAhead = 8;

using Place = std::pair<const Archive*, uint32_t>;  // of a block

// A kernel meets any damage again when it reads for itself, and reports it then.
UnpackedBlock unpack(Place place) {
  try {
    return {place.first, place.second, place.first->content(place.second)};
  } catch (const Error&) {
    return {};
  }
}

std::optional<Place> place_of(const Candidate& candidate) {
  try {
    return Place{candidate.archive, candidate.archive->blob(candidate.entry->blob).block};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void load_reading_ahead(const std::vector<cubinet_kernel*>& kernels) {
  std::map<Place, std::vector<cubinet_kernel*>> blocks;
  for (cubinet_kernel* kernel : kernels) {
    if (kernel->loaded()) continue;
    if (const auto place = place_of(kernel->current())) {
      blocks[*place].push_back(kernel);
    } else {
      kernel->try_load();
    }
  }
  std::deque<std::future<UnpackedBlock>> coming;
  auto next = blocks.begin();
  for (const auto& [place, waiting] : blocks) {
    Stopwatch watch;
    // This thread has nothing else to do until the first block is there.
    if (next == blocks.begin())
      coming.push_back(std::async(std::launch::deferred, unpack, next++->first));
    while (next != blocks.end() && coming.size() < kBlocksAhead)
      coming.push_back(std::async(unpack, next++->first));
    const UnpackedBlock block = coming.front().get();
    coming.pop_front();
    waiting[0]->count_reading(watch.lap());
    for (cubinet_kernel* kernel : waiting) kernel->try_load(block);
  }
}

}  // namespace cubinet
