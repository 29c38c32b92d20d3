#include "load/read_ahead.hpp"

#include <algorithm>
#include <future>

#include "format/error.hpp"
#include "load/stopwatch.hpp"

namespace cubinet {
namespace {

struct Place {
  const Archive* archive;
  uint32_t block;
  bool operator==(const Place&) const = default;
};

void unpack(const Place& place) {
  try {
    place.archive->content(place.block);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

std::optional<Place> place_of(const cubinet_kernel& kernel) {
  if (kernel.info().loaded != 0) return std::nullopt;
  const Candidate& candidate = kernel.current();
  try {
    return Place{candidate.archive, candidate.archive->blob(candidate.entry->blob).block};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

size_t read_ahead(std::span<cubinet_kernel* const> kernels) {
  Stopwatch watch;
  std::vector<Place> places;
  cubinet_kernel* first = nullptr;
  size_t covered = 0;
  for (; covered < kernels.size(); ++covered) {
    const std::optional<Place> place = place_of(*kernels[covered]);
    if (!place || std::ranges::find(places, *place) != places.end()) continue;
    if (places.size() == Archive::kRecentBlocks) break;
    if (places.empty()) first = kernels[covered];
    places.push_back(*place);
  }
  if (first == nullptr) return covered;
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < places.size(); ++i) others.push_back(std::async(unpack, places[i]));
  unpack(places[0]);
  for (std::future<void>& other : others) other.get();
  first->count_reading(watch.lap());
  return covered;
}

}  // namespace cubinet
