// The kinds of file that the command writes, and how an earlier one of each is recognised.
#pragma once

#include <string_view>

#include "common/system/files.hpp"

namespace cubinet {

struct OutputKind {
  std::string_view noun;  // completes "it is not ..."
  // Whether a file is of this kind, sound or damaged, given its name and its first bytes.
  //
  // It is null where content cannot tell, as for PTX, which anyone may have written or edited.
  // Such a file gets a checksum when it is written, and is known by that.
  bool (*recognises)(const fs::path& path, std::string_view start) = nullptr;
  // Whether the verb prints results of its own, which must not mix with this output on stdout.
  bool beside_results = false;
  // Whether only its owner may read it, whatever its predecessor allowed.
  bool is_secret = false;
};

extern const OutputKind kArchiveOutput;
extern const OutputKind kLockOutput;
extern const OutputKind kReportOutput;
extern const OutputKind kHeaderOutput;
extern const OutputKind kMissesOutput;
extern const OutputKind kMetricsOutput;
extern const OutputKind kWheelOutput;
extern const OutputKind kSecretKeyOutput;
extern const OutputKind kPublicKeyOutput;
extern const OutputKind kCodeOutput;  // from `extract` and `dump`

// The kind that recognises the file, or null.
const OutputKind* kind_of(const fs::path& path, std::string_view start);

}  // namespace cubinet
