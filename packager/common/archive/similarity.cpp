#include "common/archive/similarity.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

#include "format/records.hpp"

namespace cubinet {
namespace {

// Reading a file unpacks its whole chain; this much takes about a millisecond. A file too large
// for that may still have a chain of three times its size.
constexpr uint64_t kChainBytes = 1 << 20;
// A file is compared with this many on either side in the list, and with a few on either side in
// each of some orders that bring alike content together. That keeps the time linear, and packs
// FlashInfer's 16,000 cubins as well as comparing every pair does.
constexpr size_t kListReach = 256;
constexpr size_t kOrders = 32;
constexpr size_t kOrderReach = 16;

// Files that agree in much of their content agree in many bins, so in some band of bins.
std::vector<uint32_t> sorted_by_band(std::span<const Sketch> sketches, size_t band) {
  constexpr size_t kWidth = Sketch::kBins / kOrders;
  std::vector<std::pair<std::array<uint16_t, kWidth>, uint32_t>> keyed(sketches.size());
  for (uint32_t file = 0; file < sketches.size(); ++file) {
    std::copy_n(&sketches[file].bins[band * kWidth], kWidth, keyed[file].first.begin());
    keyed[file].second = file;
  }
  std::ranges::sort(keyed);
  std::vector<uint32_t> files(keyed.size());
  std::ranges::transform(keyed, files.begin(), [](const auto& each) { return each.second; });
  return files;
}

// The files that each file is compared with.
class Neighbours {
 public:
  explicit Neighbours(std::span<const Sketch> sketches) {
    std::vector<uint32_t> listed(sketches.size());
    std::iota(listed.begin(), listed.end(), 0);
    add(std::move(listed), kListReach);
    for (size_t band = 0; band < kOrders; ++band) add(sorted_by_band(sketches, band), kOrderReach);
  }

  // Some may come more than once.
  template <typename Visit>
  void for_each(uint32_t file, const Visit& visit) const {
    for (const Order& order : orders_) {
      const size_t place = order.places[file];
      const size_t end = std::min(place + order.reach + 1, order.files.size());
      for (size_t i = place - std::min(place, order.reach); i < end; ++i) visit(order.files[i]);
    }
  }

 private:
  struct Order {
    std::vector<uint32_t> files;
    std::vector<uint32_t> places;  // of each file
    size_t reach = 0;
  };

  void add(std::vector<uint32_t> files, size_t reach) {
    std::vector<uint32_t> places(files.size());
    for (uint32_t place = 0; place < files.size(); ++place) places[files[place]] = place;
    orders_.push_back({std::move(files), std::move(places), reach});
  }

  std::vector<Order> orders_;
};

struct Node {
  std::optional<uint32_t> base;
  std::vector<uint32_t> derived;
  uint64_t chain_bytes = 0;
  int depth = 0;
  float cost = Sketch::kBins;
  bool placed = false;
};

// Prim's spanning tree, with a charge for a long chain. Without it, the first links would use up
// the chains' length, and most files would have to take a distant base.
std::vector<Node> grow_forest(std::span<const Sketch> sketches) {
  std::vector<Node> nodes(sketches.size());
  const Neighbours neighbours(sketches);
  std::set<std::pair<float, uint32_t>> waiting;  // the cheapest first
  for (uint32_t file = 0; file < nodes.size(); ++file) waiting.emplace(nodes[file].cost, file);
  for (uint32_t added = nodes.size() / 2; !waiting.empty();) {
    Node& node = nodes[added];
    waiting.erase({node.cost, added});
    node.placed = true;
    node.chain_bytes = sketches[added].size;
    if (node.base) {
      node.chain_bytes += nodes[*node.base].chain_bytes;
      node.depth = nodes[*node.base].depth + 1;
      nodes[*node.base].derived.push_back(added);
    }
    const float used = std::max(
        static_cast<float>(node.chain_bytes) / std::max(kChainBytes, 3 * sketches[added].size),
        static_cast<float>(node.depth) / kMaxBaseDepth);
    const float charge = used * Sketch::kBins / 2;
    neighbours.for_each(added, [&](uint32_t file) {
      Node& other = nodes[file];
      const Sketch& sketch = sketches[file];
      if (other.placed || charge >= other.cost || node.depth >= kMaxBaseDepth ||
          node.chain_bytes + sketch.size > std::max(kChainBytes, 3 * sketch.size)) {
        return;
      }
      const float cost = charge + sketch.distance(sketches[added]);
      if (cost >= other.cost) return;
      waiting.erase({other.cost, file});
      waiting.emplace(cost, file);
      other.cost = cost;
      other.base = added;
    });
    if (!waiting.empty()) added = waiting.begin()->second;
  }
  return nodes;
}

void append_tree(const std::vector<Node>& nodes, uint32_t node, std::optional<uint32_t> base,
                 std::vector<Derivation>& order) {
  const uint32_t place = order.size();
  order.push_back({node, base});
  for (const uint32_t next : nodes[node].derived) append_tree(nodes, next, place, order);
}

}  // namespace

Sketch::Sketch(std::string_view bytes) : size(bytes.size()) {
  std::array<uint64_t, kBins> least;
  least.fill(UINT64_MAX);
  uint64_t words[2];
  for (size_t at = 0; at + sizeof words <= bytes.size(); ++at) {
    std::memcpy(words, bytes.data() + at, sizeof words);
    uint64_t hash = 0;
    for (const uint64_t word : words) {
      hash = (hash ^ word) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 29;
    }
    hash *= 0xbf58476d1ce4e5b9;
    least[hash >> 56] = std::min(least[hash >> 56], hash);
  }
  std::ranges::transform(least, bins.begin(), [](uint64_t hash) { return hash >> 20; });
}

int Sketch::distance(const Sketch& other) const {
  uint16_t differing = 0;  // as narrow as the bins, for the vectoriser
  for (int i = 0; i < kBins; ++i) differing += bins[i] != other.bins[i] ? 1 : 0;
  return differing;
}

std::vector<Derivation> derive(std::span<const Sketch> sketches) {
  std::vector<Derivation> order;
  const std::vector<Node> nodes = grow_forest(sketches);
  for (uint32_t node = 0; node < nodes.size(); ++node) {
    if (!nodes[node].base) append_tree(nodes, node, std::nullopt, order);
  }
  return order;
}

}  // namespace cubinet
