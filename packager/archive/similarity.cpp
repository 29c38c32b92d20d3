#include "archive/similarity.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "format/records.hpp"

namespace cubinet {
namespace {

// Reading a file unpacks its whole chain; this much takes about a millisecond. A file too large
// for that may still have a chain of three times its size.
constexpr uint64_t kChainBytes = 1 << 20;
// Within a part every pair is compared.
constexpr size_t kPartSize = 32768;

struct Node {
  std::optional<uint32_t> base;
  std::vector<uint32_t> derived;
  uint64_t chain_bytes = 0;
  int depth = 0;
  float cost = Sketch::kBins;
};

// Prim's spanning tree, with a charge for a long chain. Without it, the first links would use up
// the chains' length, and most files would have to take a distant base.
std::vector<Node> grow_forest(std::span<const Sketch> sketches) {
  std::vector<Node> nodes(sketches.size());
  std::vector<uint32_t> waiting(sketches.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  for (size_t cheapest = waiting.size() / 2; !waiting.empty();) {
    const uint32_t added = waiting[cheapest];
    waiting.erase(waiting.begin() + cheapest);
    Node& node = nodes[added];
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
    cheapest = 0;
    for (size_t i = 0; i < waiting.size(); ++i) {
      Node& other = nodes[waiting[i]];
      const Sketch& sketch = sketches[waiting[i]];
      if (charge < other.cost && node.depth < kMaxBaseDepth &&
          node.chain_bytes + sketch.size <= std::max(kChainBytes, 3 * sketch.size)) {
        const float cost = charge + sketch.distance(sketches[added]);
        if (cost < other.cost) {
          other.cost = cost;
          other.base = added;
        }
      }
      if (other.cost < nodes[waiting[cheapest]].cost) cheapest = i;
    }
  }
  return nodes;
}

void append_tree(const std::vector<Node>& nodes, uint32_t node, uint32_t first_file,
                 std::optional<uint32_t> base, std::vector<Derivation>& order) {
  const uint32_t place = order.size();
  order.push_back({first_file + node, base});
  for (const uint32_t next : nodes[node].derived)
    append_tree(nodes, next, first_file, place, order);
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
  for (size_t first = 0; first < sketches.size(); first += kPartSize) {
    const auto nodes =
        grow_forest(sketches.subspan(first, std::min(kPartSize, sketches.size() - first)));
    for (uint32_t node = 0; node < nodes.size(); ++node) {
      if (!nodes[node].base) append_tree(nodes, node, first, std::nullopt, order);
    }
  }
  return order;
}

}  // namespace cubinet
