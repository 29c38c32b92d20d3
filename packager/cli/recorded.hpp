// What the verbs that look inside archives do for recordings.
#pragma once

#include "cli/output.hpp"
#include "common/archive/contents.hpp"

namespace cubinet {

// A table for each part. Returns the unpacked bytes.
uint64_t print_parts(const Archive& archive);

// Where `extract` writes a recorded file: below a folder for each part.
struct ExtractedFile {
  fs::path path;
  const CacheEntry* entry = nullptr;
  const RecordedFile* file = nullptr;
};
// In the order in which they are stored.
std::vector<ExtractedFile> files_to_extract(const Archive& archive);

// `added`, `removed` and `changed` entries, the count of `unchanged` ones, and the `requirements`
// of parts that have changed.
Json diff_recordings(const Contents& before, const Contents& after);
void print_recording_diff(const Json& diff);

}  // namespace cubinet
