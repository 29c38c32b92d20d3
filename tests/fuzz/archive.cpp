// The archive reader, and selection over whatever index it accepts.
#include "fuzz.hpp"
#include "select/explain.hpp"

using namespace cubinet;

void fuzz(std::string_view input) {
  Catalog catalog;
  catalog.open({}, {}, {&input, 1});
  if (catalog.archives.empty()) return;
  const Archive& archive = *catalog.archives[0];

  const bool readable = accepts([&] {
    for (const Entry* entry : archive.entries()) {
      expect(archive.read(entry->blob).size() == archive.blob(entry->blob).size,
             "a blob has the size that the index gives");
    }
  });
  const bool sound = archive.verify().empty();
  expect(readable || !sound, "an archive that verifies can be read");

  const Device device{"GPU", 90, 13000, 227 << 10};
  size_t candidates = 0;
  for (const std::string& name : kernel_names(catalog)) {
    const Selection selection = select_kernel(catalog, device, name);
    fallback_warnings(selection, catalog, device);
    explain_failure(name, selection, catalog, device);
    for (const Choice& choice : selection.choices) {
      for (const Candidate& candidate : choice.candidates) {
        ++candidates;
        expect(!sound || candidate.entry->variant.key() == choice.variant().key(),
               "a choice holds one variant");
      }
    }
  }
  expect(!sound || candidates == archive.entries().size(),
         "selection sees each entry of an archive that verifies");
  accepts([&] {
    require_kernels(catalog, device,
                    [&](const std::string& name) { return select_kernel(catalog, device, name); });
  });
}
