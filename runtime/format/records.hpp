// Archive format 1, for reader and writer alike. docs/reference/format.md explains it.
//
//   archive   = Header directory page* block*
//   directory = vector<Section>
//   page      = the stored form of vector<Entry>, vector<Blob>, vector<Block> or vector<CacheEntry>
//   block     = the stored form of blobs laid end to end
//
// Blobs and blocks are numbered from 0 across their pages. A reader finds a kernel's entries by
// binary search over the pages' first keys. Members under `io.added` are missing in older archives.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/digest.hpp"

namespace cubinet {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kMagic = {'C', 'U', 'B', 'I', 'N', 'E', 'T', '\0'};
inline constexpr uint32_t kFormatVersion = 1;

inline constexpr uint64_t kMaxDirectoryBytes = 16 << 20;
inline constexpr uint64_t kMaxPageBytes = 1 << 20;
inline constexpr uint64_t kMaxBlockBytes = 512 << 20;
inline constexpr int kMaxBaseDepth = 32;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t directory_size = 0;
  Digest directory_digest{};
};
static_assert(sizeof(Header) == 48);

// The start of an archive: the header for this directory, then the directory.
std::string head_of(const std::string& directory);

enum class SectionTag : uint32_t {
  set = 1,      // a SetInfo
  entries = 2,  // this, the next two and cache_entries are each a vector<Page>
  blobs = 3,
  blocks = 4,
  shard = 5,  // optional
  parts = 6,  // this and the next are in recordings alone
  cache_entries = 7,
  signatures = 8,  // optional, and the last; see signature.hpp
  origins = 9,     // optional, in recordings
  // Empty. It keeps out the oldest readers, which would launch entries wrongly if they have a
  // `module` or `hidden_arguments`.
  launch_rules = 16,
  // Likewise for readers that would not launch a kernel cooperatively, which could then hang.
  cooperative_launches = 17,
};

struct Section {
  SectionTag tag = SectionTag::set;
  bool optional = false;  // whether a reader that does not know the tag may go on
  std::string payload;
  static void fields(auto& s, auto& io) { io(s.tag, s.optional, s.payload); }
};

struct SetInfo {
  std::string name;
  std::string version;
  uint64_t index_size = 0;  // of all pages; the blocks follow
  static void fields(auto& s, auto& io) { io(s.name, s.version, s.index_size); }
};

struct Shard {
  uint32_t index = 0;  // from 1
  uint32_t count = 0;
  Digest build{};  // the same in every shard of one build
  static void fields(auto& s, auto& io) { io(s.index, s.count, s.build); }
};

enum class Codec : uint8_t {
  stored = 0,
  zstd = 1,         // one frame, which states its content's size
  zstd_prefix = 2,  // the content of block `base` precedes the data
};

struct Block {
  uint64_t offset = 0;  // from the first page, or from the first block
  uint64_t stored_size = 0;
  uint64_t size = 0;
  Codec codec = Codec::stored;
  uint32_t base = 0;  // an earlier block
  Digest digest{};    // of the stored bytes
  static void fields(auto& s, auto& io) {
    io(s.offset, s.stored_size, s.size, s.codec, s.base, s.digest);
  }
};

struct Page {
  Block block;
  uint32_t records = 0;
  std::string first_key;  // entry pages only
  static void fields(auto& s, auto& io) { io(s.block, s.records, s.first_key); }
};

// One cubin or PTX module, or a stretch of a recorded file.
struct Blob {
  uint32_t block = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string path;  // of an imported file; empty for a built artifact
  static void fields(auto& s, auto& io) { io(s.block, s.offset, s.size, s.path); }
};

struct Param {
  std::string name;
  std::string value;
  bool is_string = false;  // otherwise `value` is a JSON number or boolean
  bool operator==(const Param&) const = default;
  static void fields(auto& s, auto& io) { io(s.name, s.value, s.is_string); }
};

struct Constant {
  std::string name;
  int64_t value = 0;
  bool operator==(const Constant&) const = default;
  static void fields(auto& s, auto& io) { io(s.name, s.value); }
};

struct Variant {
  std::string kernel;
  std::string implementation;
  std::vector<Param> params;  // sorted by name

  // Orders the index, bytewise: the kernel, the implementation, and each parameter's name and
  // value, joined by NUL. Every variant of a kernel starts with kernel_prefix(kernel).
  std::string key() const;
  // For messages: "gemm/hopper[rows=128,type=bf16]".
  std::string label() const;

  bool operator==(const Variant&) const = default;
  static void fields(auto& s, auto& io) { io(s.kernel, s.implementation, s.params); }
};

std::string kernel_prefix(std::string_view kernel);

// What the compiler made of a variant. Versions are 1000 * major + 10 * minor, as the driver's.
struct Compiled {
  std::string symbol;
  std::vector<uint32_t> argument_sizes;
  std::vector<Constant> constants;
  uint32_t registers = 0;
  uint32_t stack_bytes = 0;
  uint32_t spill_bytes = 0;
  uint32_t static_shared = 0;
  uint32_t toolkit = 0;
  uint32_t ptx_version = 0;
  bool debug = false;
  std::vector<std::string> argument_types;   // as C++ spells them; empty if they are not known
  std::vector<uint32_t> argument_multiples;  // a power of two that divides each value; or empty
  uint32_t hidden_arguments = 0;             // null pointers that the loader adds after the others
  // For each argument, the letters of cubinet_fields.hpp. The list is empty if none has any.
  std::vector<std::string> argument_fields;
  // For each argument, its cubinet_argument_flags. The list is empty if none has any.
  std::vector<uint32_t> argument_flags;

  std::optional<int64_t> constant(std::string_view name) const;
  bool is_cooperative() const { return constant("launch_cooperative_grid").value_or(0) != 0; }

  bool operator==(const Compiled&) const = default;
  static void fields(auto& s, auto& io) {
    io(s.symbol, s.argument_sizes, s.constants, s.registers, s.stack_bytes, s.spill_bytes,
       s.static_shared, s.toolkit, s.ptx_version, s.debug);
    io.added(s.argument_types, s.argument_multiples, s.hidden_arguments);
    io.added(s.argument_fields);
    io.added(s.argument_flags);
  }
};

// One artifact. Entries are sorted by variant key, then target.
struct Entry {
  Variant variant;
  std::string target;
  std::string supports;  // the implementation's TargetRule
  Digest fingerprint{};
  Compiled compiled;
  uint32_t blob = 0;
  std::string module;  // entries with the same module, parameters and target are loaded as one
  // A digest of what it includes from `external_include_dirs`; empty if it has no such folders.
  std::string external;

  bool operator==(const Entry&) const = default;
  static void fields(auto& s, auto& io) {
    io(s.variant, s.target, s.supports, s.fingerprint, s.compiled, s.blob);
    io.added(s.module);
    io.added(s.external);
  }
};

}  // namespace cubinet
