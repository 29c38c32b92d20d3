// What the packager writes, the runtime reads: seeded archives and locks, and the fixtures.
#include <algorithm>
#include <map>

#include "common/archive/writer.hpp"
#include "runtime/hopper.hpp"
#include "runtime/random.hpp"
#include "select/selection.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

// Few letters, so that names are often prefixes of each other.
constexpr std::string_view kLetters = "ab-% \n\xe9";

Entry random_entry(Random& random, size_t modules) {
  Entry entry{{"k" + random.text(2, kLetters), random.text(1, kLetters)},
              random.pick<std::string>({"sm_90a", "sm_100f", "compute_80"}),
              random.text(9, kLetters),
              digest_of(random.text(9, kLetters)),
              {random.text(200, kLetters), std::vector(random.below(4), random.below(5000))},
              random.below(modules)};
  for (const char* name : {"m", "n"}) {
    if (random.one_in(3)) continue;
    entry.variant.params.push_back({name, random.text(3, kLetters), random.one_in(2)});
    entry.compiled.constants.push_back({name, static_cast<int64_t>(random.bits())});
  }
  Compiled& c = entry.compiled;
  for (uint32_t* field : {&c.registers, &c.stack_bytes, &c.spill_bytes, &c.static_shared,
                          &c.toolkit, &c.ptx_version}) {
    *field = random.bits() >> random.below(64);
  }
  c.debug = random.one_in(2);
  return entry;
}

