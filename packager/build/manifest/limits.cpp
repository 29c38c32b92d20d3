#include "build/manifest/limits.hpp"

#include <algorithm>

#include "build/manifest/matrix.hpp"
#include "build/manifest/placeholders.hpp"
#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr uint64_t kMaxExpandedBytes = 512 << 20;
constexpr double kBytesPerText = 64;

// The memory that the texts under `node` take once filled in.
double filled_size(const Node* node, const MatrixSize& matrix) {
  if (node == nullptr) return 0;
  double bytes = kBytesPerText + node->key.size() + node->text.size();
  for (const std::string& name : placeholders(node->text)) {
    if (const auto found = matrix.longest.find(name); found != matrix.longest.end())
      bytes += found->second;
  }
  for (const Node& child : node->children) bytes += filled_size(&child, matrix);
  return bytes;
}

}  // namespace

bool check_expansion(Document& document) {
  const Node& root = document.root();
  const Node* kernels = root.find("kernels");
  if (kernels == nullptr) return true;
  double variants = 0;
  double bytes = 0;
  for (const Node& kernel : kernels->children) {
    const Node* matrix = kernel.find("matrix");
    MatrixSize size = matrix == nullptr ? MatrixSize{} : measure_matrix(*matrix);
    if (const Node* aliases = kernel.find("aliases")) {
      const MatrixSize axes = size;
      for (const Node& alias : aliases->children)
        size.longest[alias.key] = filled_size(&alias, axes);
    }
    double each = size.bytes_each + filled_size(root.find("defines"), size);
    for (const char* key : {"name", "implementation", "entry", "constants", "defines", "module",
                            "signature", "options"}) {
      each += filled_size(kernel.find(key), size);
    }
    variants += size.variants;
    bytes += size.variants * each + filled_size(root.find("flags"), size) +
             filled_size(root.find("include_dirs"), size) +
             filled_size(root.find("pre_include"), size) +
             filled_size(root.find("external_include_dirs"), size);
    const Node& place = matrix == nullptr ? kernel : *matrix;
    if (variants > kMaxVariants) {
      document.mistake(place,
                       "brings the manifest to {:.15g} variants; the limit is {}. Split it up.",
                       variants, kMaxVariants);
      return false;
    }
    if (bytes > kMaxExpandedBytes) {
      document.mistake(place,
                       "makes the expanded manifest larger than the limit of {}. Split it up, or "
                       "shorten its values.",
                       size_text(kMaxExpandedBytes));
      return false;
    }
  }
  return true;
}

}  // namespace cubinet
