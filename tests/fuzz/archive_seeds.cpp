// Writes starting inputs for the archive and recording targets: uncompressed pages, and every
// codec.
#include <iostream>

#include "common/system/files.hpp"
#include "format/wire.hpp"
#include "record/placeholders.hpp"
#include "support/forge.hpp"

using namespace cubinet;

namespace {

std::string recording() {
  test::Forge forge;
  forge.add({{}, "plain"});
  forge.add({{}, R"({"child_paths": {"k.ptx": "a", "k.cubin": ")" + root_placeholder() + R"("}})"});
  forge.entries.clear();
  const std::vector<Answer> answers{{"nvcc", "--version", "13.0"}, {"g++", "-v", "12"}};
  const std::vector<Part> parts{{"folder", "CACHE", {{"nvcc flags"}}, answers},
                                {"triton", "TRITON_CACHE_DIR"},
                                {"deep_gemm", "DG_JIT_CACHE_DIR", {}, answers},
                                {"flashinfer", "FLASHINFER_WORKSPACE_BASE"}};
  forge.cache_entries = {
      {0, "file", "a", {}, "", {{"a/b", {0, 0}, true, false, 2}, {"a/c", {1}, false, true, 1}}},
      {1, "kernel", "k", {}, "", {{"x/__grp__k.json", {1}, false, true}, {"x/k.cubin", {0}}}},
      {2, "kernel", "g", {{"n", "1"}}, "g$$flags", {{"cache/old/kernel.cubin", {0}}}},
      {3, "kernel", "m", {}, "digest", {{"m/m.so", {0}}}}};
  forge.more_sections.push_back({SectionTag::parts, false, encode(parts)});
  return forge.bytes();
}

}  // namespace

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
              Codec::zstd_prefix, code);
    forge.more_sections.push_back({SectionTag::shard, true, encode(Shard{1, 2})});
    write_file(fs::path(argv[1]) / "archive" / concat("pages-of-", records_per_page),
               forge.bytes());
  }
  write_file(fs::path(argv[1]) / "recording/four-parts", recording());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
