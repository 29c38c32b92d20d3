// What an archive holds, apart from how it is stored.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "format/archive.hpp"

namespace cubinet {

// A cubin or PTX file, read only when its block is packed.
struct Module {
  std::string path;  // of an imported file, which is packed even if no entry refers to it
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

// Opens an archive. Its errors name the file.
std::shared_ptr<const Archive> open_archive(const std::string& path);

// Reads and checks an archive's artifacts: those that `keep` accepts, or everything.
Contents read_contents(const std::string& path, const std::function<bool(const Entry&)>& keep = {});

}  // namespace cubinet
