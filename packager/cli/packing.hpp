// The last step of each verb that writes an archive.
#pragma once

#include "cli/verbs.hpp"
#include "common/archive/writer.hpp"
#include "common/output/outputs.hpp"
#include "select/lock.hpp"

namespace cubinet {

// Its errors name the file.
Lock read_lock(const std::string& path);

// The key that --key or --key-env gives.
std::optional<SecretKey> secret_key_of(const PackArguments& arguments);

// The keys for the lock that will be written to `path`. Warns if the one there has keys, and this
// one would have none.
std::vector<PublicKey> keys_for_lock(const std::vector<std::string>& files,
                                     const std::string& path);

// Warns, for each of the inputs that is signed, that the output is not.
void warn_of_dropped_signatures(const std::vector<std::string>& inputs, const std::string& output);

class Packing {
 public:
  // Throws now, before the work, if an output may not or cannot be written.
  Packing(PackArguments arguments, std::vector<fs::path> inputs);

  unsigned jobs() const { return arguments_.jobs; }
  // Writes the archive, and the lock if one was asked for. Returns the archive's size.
  uint64_t write(const Contents& contents, Lock lock = {}, const Store* store = nullptr) const;

 private:
  PackArguments arguments_;
  std::optional<SecretKey> key_;
  std::vector<PublicKey> trusted_;
  std::optional<Output> archive_;
  std::optional<Output> lock_;
};

}  // namespace cubinet
