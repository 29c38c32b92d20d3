#pragma once

#include <functional>
#include <optional>

#include "cache/store.hpp"
#include "format/records.hpp"

namespace cubinet {

// A cubin or PTX file, read only when its block is packed.
struct Module {
  std::string path;
  uint64_t size = 0;
  Digest digest{};
  std::function<std::string()> read;
};

struct Contents {
  std::string name;
  std::string version;
  std::optional<Shard> shard;
  std::vector<Entry> entries;  // in any order; `blob` is an index into `modules`
  std::vector<Module> modules;
};

// An archive, packed and ready to be written. Its bytes depend on the contents alone, not on their
// order. With a store, blocks that were compressed before are not compressed again.
class PackedArchive {
 public:
  PackedArchive(const Contents& contents, unsigned jobs, const Store* store);

  uint64_t size() const { return size_; }
  void write(const fs::path& path) const;

 private:
  Spool spool_;
  std::string head_;  // header, directory and pages
  std::vector<Spool::Place> blocks_;
  uint64_t size_ = 0;
};

}  // namespace cubinet
