#include "build/manifest/manifest.hpp"

#include "fuzz.hpp"

using namespace cubinet;

void fuzz(std::string_view input) {
  static const Scratch scratch;
  const fs::path& folder = scratch.path();
  if (fs::create_directory(folder / "include")) write_file(folder / "kernels.cu", "");
  write_file(folder / "manifest.json", input);
  accepts([&] {
    const Manifest manifest = load_manifest(folder / "manifest.json");
    expect(!manifest.name.empty() && !manifest.kernels.empty(),
           "a manifest has a name and kernels");
    for (const KernelSpec& kernel : manifest.kernels) {
      expect(TargetRule::parse(kernel.targets.text()).has_value(),
             "a target rule can be read back");
      for (const std::string& flag : kernel.settings.flags) {
        expect(flag.find_first_of("$`;|&<>()'\"\\\n") == std::string::npos, "flags are shell-safe");
      }
    }
  });
}
