// Seeded edits of signed archives, by someone who has no trusted key but does repair the digests.
#include <algorithm>
#include <utility>

#include "common/signing/secret_key.hpp"
#include "format/wire.hpp"
#include "runtime/random.hpp"
#include "select/catalog.hpp"
#include "support/forge.hpp"
#include "support/test.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

constexpr int kTrials = 100'000;

SecretKey key_of(char digit) {
  setenv("KEY", (std::string(kSecretKeyPrefix) + std::string(64, digit)).c_str(), 1);
  return SecretKey::from_variable("KEY");
}

struct Image {
  explicit Image(const std::string& whole)
      : directory(Archive(Storage::memory(whole, "")).directory()),
        rest(whole.substr(sizeof(Header) + directory.size())) {}
  std::string bytes() const { return head_of(directory) + rest; }

  std::string directory;
  std::string rest;
};

Image signed_by(const SecretKey& key, Image image) {
  image.directory = key.signed_head(image.directory).substr(sizeof(Header));
  return image;
}

// One release of a set: every section of it differs from the other releases'.
Forge release(int number) {
  Forge forge{.set = {"set", std::to_string(number)}, .records_per_page = 2};
  for (int i = 0; i < 3; ++i) {
    forge.add({{{concat("kernel", i)}, "sm_90", "*", {}, {.registers = 8U + number}},
               concat("code ", i, std::string(40 + number, 'x'))},
              i == 0 ? Codec::zstd : Codec::stored);
  }
  forge.more_sections = {{SectionTag{99}, true, concat("of a later release ", number)}};
  return forge;
}

void flip_a_bit(std::string& bytes, Random& random) {
  bytes[random.below(bytes.size())] ^= 1 << random.below(8);
}

// Replaces, inserts, removes or moves one section.
void splice(Image& image, const Image& donor, Random& random) {
  auto sections = decode<std::vector<std::string>>(image.directory);
  const auto foreign = decode<std::vector<std::string>>(donor.directory);
  const size_t at = random.below(sections.size());
  switch (random.below(4)) {
    case 0: sections[at] = foreign[std::min(at, foreign.size() - 1)]; break;
    case 1: sections.insert(sections.begin() + at + random.below(2), random.pick(foreign)); break;
    case 2: sections.erase(sections.begin() + at); break;
    default: std::swap(sections[at], sections[random.below(sections.size())]);
  }
  image.directory = encode(sections);
  if (random.one_in(2)) image.rest = donor.rest;
}

// Whether a loader would open it, and could read all of its code.
bool is_accepted(std::string_view image, const Trust& trust) {
  Catalog catalog{.trust = trust};
  catalog.open({}, {}, {&image, 1});
  if (catalog.archives.empty()) return false;
  try {
    const Archive& archive = *catalog.archives[0];
    for (const Entry* entry : archive.entries()) archive.read(entry->blob);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

TEST_CASE("No flipped bit or spliced section is accepted") {
  const SecretKey ours = key_of('1');
  const SecretKey theirs = key_of('2');
  Trust trust;
  trust.demand({ours.public_key()}, "the test");
  const Image plain(release(1).bytes());
  const std::vector originals{signed_by(ours, plain), signed_by(theirs, signed_by(ours, plain))};
  const Image other(release(2).bytes());
  const std::vector donors{other, signed_by(ours, other), signed_by(theirs, other), originals[0]};
  for (const Image& image : originals) REQUIRE(is_accepted(image.bytes(), trust));

  Random random(17);
  int sound = 0;  // those that only the signature gives away
  for (int trial = 0; trial < kTrials;) {
    Image image = random.pick(originals);
    const uint32_t kind = random.below(4);
    if (kind == 0) flip_a_bit(image.directory, random);
    if (kind == 1) splice(image, random.pick(donors), random);
    if (kind == 2) {
      // New code, with every digest above it made to match, under the old signatures.
      Forge forge = release(1);
      Block& block = forge.blocks[1 + random.below(2)];
      forge.data[block.offset + random.below(block.size)] ^= 1 << random.below(8);
      block.digest = digest_of(forge.data.substr(block.offset, block.size));
      forge.more_sections.push_back(decode<std::vector<Section>>(image.directory).back());
      image = Image(forge.bytes());
    }
    std::string bytes = image.bytes();
    if (kind == 3) flip_a_bit(bytes, random);
    // A splice may put back what it took.
    if (bytes == originals[0].bytes() || bytes == originals[1].bytes()) continue;
    if (is_accepted(bytes, trust)) FAIL("trial " << trial << " was accepted; its kind is " << kind);
    sound += is_accepted(bytes, {}) ? 1 : 0;
    ++trial;
  }
  CHECK(sound > kTrials / 3);
}

TEST_CASE("No byte can hide in a signed directory") {
  const SecretKey key = key_of('1');
  Trust trust;
  trust.demand({key.public_key()}, "the test");
  Image image = signed_by(key, Image(release(1).bytes()));
  auto sections = decode<std::vector<std::string>>(image.directory);
  SECTION("after the sections") { image.directory += 'x'; }
  SECTION("in a longer spelling of their count") {
    image.directory.replace(0, 1, {static_cast<char>(image.directory[0] | 0x80), '\0'});
  }
  SECTION("as a further member of a section") {
    sections[GENERATE(0, 5)] += 'x';
    image.directory = encode(sections);
  }
  CHECK(is_accepted(image.bytes(), {}));
  CHECK_FALSE(is_accepted(image.bytes(), trust));
}
