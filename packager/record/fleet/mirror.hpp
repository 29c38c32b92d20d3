// A machine's copy of the recordings at an address. Only a recording that has been checked whole
// enters it, so whatever goes wrong with a fetch, the earlier copy still serves.
#pragma once

#include <functional>

#include "record/fleet/storage.hpp"
#include "record/home.hpp"
#include "select/trust.hpp"

namespace cubinet {

struct FetchOptions {
  fs::path home;  // see home.hpp
  Trust trust;
  std::chrono::seconds timeout{};
  std::set<std::string> requirements;  // of the learned recordings that are wanted
  // Decides whether to fetch a recording at the top, of which only the directory can be read.
  std::function<bool(const Archive& head)> is_wanted;
};

struct Fetched {
  // The learned ones from the newest to the oldest, and then the others by name.
  std::vector<std::shared_ptr<const Archive>> archives;
  // What could not be fetched, and why.
  std::vector<std::pair<std::string, std::string>> failures;
  bool has_grown = false;
  std::shared_ptr<const CacheFolder> copy;  // which is not evicted while this exists
};

// Whether anything has been fetched from there on this machine.
bool has_copy(const Address& address, const FetchOptions& options);

// Brings the copy up to date. Any number of commands may do so at once.
Fetched fetch(const Address& address, const FetchOptions& options);

}  // namespace cubinet