// Every eighth seed has enough to fill several pages and blocks.
Contents random_contents(uint64_t seed) {
  Random random(seed);
  const bool large = seed % 8 == 0;
  Contents contents{"s" + random.text(9, kLetters), random.text(9, kLetters)};
  if (random.one_in(2)) contents.shard = {random.below(9), random.below(9), digest_of("build")};
  for (size_t left = 1 + random.below(12); left > 0; --left) {
    std::string code = random.text(300, {"\0\1\xff", 3});
    if (large) code.append(random.below(600'000), 'x');
    contents.modules.push_back(
        {random.text(2, kLetters), code.size(), digest_of(code), [code] { return code; }});
  }
  std::map<std::pair<std::string, std::string>, Entry> distinct;
  for (size_t left = large ? 1000 : random.below(30); left > 0; --left) {
    const Entry entry = random_entry(random, contents.modules.size());
    distinct[{entry.variant.key(), entry.target}] = entry;
  }
  for (const auto& [key, entry] : distinct) contents.entries.push_back(entry);
  return contents;
}

}  // namespace

TEST_CASE("Archives round-trip") {
  const uint64_t seed = GENERATE(range(0, 24));
  CAPTURE(seed);
  Contents contents = random_contents(seed);
  const Scratch scratch;
  PackedArchive(contents, 1, nullptr).write(scratch.path() / "a");
  const Archive archive(Storage::file(scratch.path() / "a"));
  CHECK(archive.verify().empty());
  CHECK(archive.set().name == contents.name);
  CHECK(archive.set().version == contents.version);
  REQUIRE(archive.shard().has_value() == contents.shard.has_value());
  if (contents.shard) CHECK(archive.shard()->index == contents.shard->index);

  const auto entries = archive.entries();
  REQUIRE(entries.size() == contents.entries.size());
  std::map<std::string, std::vector<const Entry*>> by_kernel;
  std::map<uint32_t, uint32_t> module_of;
  for (size_t i = 0; i < entries.size(); ++i) {
    Entry expected = contents.entries[i];
    const Module& module = contents.modules[expected.blob];
    if (module_of.try_emplace(entries[i]->blob, expected.blob).second) {
      REQUIRE((archive.read(entries[i]->blob) == module.read()));
    }
    REQUIRE(contents.modules[module_of[entries[i]->blob]].digest == module.digest);
    REQUIRE(archive.blob(entries[i]->blob).path == module.path);
    expected.blob = entries[i]->blob;
    REQUIRE(*entries[i] == expected);
    by_kernel[expected.variant.kernel].push_back(entries[i]);
  }
  for (const auto& [kernel, expected] : by_kernel) {
    CHECK(archive.entries(kernel_prefix(kernel)) == expected);
  }
  CHECK(archive.entries(kernel_prefix("kz")).empty());

  std::ranges::reverse(contents.entries);
  PackedArchive(contents, 1, nullptr).write(scratch.path() / "b");
  CHECK((read_file(scratch.path() / "a") == read_file(scratch.path() / "b")));
}

TEST_CASE("Locks round-trip, however an editor saves them") {
  Random random(GENERATE(range(0, 100)));
  Lock lock{"s" + random.text(4, kLetters), random.text(2, kLetters)};
  for (size_t left = random.below(6); left > 0; --left) {
    const auto rule = random.pick<std::string>({"*", ">=80", "sm_90a,compute_80"});
    lock.items[{random.text(3, kLetters), random.text(2, kLetters)}] = {
        *TargetRule::parse(rule), digest_of(random.text(9, kLetters))};
  }
  std::string saved = "\xef\xbb\xbf";
  for (const char c : lock.text() + "\nlater kind\n") {
    saved += c == '\n' ? random.pick<std::string>({"\n", "\r\n", "\r"}) : std::string{c};
  }
  const Lock parsed = Lock::parse(saved);
  CHECK(parsed.name == lock.name);
  CHECK(parsed.version == lock.version);
  CHECK(parsed.items.size() == lock.items.size());
  for (const auto& [key, item] : lock.items) {
    CHECK(parsed.items.at(key).fingerprint == item.fingerprint);
    CHECK(parsed.items.at(key).supports.text() == item.supports.text());
  }
}

TEST_CASE("A malformed lock is refused with its line") {
  const auto error = [](const std::string& text, cubinet_status status = CUBINET_INVALID_ARGUMENT) {
    return error_of(status, [&] { Lock::parse(text); });
  };
  const std::string start = "cubinet-lock 1\nset a 1\nkernel k - ";
  CHECK_THAT(error("build/kernels.lock"), has("give the text"));
  CHECK_THAT(error("cubinet-lock 3\n", CUBINET_UNKNOWN_FORMAT), has("upgrade"));
  CHECK_THAT(error("cubinet-lock 1\n"), has("line 2"));
  CHECK_THAT(error(start + "* " + std::string(63, 'a')), has("line 3"));
  CHECK_THAT(error(start + "* " + std::string(64, 'g')), has("line 3"));
  CHECK_THAT(error(start + ">=x " + std::string(64, 'a')), has("line 3"));
  CHECK_THAT(error("cubinet-lock 1\r\nset a 1\rkernel k - *"), has("line 3"));
  for (const char joint : {' ', '\t', '\f'}) {
    std::string joined = start + "* " + std::string(64, 'a');
    std::ranges::replace(joined, '\n', joint);
    CHECK_THAT(error(joined), has("malformed"));
  }
}

TEST_CASE("The format-1 fixtures read as they did when they were written") {
  const std::string image = format_1_archive();
  const Archive archive(Storage::memory(image, "fixture"));
  CHECK(archive.verify().empty());
  CHECK(archive.set().name == "runtime-tests");
  CHECK(archive.set().version == "2.0");
  CHECK(archive.entries().size() == 25);
  CHECK(Lock::parse(format_1_lock()).text() == format_1_lock());

  const Entry& entry = *archive.entries(kernel_prefix("staged")).at(1);
  CHECK(entry.variant == Variant{"staged", "", {{"kilobytes", "143", false}}});
  CHECK(entry.target == "sm_90a");
  CHECK(entry.compiled ==
        Compiled{
            "_Z6stagedILi143EEvPi", {8}, {{"shared_memory", 146432}}, 14, 0, 0, 1024, 13000, 9000});
  CHECK(to_hex(digest_of(archive.read(entry.blob))) ==
        "bb5b3a903e83218aeeebd322786be447f64d22c107185a85e03ca92a3d256753");
}

TEST_CASE_METHOD(Hopper, "The format-1 fixtures load and run", "[driver]") {
  const Program program(
      {.images = {format_1_archive()}, .lock = format_1_lock(), .flags = CUBINET_STRICT});
  program.set.preload(0);
  CHECK(program.set.profile(0).cubins == 11);
  CHECK(architecture_run_by(program) == 900);
}
