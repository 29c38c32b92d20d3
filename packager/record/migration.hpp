// Brings the entries of recordings that cubinet 0.1 wrote into the form that JITs need today.
#pragma once

#include "record/jit.hpp"

namespace cubinet {

// For a file that has paths. That release left Triton's intermediate code out but still listed it,
// which makes Triton 3.8 compile again. It also put placeholders for packages' folders into text.
void migrate_file(const CacheEntry& entry, const RecordedFile& file, Installation& installation,
                  std::string& content);

// That release kept a digest of a FlashInfer module's inputs as the entry's key. Returns the path
// of the file in which the agent looks for it, or nothing for any other entry.
std::optional<std::string> first_stamp_path(const Jit& jit, const CacheEntry& entry);

}  // namespace cubinet
