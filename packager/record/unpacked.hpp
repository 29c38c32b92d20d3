// An archive's recorded files on disk. They are unpacked once, however many commands start
// together, and no JIT is ever pointed at them: a workspace links or copies them.
#pragma once

#include "common/archive/contents.hpp"
#include "format/error.hpp"
#include "record/home.hpp"

namespace cubinet {

// Every file that cubinet writes for a JIT is stamped with one fixed time, as its last step. A file
// with that time is therefore whole and unchanged, and a start-up need not read it.
void write_stamped(const fs::path& path, bool executable,
                   const std::function<void(int descriptor)>& write);
bool is_stamped(const struct stat& status, bool executable);

// An error in one archive's bytes, which leaves the other archives usable.
struct DamagedRecording : Error {
  DamagedRecording(const Archive& source, const std::string& reason)
      : Error(CUBINET_DAMAGED, reason), archive(&source) {}
  const Archive* archive;
};

class UnpackedArchive {
 public:
  UnpackedArchive(const Archive& archive, const fs::path& home);

  // Writes those of the files that are not there yet, or are no longer whole.
  void unpack(std::vector<const RecordedFile*> files) const;
  fs::path path_of(const RecordedFile& file) const;

 private:
  const Archive& archive_;
  fs::path folder_;
  Lease lease_;
};

}  // namespace cubinet
