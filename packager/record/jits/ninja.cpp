// The JITs that generate a module's sources and build file in every process, and then run Ninja.
// The agent's stamp shows that a module is whole, and what it was built from (see _agent/ninja.py).
#include "record/jits/rows.hpp"

namespace cubinet {
namespace {

bool lies_in_a_build(const Finding& finding) {
  return fs::exists(finding.file.parent_path() / "build.ninja");
}

// Objects would double a module's size, and Ninja could not use them on another machine.
bool describe_object(Finding& finding, Installation&) {
  finding.entry.kernel = finding.file.stem();
  return !lies_in_a_build(finding);
}

bool describe_unstamped(Finding& finding, Installation& installation) {
  if (lies_in_a_build(finding))
    finding.unusable = "a source changed while it was being built, or Python did not start Ninja";
  return name_by_folder(finding, installation) && is_whole_library(finding.file);
}

}  // namespace

std::vector<Rule> ninja_rules() {
  std::vector<Rule> rules{{"*/cubinet-stamp.json", "kernel", name_by_folder, {"*.so"}},
                          {"*.so", "kernel", describe_unstamped},
                          {"*.o", "kernel", describe_object}};
  for (const char* pattern : {"*.ninja", "*/.ninja_*", "*.o.d"}) rules.push_back({pattern, kLocal});
  for (const char* pattern : {"*.c", "*.cpp", "*.cu", "*.h"}) rules.push_back({pattern, kData});
  return rules;
}

Jit flashinfer_jit() {
  std::vector<Rule> rules{{"*/flashinfer_jit.log", kLocal},
                          {"*/generated/*", kData},
                          {"*/flashinfer/cubins/*", "download"},
                          {"*/manifest.json", kData},
                          {"*/meta.json", kData},
                          {"*/autotune/*", "tuning"}};
  for (Rule& rule : ninja_rules()) rules.push_back(std::move(rule));
  return {"flashinfer", "FLASHINFER_WORKSPACE_BASE", {"flashinfer", "tvm_ffi", kNvccFlags}, rules};
}

}  // namespace cubinet
