// The last step of each verb that writes an archive.
#pragma once

#include "cli/option_list.hpp"
#include "common/archive/writer.hpp"
#include "common/output/outputs.hpp"
#include "select/lock.hpp"

namespace cubinet {

// Where the secret key that signs an archive is.
struct KeyOptions {
  std::string file;
  std::string variable;

  void declare(OptionList& list);
  // Nothing if neither option was given.
  std::optional<SecretKey> read() const;
};

// Where and how an archive is written.
struct PackOptions {
  std::string output;
  std::string lock;
  std::vector<std::string> trust;  // the files of the keys for the lock
  KeyOptions key;
  unsigned jobs = 0;
  std::optional<uint64_t> max_size;
  bool force = false;

  // The output's own options. A verb that offers a lock or a key declares those too.
  void declare(OptionList& list);
  void declare_lock(OptionList& list);
};

// Its errors name the file.
Lock read_lock(const std::string& path);

// The keys for the lock that will be written to `path`. Warns if the one there has keys, and this
// one would have none.
std::vector<PublicKey> keys_for_lock(const std::vector<std::string>& files,
                                     const std::string& path);

// Prints what an archive that was just written holds.
void announce(const std::string& output, const Contents& contents, uint64_t size, bool json);

class Packing {
 public:
  // Throws now, before the work, if an output may not or cannot be written.
  Packing(PackOptions options, std::vector<fs::path> inputs);

  unsigned jobs() const { return options_.jobs; }
  // Warns if an input is signed, and the output will not be.
  void warn_of_dropped_signature(const Archive& input) const;
  // Writes the archive, and the lock if one was asked for. Returns the archive's size.
  uint64_t write(const Contents& contents, Lock lock = {}, const Store* store = nullptr) const;

 private:
  PackOptions options_;
  std::optional<SecretKey> key_;
  std::vector<PublicKey> trusted_;
  std::optional<Output> archive_;
  std::optional<Output> lock_;
};

}  // namespace cubinet
