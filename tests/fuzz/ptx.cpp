#include "build/binary/ptx.hpp"

#include <algorithm>
#include <set>

#include "build/binary/ptx_interface.hpp"
#include "fuzz.hpp"

namespace {

// The first few words that follow `marker`.
std::set<std::string> names_after(std::string_view text, std::string_view marker) {
  std::set<std::string> names;
  for (size_t at = text.find(marker); at < text.size() && names.size() < 6;
       at = text.find(marker)) {
    text.remove_prefix(at + marker.size());
    names.emplace(text.substr(0, text.find_first_of("([; \n")));
  }
  return names;
}

}  // namespace

void fuzz(std::string_view input) {
  accepts([&] { expect_canonical(cubinet::describe_ptx(input).target); });
  accepts([&] {
    const cubinet::PtxModule module{std::string(input)};
    for (const std::string& name : names_after(input, ".entry ")) {
      if (!module.has_kernel(name)) continue;
      module.is_independent({name});
      module.may_call_outside({name});
      module.globals({name});
      expect(module.slice_with_lines({name}).find(name) != std::string::npos,
             "a slice with lines holds its kernel");
      expect(module.slice({name}).find(name) != std::string::npos, "a slice holds its kernel");
    }
    for (const auto* type : {".u64 ", ".b8 "}) {
      for (const std::string& name : names_after(input, type)) {
        accepts([&] { module.initialiser(name); });
        accepts([&] { module.without_initialisers({name}); });
      }
    }
  });
}
