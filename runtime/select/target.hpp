#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

// A compute capability is 10 * major + minor: 90, 103, 121.
std::string capability_text(int capability);
// A CUDA version is 1000 * major + 10 * minor: 12090.
std::string version_text(uint32_t version);

// The first driver that can compile PTX of this ISA version.
uint32_t driver_for_ptx(uint32_t ptx_version);

// What an artifact was compiled for, as nvcc names it: a cubin (sm_90a) or PTX (compute_80), a
// compute capability, and how far beyond that capability it runs. The packager and the loader both
// ask it which GPUs an artifact suits, and which of several to prefer.
struct Target {
  enum class Scope : uint8_t { plain, family, exact };  // no suffix, `f`, `a`

  bool ptx = false;
  int capability = 0;
  Scope scope = Scope::plain;

  // Canonical names only: sm_90a, compute_80.
  static std::optional<Target> parse(std::string_view name);
  std::string name() const;

  bool runs_on(int device) const;
  // Where it runs, for messages: "10.0 only".
  std::string reach() const;
  // Among targets that run on one device, the lowest rank is tried first.
  int rank() const;
  // The first toolkit that builds it, or 0 if unknown or older than any supported.
  uint32_t first_toolkit() const;

  auto operator<=>(const Target&) const = default;
};

// The targets an implementation supports. Written "*", ">=80" or "sm_90a,sm_100a".
struct TargetRule {
  int floor = 0;
  std::vector<Target> names;  // if not empty, the floor is unused

  static std::optional<TargetRule> parse(std::string_view text);
  std::string text() const;

  bool allows(const Target& target) const;
  bool meant_for(int device) const;
};

}  // namespace cubinet
