// The archive reader: damage, limits, codecs and what later writers may add.
#include <algorithm>

#include "format/archive.hpp"
#include "format/wire.hpp"
#include "runtime/embedded.hpp"
#include "runtime/program.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

Artifact artifact(const std::string& kernel, const std::string& code = "some code") {
  return {{.variant = {kernel}, .target = "sm_90", .supports = "*"}, code};
}

struct Image {
  explicit Image(std::string given) : bytes(std::move(given)) {}
  const std::string bytes;
  const Archive archive{Storage::memory(bytes, "image")};
};

// Each artifact's code, or "error" if it cannot be read.
Names contents(const Archive& archive) {
  Names all;
  std::string damage;
  for (const Entry* entry : archive.entries({}, &damage)) {
    try {
      all.push_back(archive.read(entry->blob));
    } catch (const Error&) {
      all.emplace_back("error");
    }
  }
  return all;
}

std::string read_error(const Forge& forged, cubinet_status status = CUBINET_DAMAGED) {
  return error_of(status, [&] {
    const Image image(forged.bytes());
    for (const Entry* entry : image.archive.entries()) image.archive.read(entry->blob);
  });
}

// An entry as it might be two releases from now.
struct GrownEntry {
  Entry released;
  std::string module;
  Names types;
  uint32_t priority = 7;
  static void fields(auto& s, auto& io) {
    Entry::fields(s.released, io);
    io.added(s.module, s.types);
    io.added(s.priority);
  }
};

}  // namespace

TEST_CASE("Every flipped bit and every truncation is found, and never gives wrong bytes") {
  const Names codes{std::string(100, 'a'), std::string(100, 'b')};
  const std::string whole =
      Forge{}.add(artifact("a", codes[0]), Codec::zstd).add(artifact("b", codes[1])).bytes();
  REQUIRE(Image(whole).archive.verify().empty());
  Names faulty{whole + '\0'};
  for (size_t at = 0; at < whole.size(); ++at) {
    faulty.push_back(whole.substr(0, at));
    for (int bit = 0; bit < 8; ++bit) faulty.emplace_back(whole)[at] ^= 1 << bit;
  }
  size_t unnoticed = 0;
  size_t wrong = 0;
  size_t half_usable = 0;
  for (const std::string& bytes : faulty) {
    std::optional<Image> image;
    try {
      image.emplace(bytes);
    } catch (const Error&) {
      continue;
    }
    unnoticed += image->archive.verify().empty();
    const Names found = contents(image->archive);
    for (size_t i = 0; i < found.size(); ++i) wrong += found[i] != codes[i] && found[i] != "error";
    half_usable += found == Names{codes[0], "error"};
  }
  CHECK(unnoticed == 0);
  CHECK(wrong == 0);
  CHECK(half_usable == 9 * codes[1].size());
}

TEST_CASE("A lookup reads only the pages that may hold its kernel") {
  Forge forged{.records_per_page = 1};
  for (const char* name : {"a", "b", "c", "d", "e"}) forged.add(artifact(name));
  const Image image(damaged(forged.bytes(), encode(forged.entries[0])));
  CHECK(image.archive.entries(kernel_prefix("d")).size() == 1);
  CHECK_THAT(error_of(CUBINET_DAMAGED, [&] { image.archive.entries(); }), has("digest"));
  CHECK(contents(image.archive).size() == 4);
}

TEST_CASE("Every codec decodes") {
  const std::string base = built({"compute_80"}, "staged")[0].code;
  const std::string next = base + "// and a little more";
  const Forge forged = Forge{}
                           .add(artifact("a", base), Codec::zstd)
                           .add(artifact("b", next), Codec::zstd_prefix, base);
  REQUIRE(forged.blocks[1].stored_size < forged.blocks[0].stored_size / 4);
  CHECK(Image(forged.bytes()).archive.read(1) == next);
}

TEST_CASE("The limit on bases does not depend on what was read before") {
  Forge forged = Forge{}.add(artifact("0", "code"));
  for (int i = 0; i <= kMaxBaseDepth; ++i) {
    forged.add(artifact(concat("k", i), "code"), Codec::zstd_prefix, "code");
  }
  const Image image(forged.bytes());
  CHECK(image.archive.read(kMaxBaseDepth) == "code");
  CHECK_THAT(error_of(CUBINET_DAMAGED, [&] { image.archive.read(kMaxBaseDepth + 1); }), has("32"));
  CHECK(image.archive.verify().size() == 1);
}

