// FlashInfer generates a module's sources and build file in every process, and then runs Ninja,
// which would rebuild a module that has moved. Only the library is recorded, with a digest of what
// it was built from, and a wrapper around Ninja compares that (see recording/ninja.hpp).
#include "common/system/text.hpp"
#include "record/jits/rows.hpp"
#include "record/ninja.hpp"

namespace cubinet {
namespace {

bool describe_module(const fs::path& library, CacheEntry& entry, Installation&) {
  const fs::path folder = library.parent_path();
  entry.kernel = folder.filename();
  if (!fs::exists(folder / "build.ninja")) return is_whole_library(library);
  entry.key = ninja_inputs(folder);
  // Ninja logs an output once its command has succeeded.
  const std::string log = try_read_file(folder / ".ninja_log").value_or("");
  return contains(log, library.filename().string() + '\t') && is_whole_library(library);
}

bool name_by_folder(const fs::path& file, CacheEntry& entry, Installation&) {
  entry.kernel = file.parent_path().filename();
  return true;
}

}  // namespace

Jit flashinfer_jit() {
  return {.name = "flashinfer",
          .variable = "FLASHINFER_WORKSPACE_BASE",
          .requirements = {"flashinfer", "tvm_ffi"},
          .rules = {{"*.tmp", ""},
                    {"*.lock", ""},
                    {"*/generated/*", ""},
                    {"*/cached_ops/*.so", "kernel", describe_module},
                    {"*/cached_ops/*/meta.json", "kernel", name_by_folder, {"*.o"}},
                    {"*/flashinfer/cubins/*", "download"},
                    {"*/autotune/*", "tuning"}},
          .compiler = nvcc_query(),
          .runs_ninja = true};
}

}  // namespace cubinet
