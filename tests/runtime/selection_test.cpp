// Selection against a brute-force model, whose rules are tables rather than arithmetic.
#include <algorithm>
#include <map>

#include "format/error.hpp"
#include "runtime/program.hpp"
#include "runtime/random.hpp"
#include "select/explain.hpp"

using namespace cubinet;
using namespace cubinet::test;

namespace {

// The targets that run on each device, best first. Any other does not run.
const std::map<int, Names>& preferences() {
  static const std::map<int, Names> table{
      {75, {"sm_75", "compute_75"}},
      {80, {"sm_80", "compute_80", "compute_75"}},
      {86, {"sm_86", "sm_80", "compute_80", "compute_75"}},
      {87, {"sm_87", "compute_80", "compute_75"}},
      {89, {"sm_89", "sm_86", "sm_80", "compute_80", "compute_75"}},
      {90, {"sm_90a", "sm_90", "compute_90a", "compute_90", "compute_80", "compute_75"}},
      {100,
       {"sm_100a", "sm_100f", "sm_100", "compute_100a", "compute_100f", "compute_100", "compute_90",
        "compute_80", "compute_75"}},
      {103,
       {"sm_103a", "sm_103f", "sm_100f", "sm_103", "sm_100", "compute_100f", "compute_100",
        "compute_90", "compute_80", "compute_75"}},
      {107,
       {"sm_103f", "sm_100f", "sm_103", "sm_100", "compute_100f", "compute_100", "compute_90",
        "compute_80", "compute_75"}},
      {110, {"sm_101a", "sm_110f", "compute_100", "compute_90", "compute_80", "compute_75"}},
      {120,
       {"sm_120a", "sm_120f", "sm_120", "compute_120", "compute_100", "compute_90", "compute_80",
        "compute_75"}},
      {121,
       {"sm_121a", "sm_120f", "sm_120", "compute_120", "compute_100", "compute_90", "compute_80",
        "compute_75"}},
      {130, {"compute_120", "compute_100", "compute_90", "compute_80", "compute_75"}}};
  return table;
}

struct Release {
  uint32_t toolkit, ptx_version, cubin_driver;
};
constexpr Release kReleases[] = {{12000, 8000, 12000}, {12050, 8050, 12000}, {12070, 8060, 12000},
                                 {12080, 8070, 12000}, {12090, 8080, 12000}, {13000, 9000, 13000},
                                 {13010, 9010, 13000}};

// An artifact, and what the model knows of it.
struct Fact {
  std::string archive;
  Entry entry;
  bool fit = false;  // in every way but its target
};

Fact random_fact(Random& random, const Names& targets, const Device& device,
                 const Catalog& catalog) {
  Entry entry{{random.pick<std::string>({"k", "k2"}), random.pick<std::string>({"", "x"})},
              random.pick(targets),
              "*"};
  if (random.one_in(2)) entry.variant.params = {{"n", random.pick<std::string>({"1", "10"})}};
  const Release release = kReleases[random.below(std::size(kReleases))];
  const bool stale = random.one_in(5);
  const bool debug = random.one_in(5);
  const auto dynamic = random.pick<uint32_t>({0, 0, 98 << 10, 99 << 10});
  const auto fixed = random.pick<uint32_t>({0, 1024, 1025});
  entry.fingerprint[31] = stale;
  entry.compiled = {.constants = {{"shared_memory", dynamic}},
                    .static_shared = fixed,
                    .toolkit = release.toolkit,
                    .ptx_version = release.ptx_version,
                    .debug = debug};
  const bool locked = !stale && entry.variant.label().find("k2/x") == std::string::npos;
  const uint32_t needed = entry.target[0] == 'c' ? release.toolkit : release.cubin_driver;
  return {{},
          entry,
          (locked || !catalog.lock) && (!debug || catalog.allow_debug) && needed <= device.driver &&
              dynamic + fixed <= device.shared_memory};
}

Names all_targets() {
  Names all{"sm_9000", "gfx942"};
  for (const auto& [device, targets] : preferences()) {
    for (const std::string& target : targets) {
      if (std::ranges::count(all, target) == 0) all.push_back(target);
    }
  }
  return all;
}

}  // namespace