TEST_CASE("An index that lies is refused, with the limit where there is one") {
  Forge forged = Forge{}.add(artifact("a"), Codec::zstd);
  Block& block = forged.blocks[0];
  std::string reason;
  SECTION("a block of 1 TB") { block.size = 1ULL << 40, reason = "limit is 512 MiB"; }
  SECTION("1 TB stored") { block.stored_size = 1ULL << 40, reason = "limit is 512 MiB"; }
  SECTION("a page of 1 TB") {
    forged.edit_page = [](Page& page) { page.block.size = 1ULL << 40; };
    reason = "limit is 1 MiB";
  }
  SECTION("more records than a page has") {
    forged.edit_page = [](Page& page) { page.records = UINT32_MAX; };
    reason = "malformed";
  }
  SECTION("another size than the frame's") { ++block.size, reason = "size"; }
  SECTION("a block past the end") { block.offset = 1ULL << 62, reason = "truncated"; }
  SECTION("a block that is its own base") { block.codec = Codec::zstd_prefix, reason = "loop"; }
  SECTION("a blob past its block") { forged.blobs[0].offset = UINT64_MAX, reason = "outside"; }
  SECTION("a missing block") { forged.blobs[0].block = 1, reason = "missing record"; }
  SECTION("a missing blob") { forged.entries[0].blob = 1, reason = "missing record"; }
  CHECK_THAT(read_error(forged), has(reason));
  CHECK_FALSE(Image(forged.bytes()).archive.verify().empty());
}

TEST_CASE("A directory of 4 GB is refused with the limit") {
  const std::string bytes = Forge{}.bytes().replace(12, 4, "\xff\xff\xff\xff");
  CHECK_THAT(error_of(CUBINET_DAMAGED, [&] { const Image image(bytes); }), has("limit is 16 MiB"));
}

TEST_CASE("An index in which lookups would go astray does not verify") {
  Forge forged = Forge{.records_per_page = 1}.add(artifact("a")).add(artifact("b"));
  SECTION("a wrong first key") {
    forged.edit_page = [](Page& page) { page.first_key = "c"; };
  }
  SECTION("a repeated entry") { forged.add(artifact("b")); }
  SECTION("a separator inside a name") { forged.add(artifact(kernel_prefix("b") + "c")); }
  const Names faults = Image(forged.bytes()).archive.verify();
  REQUIRE(faults.size() == 1);
  CHECK_THAT(faults[0], has("index"));
}

TEST_CASE("What a later writer adds is ignored, or asks for an upgrade") {
  Forge forged = Forge{}.add(artifact("a"));
  SECTION("an optional section") {
    forged.more_sections.push_back({SectionTag{99}, true, "anything"});
    const Image image(forged.bytes());
    CHECK(image.archive.verify().empty());
    CHECK(contents(image.archive) == Names{"some code"});
  }
  SECTION("a member at the end of a record") {
    Encoder members;
    members(std::string("name"), int64_t{-5}, std::string("later"));
    CHECK(decode<Constant>(encode(members.bytes)) == Constant{"name", -5});
  }
  SECTION("a section that is needed") {
    forged.more_sections.push_back({SectionTag{99}, false, "anything"});
    CHECK_THAT(read_error(forged, CUBINET_UNKNOWN_FORMAT), has("section 99") && has("upgrade"));
  }
  SECTION("a codec") {
    forged.blocks[0].codec = Codec{3};
    CHECK_THAT(read_error(forged, CUBINET_UNKNOWN_FORMAT), has("codec 3") && has("upgrade"));
  }
}

TEST_CASE("A record that has grown reads what every release wrote") {
  const Image fixture(format_1_archive());
  for (const Entry* entry : fixture.archive.entries()) {
    const auto read = decode<GrownEntry>(encode(*entry));
    CHECK(read.released == *entry);
    CHECK(read.module.empty());
    CHECK(read.priority == 7);

    const std::string later = encode(GrownEntry{*entry, "shared", {"int"}, 9});
    CHECK(decode<Entry>(later) == *entry);
    CHECK(decode<GrownEntry>(later).types == Names{"int"});
    CHECK(decode<GrownEntry>(later).priority == 9);
  }
}

TEST_CASE("A record that lacks a first member, or part of an addition, is damaged") {
  Encoder members;
  members(std::string("name"));
  error_of(CUBINET_DAMAGED, [&] { decode<Constant>(encode(members.bytes)); });

  Encoder half;
  const Entry entry;
  Entry::fields(entry, half);
  half(std::string("shared"));
  error_of(CUBINET_DAMAGED, [&] { decode<GrownEntry>(encode(half.bytes)); });
}

TEST_CASE("Numbers round-trip, and those that do not fit are refused") {
  CHECK(encode(uint32_t{300}) == "\xac\x02");
  CHECK(encode(int64_t{-2}) == "\x03");
  for (const int64_t value : {INT64_MIN, int64_t{-1}, int64_t{0}, INT64_MAX}) {
    CHECK(decode<int64_t>(encode(value)) == value);
  }
  error_of(CUBINET_DAMAGED, [] { decode<uint32_t>(encode(uint64_t{1} << 32)); });
  error_of(CUBINET_DAMAGED, [] { decode<bool>("\x02"); });
  error_of(CUBINET_DAMAGED, [] { decode<uint64_t>(std::string(9, '\xff') + '\x02'); });
  error_of(CUBINET_DAMAGED, [] { decode<uint64_t>(std::string(11, '\x80')); });
  error_of(CUBINET_DAMAGED, [] { decode<Names>(encode(uint64_t{1} << 60)); });
}
