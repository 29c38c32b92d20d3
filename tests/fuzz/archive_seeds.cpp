// Writes starting inputs for the archive target: uncompressed pages, and every codec.
#include <iostream>

#include "common/system/files.hpp"
#include "format/wire.hpp"
#include "support/forge.hpp"

using namespace cubinet;

int main(int, char** argv) try {
  const std::string code = "The same few words, the same few words, and then some others.";
  for (const size_t records_per_page : {1, 2, 100}) {
    test::Forge forge{.records_per_page = records_per_page};
    const Compiled compiled{"symbol", {8, 4}, {{"shared_memory", 1024}}, 32, 0, 0, 0, 13000, 9000};
    forge.add({{{"a", "", {}}, "sm_90a", "*", {}, compiled}, code});
    forge.add({{{"b", "x", {{"n", "1"}}}, "sm_100f", ">=80", {}, compiled}, code}, Codec::zstd);
    forge.add({{{"b", "x", {{"n", "1"}}}, "compute_80", ">=80", {}, compiled}, code},
              Codec::zstd_prefix, code);
    forge.add({{{"b", "y", {{"n", "2"}}}, "sm_90", "sm_90,sm_80", {}, compiled}, code},
              Codec::zstd_dictionary, code);
    forge.more_sections.push_back({SectionTag::shard, true, encode(Shard{1, 2})});
    write_file(fs::path(argv[1]) / concat("pages-of-", records_per_page), forge.bytes());
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
