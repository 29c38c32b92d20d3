#include "load/library.hpp"

#include "format/error.hpp"

namespace cubinet {
namespace {

bool is_imported(const Candidate& candidate) {
  try {
    return !candidate.archive->blob(candidate.entry->blob).path.empty();
  } catch (const Error&) {
    return false;  // Reading its code reports the damage.
  }
}

}  // namespace

// A blob alone does not make a module: built artifacts that happen to be equal share one too.
std::shared_ptr<LoadedLibrary> SharedLibraries::library_for(const Candidate& candidate,
                                                            const Driver& driver) {
  const Entry& entry = *candidate.entry;
  auto library = std::make_shared<LoadedLibrary>(driver);
  if (entry.module.empty() && !is_imported(candidate)) return library;
  const std::string module = Variant{entry.module, "", entry.variant.params}.key();
  const std::lock_guard lock(mutex_);
  std::weak_ptr<LoadedLibrary>& slot = held_[{candidate.archive, entry.blob, module}];
  if (auto shared = slot.lock()) return shared;
  slot = library;
  return library;
}

}  // namespace cubinet
