// Which parts of some recordings fit this machine.
#pragma once

#include <memory>

#include "common/archive/contents.hpp"
#include "record/jit.hpp"
#include "select/trust.hpp"

namespace cubinet {

// A part that fits, with its entries.
struct FittingPart {
  std::shared_ptr<const Archive> archive;
  const Part* part = nullptr;
  std::vector<const CacheEntry*> entries;
};

struct Skipped {
  std::string archive;
  std::vector<std::string> jits;  // none if the whole archive is skipped
  std::string reason;

  std::string text() const;
};

struct Fit {
  std::vector<FittingPart> parts;  // in the order of the archives
  std::vector<Skipped> skipped;
  std::vector<std::string> folders;  // the variables of all --folder parts, fitting or not
};

// What differs between a part's requirements and this machine, or empty if the part fits.
std::string misfit(const Part& part, Installation& installation);

// `paths` are archives, or folders of them.
Fit fit_parts(const std::vector<std::string>& paths, const Trust& trust,
              Installation& installation);

}  // namespace cubinet