TEST_CASE("Selection agrees with the model") {
  const uint64_t seed = GENERATE(range(0, 390));
  CAPTURE(seed);
  Random random(seed);
  const auto& [capability, preferred] = *std::next(preferences().begin(), seed % 13);
  const Device device{"GPU", capability, kReleases[random.below(std::size(kReleases))].toolkit,
                      random.pick<uint32_t>({99 << 10, 227 << 10})};
  Catalog catalog{.allow_debug = random.one_in(2)};
  if (random.one_in(2)) {
    catalog.lock = {"forged", "", {{{"k", ""}, {}}, {{"k", "x"}, {}}, {{"k2", ""}, {}}}};
  }

  const Names targets = all_targets();
  std::vector<Fact> facts;
  Names images(1 + random.below(3));
  for (size_t i = 0; i < images.size(); ++i) {
    Forge forged{.records_per_page = 1 + random.below(9)};
    for (size_t left = random.below(60); left > 0; --left) {
      Fact fact = random_fact(random, random.one_in(2) ? preferred : targets, device, catalog);
      const auto repeats = [&](const Entry& other) {
        return other.variant == fact.entry.variant && other.target == fact.entry.target;
      };
      if (std::ranges::any_of(forged.entries, repeats)) continue;
      fact.archive = concat("<image ", i, '>');
      forged.add({fact.entry, ""});
      facts.push_back(fact);
    }
    images[i] = forged.bytes();
  }
  catalog.open({}, {}, std::vector<std::string_view>(images.begin(), images.end()));

  // For each variant, its usable artifacts in the order they are tried.
  std::map<std::string, Names> expected;
  for (const Fact& fact : facts) expected[fact.entry.variant.label()];
  for (const std::string& target : preferred) {
    for (const Fact& fact : facts) {
      if (!fact.fit || fact.entry.target != target) continue;
      expected[fact.entry.variant.label()].push_back(fact.archive + target);
    }
  }
  size_t candidates = 0;
  size_t choices = 0;
  for (const std::string& kernel : kernel_names(catalog)) {
    for (const Choice& choice : select_kernel(catalog, device, kernel).choices) {
      Names usable;
      for (const Candidate& candidate : choice.candidates) {
        if (candidate.verdict != Verdict::usable) continue;
        usable.push_back(candidate.archive->label() + candidate.entry->target);
      }
      CHECK(usable == expected.at(choice.variant().label()));
      candidates += choice.candidates.size();
      ++choices;
    }
  }
  CHECK(choices == expected.size());
  CHECK(candidates == facts.size());
}

TEST_CASE("Targets and rules are read in their canonical form only") {
  for (const std::string name : {"sm_80", "sm_90a", "sm_100f", "compute_121a"}) {
    CHECK(Target::parse(name).value().name() == name);
  }
  for (const char* name : {"", "sm_", "sm_9", "sm_090", "sm_-90", "sm_90b", "sm_90aa", "90a"}) {
    CHECK_FALSE(Target::parse(name));
  }
  for (const char* text : {"", ">=", ">=8.0", ">=90a", "sm_90,", ",sm_90"}) {
    CHECK_FALSE(TargetRule::parse(text));
  }
  CHECK(TargetRule::parse(">=90").value().meant_for(121));
  CHECK_FALSE(TargetRule::parse(">=90").value().meant_for(89));
  CHECK(TargetRule::parse("sm_90a,sm_100f").value().meant_for(103));
  CHECK_FALSE(TargetRule::parse("sm_90a,sm_100f").value().meant_for(120));
}

TEST_CASE("The explanation stays short however much is missing") {
  Forge forged;
  for (int i = 0; i < 500; ++i) forged.add({{{concat('k', i)}, "sm_100a", "*"}, ""});
  const std::string image = forged.bytes();
  Catalog catalog;
  catalog.open({}, {}, std::vector<std::string_view>{image});
  const Device device{"GPU", 90, 13000, 227 << 10};
  const std::string message = error_of(CUBINET_NO_KERNEL, [&] {
    require_kernels(catalog, device,
                    [&](const std::string& name) { return select_kernel(catalog, device, name); });
  });
  CHECK(std::ranges::count(message, '\n') < 50);
  CHECK_THAT(message, has("and 460 more on GPU") && has("`cubinet select` lists all"));
}
