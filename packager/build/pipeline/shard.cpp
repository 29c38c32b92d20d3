#include "build/pipeline/shard.hpp"

#include <regex>

namespace cubinet {

Shard parse_shard(std::string_view text) {
  static const std::regex pattern(R"((\d{1,6})/(\d{1,6}))");
  const std::string token(text.substr(0, 32));
  std::smatch parts;
  Shard shard;
  if (std::regex_match(token, parts, pattern)) {
    shard.index = std::stoul(parts[1]);
    shard.count = std::stoul(parts[2]);
  }
  if (shard.index == 0 || shard.index > shard.count) {
    misuse("'{}' is not a shard. Write I/N with I from 1 to N, as in 2/8.", text);
  }
  return shard;
}

// Compiles are dealt out in turn, so that a costly kernel is spread over all shards.
void take_shard(std::vector<Unit>& units, Shard& shard, const Manifest& manifest) {
  Hasher build;
  build.add(manifest.name).add(manifest.version).add(std::to_string(shard.count));
  size_t dealt = 0;
  for (Unit& unit : units) {
    build.add(unit.compiler->name())
        .add(unit.recipe.target.name())
        .add(unit.recipe.debug ? "debug" : "release");
    build.add(unit.recipe.sources->fingerprint()).add(unit.kernel->targets.text());
    std::vector<Item> own;
    for (Item& item : unit.items) {
      for (const Params* params : item.variants) build.add(unit.variant(*params).key());
      if (dealt++ % shard.count + 1 == shard.index) own.push_back(std::move(item));
    }
    unit.items = std::move(own);
  }
  std::erase_if(units, [](const Unit& unit) { return unit.items.empty(); });
  shard.build = build.finish();
}

}  // namespace cubinet
