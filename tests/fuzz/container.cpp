#include "build/import/containers.hpp"
#include "fuzz.hpp"

using namespace cubinet;

void fuzz(std::string_view input) {
  accepts([&] {
    for_each_image(input, [](const ContainedImage& found) {
      expect(found.path.is_relative(), "an image's path is relative");
      for (const fs::path& part : found.path) expect(part != "..", "it stays below its container");
      // Sizes up to the limit are legal, but filling them would take all of the fuzzer's time.
      if (found.image.size > 1 << 20) return;
      accepts([&] {
        expect(found.image.unpack().size() <= found.image.size, "an image keeps to its size");
      });
    });
  });
}
