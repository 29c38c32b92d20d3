// Archives of the test kernels, and a program that opens them through the C API.
#pragma once

#include <cubinet.hpp>

#include <functional>
#include <optional>

#include "runtime/embedded.hpp"
#include "support/forge.hpp"
#include "support/test.hpp"

namespace cubinet::test {

using Names = std::vector<std::string>;

// The built artifacts for these targets, and of this kernel unless it is empty.
std::vector<Artifact> built(const Names& targets, const std::string& kernel = {});

// An uncompressed archive of the test set, with a block per artifact.
Forge forge(const std::vector<Artifact>& artifacts);
inline std::string pack(const std::vector<Artifact>& artifacts) { return forge(artifacts).bytes(); }

// The artifacts, with `edit` applied to those of one kernel.
std::vector<Artifact> edited(std::vector<Artifact> artifacts, const std::string& kernel,
                             const std::function<void(Artifact&)>& edit);
inline void make_stale(Artifact& artifact) { artifact.entry.fingerprint[0] ^= 1; }

// The archive, with a bit flipped in the middle of `part`.
std::string damaged(std::string archive, const std::string& part);

// The message of the error that `step` throws. The test fails if it has another status, or none.
std::string error_of(cubinet_status status, const std::function<void()>& step);

struct Options {
  Names images;
  Names paths;
  std::string name;
  std::string lock;
  std::optional<Names> required;
  uint32_t flags = 0;
  std::optional<std::string> trust;
};

struct Program {
  explicit Program(Options given);
  Program(const Program&) = delete;

  // The target of the artifact that the kernel loads from.
  std::string target_of(const char* kernel, int device = 0) const;
  std::string archive_of(const char* kernel) const;
  std::string start_error(cubinet_status status = CUBINET_NO_KERNEL) const;

  const Options options;
  Names warnings;
  const Set set;
};

inline cubinet_launch_config shape(uint32_t blocks, uint32_t threads) {
  return {.size = sizeof(cubinet_launch_config), .grid = {blocks}, .block = {threads}};
}

}  // namespace cubinet::test
