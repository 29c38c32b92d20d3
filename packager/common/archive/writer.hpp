#pragma once

#include "common/archive/contents.hpp"
#include "common/archive/sizes.hpp"
#include "common/cache/store.hpp"
#include "common/signing/secret_key.hpp"

namespace cubinet {

// An archive, packed and ready to be written. Its bytes depend on the contents alone, not on their
// order. With a store, blocks that were compressed before are not compressed again.
class PackedArchive {
 public:
  PackedArchive(const Contents& contents, unsigned jobs, const Store* store,
                const std::optional<SecretKey>& key = {});

  uint64_t size() const { return size_; }
  // Throws with the largest contributors if the archive is over the limit.
  void expect_at_most(uint64_t limit) const;
  // Hands over its bytes in pieces.
  void write_to(const std::function<void(std::string_view)>& append) const;
  // For a file of the caller's own. A path from the user goes through output/outputs.hpp.
  void write(const fs::path& path) const;

 private:
  Spool spool_;
  std::string head_;  // header, directory and pages
  std::vector<Spool::Place> blocks_;
  uint64_t size_ = 0;
  Inventory inventory_;
};

}  // namespace cubinet
